"""Training steps a second on the CPU, on a GPU, and on a GPU with CUDA graphs, on one machine."""

import argparse
import time

import torch

from roundsman.inventory.training.config import TrainingRunConfig
from roundsman.inventory.training.trainer import Trainer

DEVICES = {"CPU": ("cpu", False), "GPU": ("cuda", False), "GPU, CUDA graphs": ("cuda", True)}
WARMUP_ITERATION_COUNT = 2


def measure_step_rate(run_iteration, steps_per_iteration, duration):
    for _ in range(WARMUP_ITERATION_COUNT):
        run_iteration(0.5)
    start_time = time.perf_counter()
    iteration_count = 0
    while (elapsed_time := time.perf_counter() - start_time) < duration:
        run_iteration(0.5)
        iteration_count += 1
    return iteration_count * steps_per_iteration / elapsed_time


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--envs", type=int, default=512)
    parser.add_argument("--seconds", type=float, default=4.0, help="of each measurement")
    arguments = parser.parse_args()
    print("| Device | Imitation | PPO with GAIL |\n|---|---|---|")
    for name, (device, cuda_graphs) in DEVICES.items():
        training = {"envs": arguments.envs, "minibatch_envs": arguments.envs // 8, "cuda_graphs": cuda_graphs}
        config = TrainingRunConfig.model_validate({"store": {"name": "paper-varied"}, "training": training})
        trainer = Trainer(config, torch.device(device))
        trainer.create_environments(0)
        trainer.collect_demonstrations(max_duration=0.0, max_step_count=1)
        rates = [
            measure_step_rate(run_iteration, arguments.envs * config.training.horizon, arguments.seconds)
            for run_iteration in (trainer.run_dagger_iteration, trainer.run_ppo_iteration)
        ]
        print(f"| {name} | {rates[0]:,.0f} | {rates[1]:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
