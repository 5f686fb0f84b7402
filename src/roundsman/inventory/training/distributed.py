"""Devices, and data-parallel training under `torchrun`: separate environments, and averaged gradients."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.distributed as dist
from torch import nn

from roundsman.errors import InputError


def select_device(device_name: str) -> torch.device:
    """Return this process's device for `device_name`, which is "auto", "cpu" or "cuda"."""
    if device_name != "cpu" and torch.cuda.is_available():
        local_rank = int(os.environ.get("LOCAL_RANK", 0))
        return torch.device("cuda", local_rank % torch.cuda.device_count())
    if device_name == "cuda":
        raise InputError("--device cuda: PyTorch finds no GPU. Use --device cpu.")
    return torch.device("cpu")


def use_single_thread() -> None:
    """Limit Torch, and with it the trainer's simulator, to one thread. Only entry points call this."""
    torch.set_num_threads(1)


@contextmanager
def join_process_group(device_name: str) -> Iterator[torch.device]:
    """Join the process group if `torchrun` launched this process, and yield this process's device."""
    device = select_device(device_name)
    gpu_count = 0
    if device.type == "cuda":
        gpu_count = torch.cuda.device_count()
        torch.cuda.set_device(device)
    if not dist.is_torchelastic_launched():
        yield device
        return
    # NCCL does not support two processes on one GPU.
    has_gpu_per_process = gpu_count >= int(os.environ["LOCAL_WORLD_SIZE"])
    dist.init_process_group("nccl" if has_gpu_per_process else "gloo")
    try:
        yield device
    finally:
        dist.destroy_process_group()


def get_rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def get_world_size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def is_main_process() -> bool:
    """Return whether this is rank zero, which prints and writes files. Valid outside a process group too."""
    return not dist.is_torchelastic_launched() or os.environ["RANK"] == "0"


def broadcast_from_rank_zero(value: float, device: torch.device) -> float:
    """Return rank zero's `value`. Every process must call this."""
    if get_world_size() == 1:
        return value
    tensor = torch.tensor(value, dtype=torch.float64, device=device)
    dist.broadcast(tensor, src=0)
    return tensor.item()


def average_gradients(network: nn.Module) -> None:
    """Replace the gradients of `network` with their mean over all processes, in one all-reduce."""
    world_size = get_world_size()
    if world_size == 1:
        return
    gradients = [parameter.grad for parameter in network.parameters() if parameter.grad is not None]
    flat_gradients = nn.utils.parameters_to_vector(gradients) / world_size
    dist.all_reduce(flat_gradients)
    nn.utils.vector_to_parameters(flat_gradients, gradients)
