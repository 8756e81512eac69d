"""What has to stay in step with the rest of the project, and what shares a process with others."""

import re
import subprocess

import pytest
from google.protobuf import descriptor_pb2

import tensorwire
from support import BIN, ROOT, run_manual, run_python
from tensorwire._record import placement
from tensorwire._rpc import messages as _messages


def test_the_descriptors_are_those_of_the_proto_files(tmp_path):
    def types(data):
        files = descriptor_pb2.FileDescriptorSet.FromString(data).file
        return {each.name: each for file in files for each in (*file.message_type, *file.enum_type)}

    subprocess.run([ROOT / "scripts/python-descriptors", tmp_path / "fresh"], check=True)
    fresh = types((tmp_path / "fresh").read_bytes())
    assert types(_messages._files) == fresh, "run scripts/python-descriptors"


def test_every_op_of_the_server_is_there_by_name(client):
    session = client._session
    data, _ = session.transport.call("ListOps", b"", session.scope())
    ops = _messages._message("ListOpsResponse").FromString(data).ops
    arities = {name: op.arity for op in ops for name in (op.name, *op.aliases)}
    assert set(arities) == set(dir(tensorwire)) - {*tensorwire.__all__, "__version__"}
    one = client.put([1])
    results = [getattr(tensorwire, name)(*[one] * arity) for name, arity in arities.items()]
    assert [x.dtype for x in tensorwire.compute(*results)] == [x.dtype for x in results]


def test_the_version_is_the_servers(client):
    assert client.info()["version"] == tensorwire.__version__
    assert (
        f'version = "{tensorwire.__version__}"'
        in (ROOT / "packaging/wheel/pyproject.toml").read_text()
    )
    wanted = re.findall(
        r'"tensorwire-server==(.*)"', (ROOT / "client/python/pyproject.toml").read_text()
    )
    assert set(wanted) == {tensorwire.__version__}


def test_generated_stubs_share_the_process(server, tmp_path):
    files = ["tensorwire/v1/tensor.proto", "tensorwire/v1/service.proto"]
    descriptors = tmp_path / "api"
    subprocess.run(["protoc", f"-I{ROOT}/proto", f"-o{descriptors}", *files], check=True)
    script = f"""
from google.protobuf import descriptor_pb2, descriptor_pool
import tensorwire
for file in descriptor_pb2.FileDescriptorSet.FromString({descriptors.read_bytes()!r}).file:
    file.name = "vendored/" + file.name
    file.dependency[:] = ["vendored/" + name for name in file.dependency]
    descriptor_pool.Default().AddSerializedFile(file.SerializeToString())
print(tensorwire.connect({server.address!r}).eval("1 + 1"))
"""
    assert run_python("-c", script) == "2\n"


def test_ml_dtypes_is_imported_only_for_its_dtypes(server):
    script = f"""
import sys, tensorwire
client = tensorwire.connect({server.address!r})
print(client.put([1.5]).sum(), "ml_dtypes" in sys.modules)
sys.modules["ml_dtypes"] = None
try:
    client.eval("bfloat16(1)")
except tensorwire.UnsupportedError as error:
    print(error)
del sys.modules["ml_dtypes"]
print(client.eval("bfloat16(1)").dtype)
"""
    assert run_python("-c", script).splitlines() == [
        "1.5 False",
        "NumPy has no dtype bfloat16; install or upgrade ml_dtypes",
        "bfloat16",
    ]


@pytest.mark.parametrize("example", ["fit_rice.py", "fit_voxels.py", "option_greeks.py"])
def test_an_example_recovers_the_truth(server, example):
    assert "truly" in run_python(ROOT / "examples" / example, server.address)


@pytest.mark.parametrize("name", ["reconstruct_mri", "price_american_option", "cluster_with_pca"])
@pytest.mark.parametrize("namespace", ["tensorwire.numpy", "numpy"])
def test_an_example_is_numpy_but_for_the_import(server, monkeypatch, name, namespace):
    monkeypatch.setenv("TENSORWIRE_SERVER", server.address)
    text = (ROOT / "examples" / f"{name}.py").read_text()
    assert "truly" in run_python("-c", text.replace("tensorwire.numpy", namespace))


@pytest.mark.parametrize("page", ["tutorial.md", "fast-code.md", "python.md", "gradients.md"])
def test_the_manuals_examples_run(server, monkeypatch, page):
    monkeypatch.setenv("PATH", str(BIN), prepend=":")
    monkeypatch.setenv("TENSORWIRE_SERVER", server.address)
    monkeypatch.setattr(placement, "_candidates", {})  # No earlier client is the default.
    run_manual(page)


def test_the_benchmark_runs():
    assert "Rice" in run_python(ROOT / "bench/python_client.py", "--quick", "--bin", BIN)
