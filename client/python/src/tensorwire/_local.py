"""A private server, as a child of this process."""

import atexit
import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
import weakref
from pathlib import Path

from ._client import Client
from ._errors import UnavailableError
from ._record import placement
from ._rpc.pickles import OwnCredentials
from ._rpc.session import Session
from ._rpc.settings import Access, Settings, address_setting

# These are for a shared server, or for its clients.
_FOREIGN_VARIABLES = tuple(f"TENSORWIRE_{name}" for name in ("TOKEN", "TLS", "METRICS", "DRAIN"))
# A GPU's server pins it all as it starts. Larger calls travel in chunks.
_DEFAULT_VARIABLES = {"TENSORWIRE_HOST_MEMORY_LIMIT": "256MiB"}
_MOST_FOLDER_BYTES = 80  # A socket's whole path may have 107.


def local(
    *,
    backend: str | None = None,
    device: int | None = None,
    memory_limit: int | str | None = None,
    timeout: float | None = None,
) -> Client:
    """Starts a server that only this user can reach, and returns its client.

    It uses the GPU if there is one. `backend`, `device` and `memory_limit` are the server's flags of
    those names, and `timeout` is as for `connect`. The server ends with this process, when the client
    is closed, or once nothing can use it any more.
    """
    given = {"backend": backend, "device": device, "memory-limit": memory_limit}
    server = _Server([f"--{name}={value}" for name, value in given.items() if value is not None])
    try:
        settings = Settings(address_setting(server.address), timeout)
        server.wait_until_listening()
    except BaseException:
        server.stop()
        raise
    # They last as long as the client's arrays do, and as it is the default for new ones.
    credentials = OwnCredentials(settings, Access())
    weakref.finalize(credentials, server.stop).atexit = False
    session = Session(settings, credentials)
    session.on_close(lambda at_exit: None if at_exit else server.stop())
    placement.prefer(session)
    return Client(session)


class _Server:
    def __init__(self, flags: list[str]) -> None:
        program = _find_program()
        self._parent = os.getpid()
        self._socket = _new_folder() / "socket"
        self.address = f"unix:{self._socket}"
        self._log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115 - `stop` closes it.
        own = [f"--listen={self.address}", f"--parent={self._parent}", "--log-level=warning"]
        variables = {k: v for k, v in os.environ.items() if not k.startswith(_FOREIGN_VARIABLES)}
        self._process = subprocess.Popen(
            [program, *own, "--shutdown-grace=0", *flags],
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
            env=_DEFAULT_VARIABLES | variables,
            start_new_session=True,  # Ctrl-C goes to the whole process group.
        )
        atexit.register(self._tidy_if_dead)

    def wait_until_listening(self) -> None:
        while not self._socket.exists():
            if (status := self._process.poll()) is not None:
                raise UnavailableError(
                    f"tensorwire-server ended with status {status}: {self._read_log()}"
                )
            time.sleep(0.002)
        if trouble := self._read_log():  # Such as a GPU that it cannot use.
            warnings.warn(f"tensorwire-server: {trouble}", RuntimeWarning, stacklevel=3)

    def stop(self) -> None:
        """It has nothing to save."""
        if os.getpid() != self._parent or self._log.closed:
            return
        atexit.unregister(self._tidy_if_dead)
        self._process.kill()
        self._process.wait()
        self._log.close()
        shutil.rmtree(self._socket.parent, ignore_errors=True)

    def _tidy_if_dead(self) -> None:
        """Other exit handlers may still use a live one, which removes its folder itself."""
        if self._process.poll() is not None:
            self.stop()

    def _read_log(self) -> str:
        self._log.seek(0)
        return self._log.read().strip()


def _new_folder() -> Path:
    """It is in /tmp if an address cannot hold the usual place."""
    usual = os.fsencode(tempfile.gettempdir())
    fits = len(usual) <= _MOST_FOLDER_BYTES and b"," not in usual
    return Path(tempfile.mkdtemp(prefix="tensorwire-", dir=None if fits else "/tmp"))


def _find_program() -> str:
    if sys.platform != "linux":
        raise UnavailableError(
            "the server runs only on Linux; start one there, and give its address to connect"
        )
    # The package's commands may not be on the PATH, in a notebook or after pip install --user.
    folders = os.get_exec_path()
    if (package := importlib.util.find_spec("tensorwire_server")) and package.origin:
        folders.insert(0, str(Path(package.origin).with_name("bin")))
    if program := shutil.which("tensorwire-server", path=os.pathsep.join(folders)):
        return program
    raise UnavailableError(
        "found no tensorwire-server; pip install 'tensorwire[server]', or 'tensorwire[cuda13]' for a "
        "GPU, or put one that you have built on the PATH"
    )
