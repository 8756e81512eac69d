"""One op as a model of Triton's Python backend, which runs this file in its own processes.

Tensors pass through DLPack. With NumPy 2, the backend's own conversions give wrong values.
"""

import json
from typing import Any

import torch
import triton_python_backend_utils as backend


class TritonPythonModel:
    def initialize(self, arguments: dict[str, str]) -> None:
        config = json.loads(arguments["model_config"])
        self.device = config["parameters"]["device"]["string_value"]
        op = config["parameters"]["op"]["string_value"]
        self.op = getattr(torch.special if op == "i0e" else torch, op)
        self.names = [operand["name"] for operand in config["input"]]
        torch.set_num_threads(1)
        self.op(*(torch.zeros(1, device=self.device) for _ in self.names))
        self.results = torch.empty(0)

    def execute(self, requests: list[Any]) -> list[Any]:
        """A batch makes one trip to the GPU. A lone request goes straight from Triton's memory."""
        operands = []
        for name in self.names:
            tensors = [backend.get_input_tensor_by_name(request, name) for request in requests]
            parts = [torch.from_dlpack(tensor.to_dlpack()) for tensor in tensors]
            operands.append((parts[0] if len(parts) == 1 else torch.cat(parts)).to(self.device))
        result = self.op(*operands)
        if self.results.numel() < result.numel():  # Triton has copied it by the next call.
            self.results = torch.empty(result.numel(), pin_memory=self.device == "cuda")
        results = self.results[: result.numel()].view(result.shape)
        results.copy_(result)

        rows, first, responses = results.numpy(), 0, []
        for part in parts:
            last = first + part.shape[0]
            out = backend.Tensor.from_dlpack("out", rows[first:last].__dlpack__())
            responses.append(backend.InferenceResponse([out]))
            first = last
        return responses
