"""Three small servers that want a token and mutual TLS, and a Dask worker for each. All is on loopback."""

import dask.array as da
import distributed
import numpy as np

import tensorwire.dask
from support import Server, eventually, tls_flags, tls_options

MEMORY_BYTES = 16 << 20
LEASE_SECONDS = 6
USERS_TOKEN, WORKERS_TOKEN = "the-token-of-the-user", "the-token-of-the-workers"


def rows(first, end, columns):
    """The same numbers on any worker, so that a large array need not travel in a graph."""
    return np.random.default_rng(first).normal(size=(end - first, columns))


def sample(chunks, chunk_rows, columns):
    """An array with NumPy's chunks."""

    def chunk(block_info=None):
        return rows(*block_info[None]["array-location"][0], columns)

    return da.map_blocks(chunk, chunks=((chunk_rows,) * chunks, (columns,)), meta=np.empty((0, 0)))


class Cluster:
    def __init__(self, folder, pem, closing):
        """`closing` is an `ExitStack`."""
        (folder / "tokens").write_text(f"{USERS_TOKEN} team\n{WORKERS_TOKEN} team\n")
        (folder / "token").write_text(WORKERS_TOKEN)
        self._closing = closing
        self._flags = [f"--memory-limit={MEMORY_BYTES}", f"--token-file={folder / 'tokens'}"]
        self._flags += tls_flags(pem)
        self.servers = [self._start() for _ in range(3)]
        self.address = ",".join(server.address for server in self.servers)
        tls = tls_options(pem) | {"tls_server_name": "service.test"}
        self.access = tls | {"token": USERS_TOKEN}
        settings = tls | {"server": self.address, "token_file": folder / "token"}
        self.variables = {f"TENSORWIRE_{name.upper()}": str(x) for name, x in settings.items()}
        self.local = distributed.LocalCluster(
            n_workers=3,
            threads_per_worker=2,
            memory_limit="2GiB",
            host="127.0.0.1",
            dashboard_address=None,
            local_directory=folder,
            env=self.variables,
        )
        self.dask = closing.enter_context(distributed.Client(closing.enter_context(self.local)))
        self._observers = [
            closing.enter_context(tensorwire.connect(server.address, **self.access))
            for server in self.servers
        ]

    def connect(self, **options):
        return tensorwire.dask.connect(
            self.dask, self.address, lease=LEASE_SECONDS, **self.access, **options
        )

    def restart(self, index):
        self.servers[index] = self._start(listen=self.servers[index].address)

    def pairs(self):
        """The address of each worker's replica, once all the workers have one."""

        def replica(dask_worker):
            home = getattr(dask_worker.plugins.get("tensorwire"), "home", None)
            return home and str(home.replica)

        def when_all_are_paired():
            found = self.dask.run(replica, on_error="ignore")
            return len(found) == len(self.local.workers) and all(found.values()) and found

        return eventually(when_all_are_paired, 120)

    def usage(self, field):
        """That of each server, or None for one that is dead."""
        return [
            observer.info()["usage"].get(field, 0) if server.process.poll() is None else None
            for server, observer in zip(self.servers, self._observers, strict=True)
        ]

    def held_tensors(self):
        counts = zip(self.usage("resident_tensors"), self.usage("reclaimable_tensors"), strict=True)
        return sum(resident - reclaimable for resident, reclaimable in counts if resident)

    def _start(self, **options):
        server = Server(*self._flags, **options)
        self._closing.callback(server.stop)
        return server
