"""Replay of a function as a CUDA graph. The networks are small, so launching kernels costs most of a step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from roundsman.inventory.training.distributed import get_world_size

WARMUP_CALL_COUNT = 3  # the optimizer and the libraries allocate their state in the first calls


@dataclass
class _Capture:
    call_count: int = 0
    graph: torch.cuda.CUDAGraph | None = None
    inputs: Sequence[Tensor] = ()
    outputs: Sequence[Tensor] = ()


class GraphedFunction:
    """Calls `function`, which maps tensors to tensors and never synchronizes with the host.

    With CUDA inputs in a single process, it is captured once for each set of shapes, and then replayed.
    """

    def __init__(self, function: Callable[..., Sequence[Tensor]], is_enabled: bool = True) -> None:
        self._function = function
        self._is_enabled = is_enabled
        self._captures: dict[tuple[torch.Size, ...], _Capture] = {}

    def __call__(self, *inputs: Tensor) -> Sequence[Tensor]:
        if not (self._is_enabled and inputs[0].is_cuda and get_world_size() == 1):
            return self._function(*inputs)
        capture = self._captures.setdefault(tuple(tensor.shape for tensor in inputs), _Capture())
        capture.call_count += 1
        if capture.call_count <= WARMUP_CALL_COUNT:
            return self._call_on_side_stream(inputs)
        if capture.graph is None:
            capture.graph = torch.cuda.CUDAGraph()
            capture.inputs = [tensor.clone() for tensor in inputs]
            with torch.cuda.graph(capture.graph):
                capture.outputs = self._function(*capture.inputs)
        for static_input, tensor in zip(capture.inputs, inputs, strict=True):
            static_input.copy_(tensor)
        capture.graph.replay()
        return [tensor.clone() for tensor in capture.outputs]

    def _call_on_side_stream(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            outputs = self._function(*inputs)
        torch.cuda.synchronize()
        return outputs
