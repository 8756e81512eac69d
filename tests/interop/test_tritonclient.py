import queue
import re
import signal
import time

import grpc
import numpy as np
import pytest
import scipy.special
import tritonclient.grpc as triton
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

X = np.linspace(-0.9, 0.9, 12, dtype=np.float32).reshape(3, 4)


@pytest.fixture
def client(address):
    with triton.InferenceServerClient(address) as client:
        yield client


def inputs(**arrays):
    return [
        triton.InferInput(name, list(a.shape), np_to_triton_dtype(a.dtype)).set_data_from_numpy(a)
        for name, a in arrays.items()
    ]


def refusal(call, *args, **kwargs):
    with pytest.raises(InferenceServerException) as caught:
        call(*args, **kwargs)
    return str(caught.value)


def test_health_and_metadata(client):
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("erfinv") and client.is_model_ready("special_i0e_fp16", "1")
    assert not client.is_model_ready("erfinv", "2") and not client.is_model_ready("resnet")
    assert client.get_server_metadata().name == "tensorwire"
    metadata = client.get_model_metadata("where_fp16")
    ports = [(port.name, port.datatype) for port in [*metadata.inputs, *metadata.outputs]]
    assert ports == [("x", "BOOL"), ("y", "FP16"), ("z", "FP16"), ("out", "FP16")]
    assert client.get_model_config("erfinv_int8", as_json=True)["config"]["output"] == [
        {"name": "out", "data_type": "TYPE_FP32", "dims": ["-1"]}
    ]


def test_every_listed_model_gives_what_its_metadata_says(client):
    names = [model.name for model in client.get_model_repository_index().models]
    assert {"abs", "logaddexp2_bf16", "bitwise_and", "eval_fp64"} <= set(names)
    stub = client._client_stub
    for name in names:
        metadata = client.get_model_metadata(name)
        request = service_pb2.ModelInferRequest(model_name=name)
        request.parameters["program"].string_param = "x"
        for port in metadata.inputs:
            request.inputs.add(name=port.name, datatype=port.datatype, shape=[2])
            bits = int("".join(filter(str.isdigit, port.datatype)) or 8)
            request.raw_input_contents.append(bytes(2 * bits // 8))
        (output,) = stub.ModelInfer(request).outputs
        assert (output.datatype, output.shape) == (metadata.outputs[0].datatype, [2]), name


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_infer(client, dtype):
    x = X.astype(dtype)
    result = client.infer("erfinv", inputs(x=x), request_id="7", priority=3, timeout=10**9)
    assert result.get_response().id == "7"
    want = scipy.special.erfinv(x.astype(np.float64)).astype(dtype)
    np.testing.assert_array_max_ulp(result.as_numpy("out"), want, 4)


def test_the_manuals_example_runs(address, protos):
    (code,) = re.findall(r"(?s)```python\n(.*?)```", (protos / "../docs/inference.md").read_text())
    names = {}
    exec(code.replace("127.0.0.1:50051", address), names)  # noqa: S102
    assert names["result"].as_numpy("out1") == pytest.approx(1.5)


def test_inputs_are_bound_by_name_and_broadcast(client):
    out = client.infer("subtract", inputs(y=X[0], x=X)).as_numpy("out")
    np.testing.assert_array_equal(out, X - X[0])


def test_empty_and_large_tensors(client):
    assert client.infer("abs", inputs(x=X[:0])).as_numpy("out").shape == (0, 4)
    x = np.arange(-(2**23), 2**23, dtype=np.int32)  # 64 MiB
    np.testing.assert_array_equal(client.infer("abs", inputs(x=x)).as_numpy("out"), np.abs(x))


def test_eval_takes_numbers_and_gives_several_outputs(client):
    parameters = {"program": "a * m + k, max(m)", "a": 0.5, "k": 2, "trace": "not an input"}
    result = client.infer("eval", inputs(m=X), parameters=parameters)
    np.testing.assert_array_equal(result.as_numpy("out"), np.float32(0.5) * X + 2)
    assert result.as_numpy("out1") == X.max()
    only = [triton.InferRequestedOutput("out1")]
    result = client.infer("eval", inputs(m=X), outputs=only, parameters=parameters)
    assert result.as_numpy("out") is None and result.as_numpy("out1") == X.max()


def test_our_client_shares_the_process_and_a_resident_tensor(client, address):
    import tensorwire

    with tensorwire.connect(address) as ours:
        m = ours.put(X)
        result = client.infer("eval", [], parameters={"program": "-m", "m": f"@{m.handle()}"})
    np.testing.assert_array_equal(result.as_numpy("out"), -X)


@pytest.mark.parametrize(
    ("model", "arrays", "parameters", "message"),
    [
        ("erfinf", {"x": X}, {}, "NOT_FOUND.*did you mean 'erfinv'"),
        ("erfinv_fp16", {"x": X}, {}, "'x': it is FP32, and this model takes FP16"),
        ("erfinv", {"input": X}, {}, r"'input'.*computes erfinv\(x\)"),
        ("logaddexp2", {"x": X}, {}, "'y' is missing"),
        ("add", {"x": X, "y": X.T}, {}, "INVALID_ARGUMENT.*broadcast"),
        ("abs", {"x": np.array([b"text"], dtype=object)}, {}, "datatype 'BYTES'"),
        ("eval", {"x": X}, {}, "needs the string parameter `program`"),
        ("eval", {"x": X}, {"program": "x +"}, "column"),
        ("eval", {"x": X}, {"program": "x + a", "a": "1"}, "parameter 'a'"),
        ("eval", {"x": X}, {"program": "complex64(x)"}, "out is complex"),
    ],
)
def test_mistakes_are_named(client, model, arrays, parameters, message):
    with pytest.raises(InferenceServerException, match=message):
        client.infer(model, inputs(**arrays), parameters=parameters)


def test_what_is_not_supported_is_refused(client):
    shared = triton.InferInput("x", [4], "FP32").set_shared_memory("region", 16)
    assert "shared_memory_region" in refusal(client.infer, "abs", [shared])
    for output, message in [(("y",), "only out"), (("out", 3), "classification")]:
        wanted = [triton.InferRequestedOutput(*output)]
        assert message in refusal(client.infer, "abs", inputs(x=X), outputs=wanted)
    assert "UNIMPLEMENTED" in refusal(client.load_model, "abs")


def test_a_program_may_have_1024_inputs_and_results(client):
    arrays = {f"x{i}": np.full(2, i, np.int32) for i in range(1024)}
    program = {"program": ", ".join(f"-{name}" for name in arrays)}
    result = client.infer("eval", inputs(**arrays), parameters=program)
    assert [result.as_numpy(f"out{i or ''}")[1] for i in range(1024)] == list(range(0, -1024, -1))
    beyond = [triton.InferRequestedOutput("out1024")]
    assert "only out, and out1 to out1023" in refusal(
        client.infer, "eval", inputs(**arrays), outputs=beyond, parameters=program
    )


def test_typed_contents_and_payloads_of_the_wrong_size(address):
    stub = service_pb2_grpc.GRPCInferenceServiceStub(grpc.insecure_channel(address))

    def infer(datatype, raw=(), **contents):
        tensor = {"datatype": datatype, "shape": [2], "contents": contents}
        request = service_pb2.ModelInferRequest(
            model_name="add",
            inputs=[{"name": "x", **tensor}, {"name": "y", **tensor}],
            raw_input_contents=raw,
        )
        return stub.ModelInfer(request).raw_output_contents[0]

    assert infer("INT8", int_contents=[-3, 4]) == np.int8([-6, 8]).tobytes()
    assert infer("FP64", fp64_contents=[0.5, 2]) == np.float64([1, 4]).tobytes()
    for message, datatype, fields in [
        ("300 does not fit int8", "INT8", {"int_contents": [300, 0]}),
        ("fp32_contents has 0", "FP32", {"fp64_contents": [1, 2]}),
        ("must be sent in raw", "FP16", {"fp32_contents": [1, 2]}),
        ("also has raw", "INT8", {"int_contents": [1, 2], "raw": [b"12", b"12"]}),
        ("2 inputs, but 1 raw", "INT8", {"raw": [b"12"]}),
        ("INVALID_ARGUMENT", "INT8", {"raw": [b"12", b"123"]}),
        ("raw_input_contents", "FP64", {"fp64_contents": [0] * 2**17}),
    ]:
        with pytest.raises(grpc.RpcError, match=message):
            infer(datatype, **fields)


def test_async_infer(client):
    done = queue.Queue()
    for i in range(20):
        callback = lambda result, error, i=i: done.put((i, result, error))
        client.async_infer("negative", inputs(x=X + i), callback)
    for _ in range(20):
        i, result, error = done.get(timeout=60)
        assert error is None
        np.testing.assert_array_equal(result.as_numpy("out"), -(X + i))


def test_a_stream_answers_in_order_and_outlives_a_failure(client):
    done = queue.Queue()
    client.start_stream(lambda result, error: done.put(result or error))
    large = np.ones(2**22, np.float32)
    for i, (model, x) in enumerate([("exp2", large), ("nothing", X), ("abs", X)]):
        client.async_stream_infer(model, inputs(x=x), request_id=str(i))
    first, failure, last = (done.get(timeout=60) for _ in range(3))
    client.stop_stream()
    np.testing.assert_array_equal(first.as_numpy("out"), 2 * large)
    assert "there is no model 'nothing'" in failure.message()
    assert last.get_response().id == "2"
    assert last.get_response().parameters["triton_final_response"].bool_param
    np.testing.assert_array_equal(last.as_numpy("out"), np.abs(X))


def test_a_failure_on_a_stream_has_its_id_or_ends_it_if_asked(address):
    stub = service_pb2_grpc.GRPCInferenceServiceStub(grpc.insecure_channel(address))
    requests = [service_pb2.ModelInferRequest(model_name="nothing", id=id) for id in "ab"]
    assert [r.infer_response.id for r in stub.ModelStreamInfer(iter(requests))] == ["a", "b"]
    with pytest.raises(grpc.RpcError, match="NOT_FOUND"):
        next(stub.ModelStreamInfer(iter(requests), metadata=[("triton_grpc_error", "true")]))


def test_a_request_past_a_limit_is_answered_by_its_id(address):
    stub = service_pb2_grpc.GRPCInferenceServiceStub(grpc.insecure_channel(address))
    large = service_pb2.ModelInferRequest(model_name="abs", id="large")
    large.inputs.add(name="x").contents.fp64_contents.extend([0] * 2**18)
    many = service_pb2.ModelInferRequest(model_name="abs", id="many", outputs=[{}] * 1025)
    first, second = stub.ModelStreamInfer(iter([large, many]))
    assert first.infer_response.id == "large" and "over the limit" in first.error_message
    assert second.infer_response.id == "many" and "1025 outputs" in second.error_message


def test_a_large_health_check_is_refused(address):
    with pytest.raises(grpc.RpcError, match="a health check may have 1 KiB"):
        watch = grpc.insecure_channel(address).unary_stream("/grpc.health.v1.Health/Watch")
        next(watch(b"\x0a\x80\x10" + b"a" * 2048))


def test_statistics_count_calls(start_server):
    client = triton.InferenceServerClient(start_server()[0])
    for _ in range(3):
        client.infer("exp2_fp32", inputs(x=X))
    refusal(client.infer, "exp2_fp32", [])
    (model,) = client.get_inference_statistics().model_stats
    stages = model.inference_stats
    assert (model.name, model.version, model.inference_count) == ("exp2_fp32", "1", 3)
    assert (stages.success.count, stages.queue.count, stages.fail.count) == (3, 3, 1)
    assert 0 < stages.compute_infer.ns < stages.success.ns


def test_only_health_needs_no_token(start_server, tmp_path):
    (tmp_path / "tokens").write_text("0123456789abcdef\n")
    client = triton.InferenceServerClient(start_server(f"--token-file={tmp_path}/tokens")[0])
    assert client.is_server_live() and client.is_server_ready()
    assert "UNAUTHENTICATED" in refusal(client.infer, "abs", inputs(x=X))
    assert "UNAUTHENTICATED" in refusal(client.get_server_metadata)
    result = client.infer("abs", inputs(x=X), headers={"authorization": "Bearer 0123456789abcdef"})
    np.testing.assert_array_equal(result.as_numpy("out"), np.abs(X))


def test_limits_and_draining_apply(start_server):
    address, process = start_server("--host-memory-limit=12MiB", "--drain-delay=600")
    client = triton.InferenceServerClient(address)
    x = np.ones((2000, 1), np.float32)
    assert "RESOURCE_EXHAUSTED" in refusal(client.infer, "add", inputs(x=x, y=x.T))
    process.send_signal(signal.SIGTERM)
    for _ in range(600):
        if not client.is_server_ready():
            break
        time.sleep(0.1)
    assert client.is_server_live()
    assert not client.is_server_ready() and not client.is_model_ready("abs")
