"""`tensorwire.local()`, and the life of its server."""

import gc
import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import tensorwire
import tensorwire.numpy as xp
from support import BIN, ROOT, eventually, run_python
from tensorwire._record import placement


@pytest.fixture(autouse=True)
def _built_server(monkeypatch):
    monkeypatch.setenv("PATH", f"{BIN}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("TENSORWIRE_BACKEND", "cpu")
    monkeypatch.setattr(placement, "_candidates", {})


def folder_of(client):
    return Path(client._session.settings.address.removeprefix("unix:")).parent


def is_running(folder):
    def arguments(process):
        try:
            return (process / "cmdline").read_bytes()
        except OSError:
            return b""

    return any(bytes(folder) in arguments(each) for each in Path("/proc").glob("[0-9]*"))


def test_it_is_private_takes_new_arrays_and_ends_with_its_client():
    with tensorwire.local(memory_limit="64MiB") as client:
        folder = folder_of(client)
        assert folder.stat().st_mode & 0o777 == 0o700
        x = xp.linalg.solve(2 * xp.eye(3), xp.ones(3))
        assert x.device == client.put([1]).device
        assert x.tolist() == [0.5] * 3
        with pytest.raises(tensorwire.ResourceExhaustedError):
            client.normal(1 << 24, seed=1).persist()
        assert is_running(folder)
    assert not folder.exists() and not is_running(folder)


def test_a_call_may_be_larger_than_its_memory_for_calls(monkeypatch):
    monkeypatch.setenv("TENSORWIRE_HOST_MEMORY_LIMIT", "32MiB")
    with tensorwire.local() as client:
        assert client.eval("sum(x)", x=np.ones(1 << 23)) == 1 << 23


def test_the_settings_for_a_shared_server_do_not_reach_it(monkeypatch):
    for name in ("TOKEN_FILE", "TLS_CA", "TLS_CERT", "TLS_KEY", "SERVER", "LISTEN"):
        monkeypatch.setenv(f"TENSORWIRE_{name}", "/nowhere")
    with tensorwire.local() as client:
        assert client.eval("1 + 1") == 2


def test_running_a_cell_again_leaves_no_pile_of_servers():
    folders = [folder_of(tensorwire.local())]
    kept = xp.arange(3).persist()
    for _ in range(4):
        folders.append(folder_of(tensorwire.local()))
        gc.collect()
    eventually(lambda: [x.exists() for x in folders[:3]] == [True, False, False])
    assert (kept.tolist(), xp.ones(1).tolist()) == ([0, 1, 2], [1])


def test_it_outlives_the_thread_that_started_it():
    clients = []
    thread = threading.Thread(target=lambda: clients.append(tensorwire.local()))
    thread.start()
    thread.join()
    with clients[0] as client:
        assert sum(client.eval("1") for _ in range(200)) == 200


def test_it_outlives_an_interrupt_and_a_forked_worker():
    script = """
import os, signal, sys, time, tensorwire
os.setsid()
client = tensorwire.local()
x = client.put([1, 2])
try:
    os.killpg(0, signal.SIGINT)
    time.sleep(60)
except KeyboardInterrupt:
    pass
if os.fork() == 0:
    client.close()
    sys.exit()
os.wait()
print(x.sum())
"""
    assert run_python("-c", script) == "3\n"


@pytest.mark.parametrize("is_killed", [False, True])
def test_it_ends_with_its_parent_and_leaves_nothing(is_killed):
    script = "import tensorwire; print(tensorwire.local()._session.settings.address); input()"
    command = [sys.executable, "-u", "-c", script]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as parent:
        folder = Path(parent.stdout.readline().strip().removeprefix("unix:")).parent
        assert is_running(folder)
        if is_killed:
            parent.send_signal(signal.SIGKILL)
        parent.communicate("\n")
    eventually(lambda: not folder.exists() and not is_running(folder))


def test_a_server_that_was_killed_leaves_nothing_either():
    script = """
import os, pathlib, tensorwire
print(tensorwire.local()._session.settings.address)
server = int(pathlib.Path(f"/proc/self/task/{os.getpid()}/children").read_text())
os.kill(server, 9)
os.waitid(os.P_PID, server, os.WEXITED | os.WNOWAIT)
"""
    assert not Path(run_python("-c", script).strip().removeprefix("unix:")).parent.exists()


@pytest.mark.parametrize("name", ["long" * 30, "a,b"])
def test_any_folder_for_temporary_files_will_do(monkeypatch, tmp_path, name):
    (tmp_path / name).mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / name))
    with tensorwire.local() as client:
        assert client.eval("1 + 1") == 2


def test_it_finds_a_package_whose_commands_are_not_on_the_path(monkeypatch, tmp_path):
    package = shutil.copytree(
        ROOT / "packaging/wheel/tensorwire_server", tmp_path / "tensorwire_server"
    )
    (package / "bin").symlink_to(BIN)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PATH", "/nowhere")
    with tensorwire.local() as client:
        assert client.eval("1 + 1") == 2


def test_a_server_that_cannot_start_says_why_and_leaves_nothing(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(tensorwire.UnavailableError, match=r"--backend: gpu not in"):
        tensorwire.local(backend="gpu")
    with pytest.raises(tensorwire.InvalidArgumentError, match="timeout must be positive"):
        tensorwire.local(timeout=-1)
    assert not list(tmp_path.iterdir())


def test_without_the_server_it_says_what_to_install(monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    with pytest.raises(tensorwire.UnavailableError, match=r"tensorwire\[server\]"):
        tensorwire.local()


def test_the_package_imports_without_what_only_posix_has(server):
    script = f"""
import os, signal, socket, sys, grpc, numpy, random, threading, logging
for module, names in [(os, "fork register_at_fork sched_getaffinity getuid"), (socket, "AF_UNIX")]:
    for name in names.split():
        delattr(module, name)
sys.modules.update(fcntl=None, resource=None)
import tensorwire
print(tensorwire.connect({server.address!r}).put([1, 2]).sum())
sys.platform = "win32"
try:
    tensorwire.local()
except tensorwire.UnavailableError as error:
    print(error)
"""
    assert run_python("-c", script).startswith("3\nthe server runs only on Linux")
