"""Processes, and the chart as Helm renders it."""

import contextlib
import json
import socket
import subprocess
import time
import urllib.error
import urllib.request
from pathlib import Path

import yaml

ROOT = Path(__file__).resolve().parents[2]
CHART = ROOT / "deploy/tensorwire"


class Failed(Exception):
    """A command's error output."""


def run(*command, **options):
    command = [str(word) for word in command]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=180, check=False, **options
    )
    if done.returncode != 0:
        raise Failed(f"{command[0]} exited with {done.returncode}: {done.stderr}{done.stdout}")
    return done.stdout


@contextlib.contextmanager
def running(log, *command):
    with log.open("w") as output:
        process = subprocess.Popen([str(word) for word in command], stdout=output, stderr=output)
    try:
        yield process
    except BaseException:
        print(f"The end of {log}:\n{log.read_text()[-3000:]}")
        raise
    finally:
        process.kill()
        process.wait()


def eventually(look):
    """The first true value that `look` gives."""
    deadline = time.monotonic() + 120
    while not (value := look()):
        assert time.monotonic() < deadline, "this never came true"
        time.sleep(0.2)
    return value


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


def get(port, path):
    """A page's status and text. The status is None if nothing answers."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(f"http://127.0.0.1:{port}{path}", timeout=30) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return None, ""


def new_certificate(folder, name):
    """A self-signed one, as the data of a Secret."""
    certificate, key = folder / "new.crt", folder / "new.key"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
    names = ["-subj", f"/CN={name}", "-addext", f"subjectAltName=DNS:{name}"]
    run("openssl", *request.split(), *names, "-out", certificate, "-keyout", key)
    text = certificate.read_text()
    return {"tls.crt": text, "tls.key": key.read_text(), "ca.crt": text}


def render(values, *flags):
    """The objects of a release tw in the namespace ns, by kind."""
    command = ["helm", "template", "tw", CHART, "-n", "ns", "-f", "-", *flags]
    text = run(*command, input=json.dumps(values))
    return {each["kind"]: each for each in yaml.safe_load_all(text) if each}
