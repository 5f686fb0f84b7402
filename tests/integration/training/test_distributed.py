import json
import os
import subprocess
import sys

WORKER_SCRIPT = """
import sys

import torch
import torch.distributed as dist

from roundsman.inventory.training.distributed import average_gradients

rank = int(sys.argv[1])
dist.init_process_group("gloo", store=dist.FileStore(sys.argv[2], 2), rank=rank, world_size=2)
layer = torch.nn.Linear(2, 1)
layer(torch.tensor([[2.0, 4.0], [10.0, 10.0]])[rank]).backward()
average_gradients(layer)
print([layer.weight.grad.tolist(), layer.bias.grad.tolist()])
dist.destroy_process_group()
"""


def test_gradients_are_averaged_over_two_processes(tmp_path):
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    commands = [
        [sys.executable, "-c", WORKER_SCRIPT, str(rank), str(tmp_path / "store")] for rank in range(2)
    ]
    workers = [subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) for command in commands]
    try:
        gradients = [json.loads(worker.communicate(timeout=300)[0]) for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
    assert gradients == [[[[6.0, 7.0]], [1.0]]] * 2
