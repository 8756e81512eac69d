"""Arrays larger than any one server, on `distributed`. The tests share a cluster, since it is slow to
start. Those that kill something come last, and leave it whole again."""

import contextlib
import gc
import os
import runpy
import signal
from unittest import mock

import dask
import dask.array as da
import distributed
import numpy as np
import pytest
import xarray as xr

import tensorwire
from dask_cluster import MEMORY_BYTES, USERS_TOKEN, WORKERS_TOKEN, Cluster, rows, sample
from support import ROOT, assert_same, eventually, run_manual
from tensorwire._record import placement

CHUNKS, ROWS, COLUMNS = 20, 8192, 16  # A chunk has 1 MiB.
LOCAL = np.concatenate([rows(i * ROWS, (i + 1) * ROWS, COLUMNS) for i in range(CHUNKS)])
SETTINGS = {
    "array.chunk-size": "2MiB",  # The usual 128 MiB would not fit these servers.
    "array.rechunk.method": None,  # `connect` sets it.
    # This long after a worker's death, the cluster drops its nanny unless a successor is running.
    "distributed.deploy.lost-worker-timeout": "1h",
}
WEIGHTS = np.random.default_rng(1).normal(size=(COLUMNS, 3))


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory, pem):
    with contextlib.ExitStack() as closing:
        closing.enter_context(dask.config.set(SETTINGS))
        cluster = Cluster(tmp_path_factory.mktemp("dask"), pem, closing)
        cluster.client = closing.enter_context(cluster.connect())
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    """It fails a test that leaves a tensor behind, other than a killed worker's."""
    placement.prefer(shared_cluster.client._session)
    shared_cluster.orphans = shared_cluster.usage("resident_tensors")
    yield shared_cluster
    gc.collect()

    def is_clean():
        counts = zip(shared_cluster.usage("resident_tensors"), shared_cluster.orphans, strict=True)
        return all(count <= most for count, most in counts) and not shared_cluster.held_tensors()

    eventually(is_clean, 60)


def large():
    assert LOCAL.nbytes > MEMORY_BYTES
    return sample(CHUNKS, ROWS, COLUMNS).to_backend("tensorwire")


def stored(array):
    array = array.persist()
    distributed.wait(array, timeout=120)
    return array


def assert_close(actual, expected):
    if isinstance(actual, da.Array):
        assert isinstance(actual._meta, tensorwire.RemoteArray)
        actual = tensorwire.dask.to_numpy(actual).compute()
    np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-9, strict=True)


def on_each_worker(cluster, question):
    return list(cluster.dask.run(lambda dask_worker: question(dask_worker)).values())


def smooth(x):
    return x + np.roll(x, 1, axis=0) + np.roll(x, -1, axis=0)


def test_each_worker_has_a_replica_and_owns_its_chunks(cluster):
    assert sorted(cluster.pairs().values()) == sorted(cluster.address.split(","))
    x = stored(large()[: 6 * ROWS] + 1)
    # Nothing has read them, and the values that they came from have gone.
    eventually(lambda: sum(cluster.usage("resident_bytes")) == x.nbytes)
    assert sum(cluster.usage("resident_tensors")) == 6
    assert sum(cluster.dask.nbytes([*x.dask], summary=False).values()) == x.nbytes


USES = {
    "elementwise": lambda x: np.exp(-x * x) + x[::-1],
    "reductions": lambda x: (x - x.mean(axis=0)).std(axis=0) + x.max() + x.argmin(axis=0),
    "product": lambda x: (x @ WEIGHTS).T @ x,
    "tensordot": lambda x: np.tensordot(x, np.tanh(x), axes=(0, 0)),
}


@pytest.mark.parametrize("use", USES)
def test_numpys_results(cluster, use):
    assert_close(USES[use](large()), USES[use](LOCAL))


def test_rechunk(cluster):
    assert_close(large().rechunk((8 * ROWS + 1, 2)), LOCAL)


def test_map_overlap(cluster):
    assert_close(large().map_overlap(smooth, depth={0: 1}, boundary="periodic"), smooth(LOCAL))


def test_a_tall_svd(cluster):
    u, s, vt = dask.persist(*da.linalg.svd(large()))
    assert_close(s, np.linalg.svd(LOCAL, compute_uv=False))
    assert_close((u * s) @ vt, LOCAL)
    assert_close(u.T @ u, np.eye(COLUMNS))


def test_a_groupby_from_zarr_to_zarr(cluster, tmp_path):
    days = {"day": ("time", np.arange(len(LOCAL)) // 1000 % 4)}
    local = xr.DataArray(LOCAL, days, ["time", "place"], name="heat")
    local.to_zarr(
        tmp_path / "in", encoding={"heat": {"chunks": (ROWS, COLUMNS)}}, consolidated=False
    )

    heat = xr.open_zarr(tmp_path / "in", consolidated=False).heat
    heat = heat.copy(data=heat.data.to_backend("tensorwire")).assign_coords(day=heat.day.compute())
    means = heat.groupby("day").mean()
    assert isinstance(means.data._meta, tensorwire.RemoteArray)
    means.copy(data=tensorwire.dask.to_numpy(means.data)).to_zarr(
        tmp_path / "out", consolidated=False
    )

    written = xr.open_zarr(tmp_path / "out", consolidated=False).heat.load()
    xr.testing.assert_allclose(written, local.groupby("day").mean(), rtol=1e-9, atol=1e-12)


def test_chunks_are_made_on_the_servers(cluster):
    with dask.config.set({"array.backend": "tensorwire"}):
        x = da.random.default_rng(0).random((12, 50_000), chunks=(1, -1))
        x = stored(x + da.ones(50_000, chunks=-1) * da.arange(12, chunks=5)[:, None])
    assert sum(cluster.usage("resident_bytes")) >= x.nbytes
    means = x.mean(axis=1).compute()
    assert type(means) is np.ndarray
    np.testing.assert_allclose(means, np.arange(12) + 0.5, atol=0.01)


def test_a_slice_does_not_keep_its_chunk(cluster):
    x = stored(large()[: 3 * ROWS])
    thin = stored(x[:, :1])
    del x
    eventually(lambda: sum(cluster.usage("resident_bytes")) == thin.nbytes)


@pytest.mark.parametrize(
    "use", ["x.T", "x[::-1, ::-1]", "x.imag", "np.broadcast_to(x[1], x.shape)"]
)
def test_a_view_keeps_its_values_between_workers(cluster, use):
    local = LOCAL[:100] + 1j * LOCAL[-100:]
    first, second, _ = cluster.pairs()

    def make():
        return {"count": 1, "view": eval(use, {"np": np, "x": tensorwire.numpy.asarray(local)})}

    made = cluster.dask.submit(make, workers=first)
    used = cluster.dask.submit(lambda made: (made["view"] * 2).numpy(), made, workers=second)
    assert_same(used.result(120), eval(use, {"np": np, "x": local}) * 2)


def test_the_users_own_remote_arrays_meet_chunks_on_any_replica(cluster):
    def compute(client):
        scale, shift = client.put(LOCAL[:ROWS]), client.put(LOCAL[0])
        x = large()[: 6 * ROWS].map_blocks(lambda x, by: x * by, by=scale) + shift + shift[1]
        expected = LOCAL[: 6 * ROWS] * np.tile(LOCAL[:ROWS], (6, 1)) + LOCAL[0] + LOCAL[0, 1]
        assert_close(x, expected)

    def all_have_let_go():
        gc.collect()
        return not cluster.held_tensors()

    # The scheduler is in this process, so it could hold them with this client's token.
    with cluster.connect() as client:
        compute(client)
        eventually(all_have_let_go, 60)


def test_to_device_moves_an_array_between_replicas(cluster):
    with tensorwire.connect(cluster.address, spread_tensors=True, **cluster.access) as client:
        x, y = client.put(LOCAL[:ROWS]), client.put(LOCAL[-ROWS:])
        assert x.device != y.device
        assert_same((x.to_device(y.device) + y).numpy(), LOCAL[:ROWS] + LOCAL[-ROWS:])


def test_more_than_all_the_servers_hold_is_spilled(cluster):
    x = stored(da.concatenate([large() + i for i in range(3)]))
    assert x.nbytes > 3 * MEMORY_BYTES
    eventually(lambda: sum(cluster.usage("resident_bytes")) <= 3 * (MEMORY_BYTES // 2 + (1 << 20)))
    assert sum(on_each_worker(cluster, lambda worker: len(worker.data.disk))) >= 3 * (CHUNKS - 8)
    assert_close(x.sum(axis=0), 3 * LOCAL.sum(axis=0) + 3 * len(LOCAL))


def test_a_task_that_lacks_room_gets_that_of_stored_chunks(cluster):
    x = stored(large())
    size = 3 * MEMORY_BYTES // 4

    def hog():
        return float(tensorwire.numpy.ones(size // 8).persist().sum())

    for worker in cluster.pairs():
        assert cluster.dask.submit(hog, workers=worker, pure=False).result(120) == size // 8
    assert_close(x.sum(axis=0), LOCAL.sum(axis=0))


def test_a_task_that_has_written_to_its_input_does_not_run_again(cluster):
    worker = next(iter(cluster.pairs()))
    others = cluster.dask.map(tensorwire.numpy.arange, [400_000, 400_001], workers=worker)
    distributed.wait(others, timeout=120)

    def increment(chunk):
        chunk += 1
        return chunk * tensorwire.numpy.ones(3 * MEMORY_BYTES // 32).persist().mean()

    chunk = cluster.dask.submit(tensorwire.numpy.zeros, 5000, workers=worker)
    error = cluster.dask.submit(increment, chunk, workers=worker).exception(120)
    assert isinstance(error, tensorwire.ResourceExhaustedError)
    assert "has written to its input" in str(error)


def test_a_failed_task_keeps_no_tensor(cluster):
    def check(chunk):
        doubled = (2 * chunk).persist()
        raise KeyError(doubled.shape)

    def fail(chunk):
        try:
            check(chunk)
        except KeyError as error:
            raise ValueError("on cue") from error

    cluster.dask.run(gc.disable)  # An idle worker would hardly ever collect.
    try:
        chunk = cluster.dask.submit(tensorwire.numpy.arange, 5000)
        assert str(cluster.dask.submit(fail, chunk).exception(120)) == "on cue"
        del chunk
        eventually(lambda: not cluster.held_tensors())
    finally:
        cluster.dask.run(gc.enable)


def test_small_chunks_from_other_workers_are_stored(cluster):
    first, second, _ = cluster.pairs()

    def total(chunks):
        return sum(chunks).sum()

    chunks = cluster.dask.map(tensorwire.numpy.full, [40_000] * 3, [1.0, 2.0, 3.0], workers=first)
    assert cluster.dask.submit(total, chunks, workers=second).result(120) == 240_000
    assert cluster.held_tensors() == 6


def test_a_failure_is_that_of_its_own_task(cluster):
    with dask.config.set({"array.backend": "tensorwire"}):
        too_large = da.arange(MEMORY_BYTES // 4, chunks=-1)
    with pytest.raises(tensorwire.ResourceExhaustedError, match="use smaller chunks"):
        too_large.compute()

    def out_of_range():
        return tensorwire.numpy.ones(9000)[tensorwire.numpy.arange(9001)]

    assert isinstance(cluster.dask.submit(out_of_range).exception(120), IndexError)


def test_no_token_or_key_reaches_the_scheduler(cluster):
    x = large()[:ROWS] * cluster.client.arange(COLUMNS)
    scheduler = cluster.local.scheduler
    sent = b"".join(scheduler.worker_plugins.values())
    sent += distributed.protocol.pickle.dumps(x)
    assert cluster.servers[0].address.rpartition(":")[0].encode() in sent
    files = [cluster.variables[f"TENSORWIRE_{x}"] for x in ("TOKEN_FILE", "TLS_CERT", "TLS_KEY")]
    secrets = [USERS_TOKEN, WORKERS_TOKEN, "PRIVATE KEY", *files]
    assert not [x for x in secrets if x.encode() in sent]


def test_a_likelihood_and_its_gradient_move_only_scalars(cluster):
    example = runpy.run_path(ROOT / "examples/fit_rice_sharded.py", run_name="__example__")

    def moved(worker):
        totals = worker.plugins["tensorwire"].home.client._session.totals()
        return totals.bytes_sent + totals.bytes_received + worker.transfer_outgoing_bytes_total

    m = stored(example["measure"]())
    assert np.count_nonzero(cluster.usage("resident_tensors")) > 1
    before = sum(on_each_worker(cluster, moved))
    best = example["fit"](m)
    assert best.x == pytest.approx([example["TRUE_A"], example["TRUE_S2"]], abs=0.02)
    assert (sum(on_each_worker(cluster, moved)) - before) / best.nfev < m.nbytes / 100

    with mock.patch.dict(os.environ, cluster.variables):
        assert example["main"](cluster.address, cluster.local.scheduler_address) == 0


def test_a_second_user_shares_the_pairing(cluster):
    x = stored(large()[:ROWS])
    cluster.connect().close()
    assert sum(cluster.usage("resident_bytes")) >= x.nbytes
    with pytest.raises(tensorwire.InvalidArgumentError, match="are paired with"):
        tensorwire.dask.connect(cluster.dask, cluster.servers[0].address, **cluster.access)


def test_the_manuals_examples_run(cluster):
    scheduler = {"scheduler-address": cluster.local.scheduler_address}
    with mock.patch.dict(os.environ, cluster.variables), dask.config.set(scheduler):
        run_manual("dask.md")


def test_a_late_worker_shares_a_replica_and_takes_nothing_with_it(cluster):
    before = cluster.pairs()
    cluster.local.new_spec["options"] |= {"memory_limit": 0}  # Dask alone would never spill.
    cluster.local.scale(4)
    cluster.dask.wait_for_workers(4, timeout=120)
    ((late, replica),) = cluster.pairs().items() - before.items()

    def chunk(i):
        return tensorwire.numpy.arange(120_000) + i

    chunks = cluster.dask.map(chunk, range(6), workers=late)
    distributed.wait(chunks, timeout=120)
    # Each has nearly 1 MiB, and two workers share half of 16 MiB.
    spilled = cluster.dask.run(lambda dask_worker: len(dask_worker.data.disk), workers=[late])
    assert spilled == {late: 2}
    index = cluster.address.split(",").index(replica)
    eventually(lambda: cluster.usage("resident_tensors")[index] == 4)

    cluster.dask.retire_workers([late], close_workers=False, remove=False)
    cluster.local.scale(3)
    eventually(lambda: late not in cluster.dask.nthreads(), 120)
    assert [x[5] for x in cluster.dask.gather(chunks)] == [5, 6, 7, 8, 9, 10]


@pytest.mark.parametrize("reads", [True, False])
def test_a_transfer_that_breaks_does_not_keep_its_chunk(cluster, reads):
    worker = next(iter(cluster.pairs()))
    chunk = cluster.dask.submit(tensorwire.numpy.arange, 500_000, workers=worker, pure=False)
    distributed.wait(chunk, timeout=120)

    async def ask_and_hang_up(key):
        comm = await distributed.comm.connect(worker)
        await comm.write({"op": "get_data", "keys": [key], "reply": True})
        if reads:
            await comm.read()
        comm.abort()

    def failures():
        return str(cluster.dask.get_worker_logs(workers=[worker])).count("failed during get data")

    before = failures()
    cluster.dask.sync(ask_and_hang_up, chunk.key)
    eventually(lambda: failures() > before, 60)
    assert cluster.held_tensors() == 1
    del chunk
    eventually(lambda: not cluster.held_tensors(), 60)


def interrupted(x, kill, marker):
    """Computes with `x`, and calls `kill` once, in a task in the middle."""

    def step(chunk, block_id=None):
        if block_id[0] == CHUNKS // 2 and not marker.exists():
            marker.touch()
            kill()
        return chunk * 2

    doubled = (x - x.mean(axis=0)).map_blocks(step, meta=x._meta)
    assert_close(doubled.T @ x[::-1], 2 * (LOCAL - LOCAL.mean(axis=0)).T @ LOCAL[::-1])
    assert marker.exists()


def test_killing_a_worker_changes_no_result(cluster, tmp_path):
    before, x = cluster.pairs(), stored(large())
    interrupted(x, lambda: os.kill(os.getpid(), signal.SIGKILL), tmp_path / "killed")
    after = cluster.pairs()
    assert len(before.keys() - after.keys()) == 1
    assert sorted(after.values()) == sorted(before.values())  # Its successor has its replica.

    del x
    eventually(lambda: not cluster.held_tensors(), 60)
    (lost,) = (before[worker] for worker in before.keys() - after.keys())
    cluster.orphans[cluster.address.split(",").index(lost)] = CHUNKS * 3


def test_killing_a_server_changes_no_result(cluster, tmp_path):
    x, victim = stored(large()), cluster.servers[0]
    pid = victim.process.pid
    interrupted(x, lambda: os.kill(pid, signal.SIGKILL), tmp_path / "killed")
    victim.process.wait(60)
    eventually(lambda: victim.address not in cluster.pairs().values(), 120)
    assert_close(x.sum(axis=0), LOCAL.sum(axis=0))

    cluster.restart(0)
    cluster.dask.unregister_worker_plugin("tensorwire")
    with pytest.raises(tensorwire.UnavailableError, match="TENSORWIRE_SERVER"):
        # The workers' token and certificate are for another address.
        tensorwire.dask.connect(cluster.dask, victim.address, **cluster.access)
    cluster.connect()  # It spreads the workers anew, and they keep their chunks.
    assert sorted(cluster.pairs().values()) == sorted(cluster.address.split(","))
    assert_close(x.sum(axis=0), LOCAL.sum(axis=0))


def test_an_idle_worker_notices_that_its_server_has_restarted(cluster):
    x, before = stored(large()[: 6 * ROWS]), cluster.pairs()
    cluster.servers[1].stop()
    cluster.restart(1)
    (stale,) = (each for each in before if before[each] == cluster.servers[1].address)
    eventually(lambda: stale not in cluster.pairs(), 120)
    assert_close(x, LOCAL[: 6 * ROWS])
