"""Compose's server and load tester, run from their services' settings without a container."""

import contextlib
import json
import stat

import pytest
from support import ROOT, Failed, eventually, free_ports, get, run, running


def test_the_server_makes_one_certificate_and_the_load_tester_trusts_it(tmp_path):
    config = f"docker-compose --file={ROOT}/docker/compose.yaml --profile=load config --format=json"
    services = json.loads(run(*config.split()))["services"]
    server, load = services["server"], services["load"]
    (volume,), (shared,) = server["volumes"], load["volumes"]
    assert shared == volume | {"read_only": True}
    assert f" {volume['target']}\n" in (ROOT / "docker/Dockerfile").read_text()
    port, metrics = free_ports(2)

    def command(service, *words):
        variables = [f"{name}={value}" for name, value in service["environment"].items()]
        return [x.replace(volume["target"], str(tmp_path)) for x in ["env", *variables, *words]]

    @contextlib.contextmanager
    def serving():
        program, *words = server["entrypoint"] + server["command"]
        listen = [f"--listen=127.0.0.1:{port}", f"--metrics-listen=127.0.0.1:{metrics}"]
        words = command(server, f"{ROOT}/docker/{program}", *words, *listen, "--backend=cpu")
        with running(tmp_path / "server.log", *words) as process:
            eventually(lambda: process.poll() is not None or get(metrics, "/readyz")[0] == 200)
            yield

    with serving():
        with pytest.raises(Failed, match="TLS"):
            run("tensorwire", "info", f"--server=127.0.0.1:{port}")
        # As `docker compose exec` runs it.
        for host in ("127.0.0.1", "localhost"):
            run(*command(server, "tensorwire", "ls", "--all", f"--server={host}:{port}"))
    first = (tmp_path / "server.crt").read_text()
    assert stat.S_IMODE((tmp_path / "server.key").stat().st_mode) == 0o600

    with serving():
        host = load["environment"]["TENSORWIRE_SERVER"].partition(":")[0]
        local = [f"--server=127.0.0.1:{port}", f"--tls-server-name={host}"]
        brief = ["--duration=200ms", "--warmup=1ms", "--max-error-rate=0"]
        assert "wrong: 0" in run(*command(load, *load["entrypoint"], *local, *brief))
    assert (tmp_path / "server.crt").read_text() == first
