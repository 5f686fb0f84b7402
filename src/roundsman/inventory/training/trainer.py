"""One training iteration: collect a rollout, then update the agent by DAgger or by PPO."""

import math
import random
import statistics
import time
from typing import NamedTuple

import numpy as np
import torch
from gymnasium.vector import AutoresetMode
from torch import nn

from roundsman.inventory.sim.config import ScenarioConfig
from roundsman.inventory.sim.env import InventoryVectorEnv
from roundsman.inventory.training.algorithms.dagger import (
    Dagger,
    DaggerConfig,
    compute_expert_fraction,
    compute_learning_rate_scale,
)
from roundsman.inventory.training.algorithms.gail import (
    GailConfig,
    compute_gail_rewards,
    update_discriminator,
)
from roundsman.inventory.training.algorithms.ppo import Ppo, PpoConfig
from roundsman.inventory.training.config import RANDOM_EXPERT, TrainingRunConfig
from roundsman.inventory.training.demonstration_env import DemonstrationDataset, DemonstrationEnv
from roundsman.inventory.training.distributed import get_rank
from roundsman.inventory.training.experts import Expert, PlannerExpert, PlannerExpertConfig, RandomExpert
from roundsman.inventory.training.networks import (
    ActorCritic,
    ActorCriticConfig,
    Discriminator,
    has_native_bf16,
)
from roundsman.inventory.training.residual_env import ResidualEnv, ResidualEnvConfig
from roundsman.inventory.training.rollout import RolloutBuffer, RolloutCollector

EPISODE_METRICS = {
    "episode/success": "is_success",
    "episode/steps": "steps",
    "episode/collisions": "collisions",
    "episode/return": "return",
}
"""For each logged metric, its key in `RolloutCollector.recent_episodes`."""


class TrainerConfig(NamedTuple):
    """The tuning values that the settings file does not expose."""

    agent: ActorCriticConfig = ActorCriticConfig()
    # For learning from rewards alone: noise around zero velocity never takes the robot to a tag.
    from_scratch_agent: ActorCriticConfig = ActorCriticConfig(
        initial_forward_bias=0.8, initial_action_std=(0.3, 0.5)
    )
    ppo: PpoConfig = PpoConfig()
    dagger: DaggerConfig = DaggerConfig()
    gail: GailConfig = GailConfig()
    expert: PlannerExpertConfig = PlannerExpertConfig()
    residual_env: ResidualEnvConfig = ResidualEnvConfig()
    discriminator_learning_rate: float = 3e-4
    adam_epsilon: float = 1e-5
    max_unscaled_return: float = (
        2.0  # for all tags; with more, rewards are scaled down to bound the value loss
    )


class Trainer:
    """Owns the networks, their optimizers and the environments. Call `create_environments` before training.

    With a `dataset`, its recorded demonstrations replace the simulated expert.
    """

    def __init__(
        self,
        run_config: TrainingRunConfig,
        device: torch.device,
        dataset: DemonstrationDataset | None = None,
        config: TrainerConfig = TrainerConfig(),
    ) -> None:
        hyperparameters = run_config.training
        self.config = config
        self._hyperparameters = hyperparameters
        self._scenario = ScenarioConfig.model_validate(run_config.model_dump(exclude={"training"}))
        self._dataset = dataset
        self._demonstrations: list[RolloutBuffer] = []
        self._reward_normalization = 1.0

        torch.manual_seed(hyperparameters.seed)
        is_from_scratch = not (hyperparameters.has_imitation_phase or hyperparameters.is_residual)
        agent_config = config.from_scratch_agent if is_from_scratch else config.agent
        self.agent = ActorCritic(hyperparameters, agent_config)
        self.agent.use_bf16 = hyperparameters.bf16 and has_native_bf16(device)
        self.agent.use_cuda_graphs = hyperparameters.cuda_graphs and device.type == "cuda"
        self._discriminator = Discriminator(self.agent)
        self.networks = nn.ModuleDict({"agent": self.agent, "discriminator": self._discriminator}).to(device)
        self._agent_optimizer = self._create_optimizer(self.agent, hyperparameters.learning_rate)
        # In the paper, the discriminator also trains the encoder that it shares with the policy.
        shared_networks = [self.agent.encoder] if hyperparameters.faithful else []
        self._discriminator_optimizer = self._create_optimizer(
            nn.ModuleList([self._discriminator, *shared_networks]), config.discriminator_learning_rate
        )
        self._dagger = Dagger(self.agent, self._agent_optimizer, hyperparameters, config.dagger)
        self._ppo = Ppo(self.agent, self._agent_optimizer, hyperparameters, config.ppo)
        self.optimizers = (self._agent_optimizer, self._discriminator_optimizer)

    @property
    def has_demonstrations(self) -> bool:
        return bool(self._demonstrations)

    def create_environments(self, completed_step_count: int) -> None:
        """Create the environments. Their seed depends on the rank and on `completed_step_count`.

        A resumed run therefore does not repeat the stores that it began with.
        """
        env_count = self._hyperparameters.envs
        seed_sequence = np.random.SeedSequence([self._hyperparameters.seed, completed_step_count, get_rank()])
        self._seed = int(seed_sequence.generate_state(1)[0])
        self._rng = random.Random(self._seed)
        torch.manual_seed(self._seed)
        if self._hyperparameters.is_residual:
            residual_env = ResidualEnv(
                env_count, self._scenario, self.config.residual_env, self._hyperparameters.routes
            )
            self._collector = RolloutCollector(residual_env, self.agent, self._seed)
            return
        hyperparameters = self._hyperparameters
        env = self._create_simulated_env(
            env_count, hyperparameters.routes or hyperparameters.has_imitation_phase
        )
        self._collector = RolloutCollector(env, self.agent, self._seed)
        if self._dataset is None:
            self._dagger_collector = self._collector
            self._expert = self._create_expert(env)
        else:
            self._dagger_collector, self._expert = self._create_playback(self._dataset, env_count)
        mean_return = statistics.fmean(
            episode.reward_config.tag_reward * len(episode.world.first_read_times)
            for episode in env.batch.episodes.values()
        )
        self._reward_normalization = 1 / max(1.0, mean_return / self.config.max_unscaled_return)

    def collect_demonstrations(self, max_duration: float, max_step_count: float) -> None:
        """Record at least one expert rollout for GAIL, within `max_duration` seconds and `max_step_count`."""
        deadline = time.monotonic() + max_duration
        horizon = self._hyperparameters.horizon
        env_count = min(self.config.gail.demonstration_env_count, self._hyperparameters.envs)
        if self._dataset is None:
            env = self._create_simulated_env(env_count, has_routes=True)
            # The training environments use the seeds below this one.
            collector = RolloutCollector(env, self.agent, self._seed + self._hyperparameters.envs)
            expert = self._create_expert(env)
        else:
            collector, expert = self._create_playback(self._dataset, env_count)
        steps_per_env = min(self.config.gail.demonstration_step_count, max_step_count / env_count)
        for _ in range(math.ceil(steps_per_env / horizon)):
            self._demonstrations.append(collector.collect_rollouts(horizon, expert, expert_fraction=1.0))
            if time.monotonic() > deadline:
                break
        collector.env.close()

    def run_dagger_iteration(self, phase_progress: float) -> dict[str, float]:
        """Imitate the expert on one rollout, and return the metrics. `phase_progress` runs from 0 to 1."""
        hyperparameters = self._hyperparameters
        config = self.config.dagger
        expert_fraction = compute_expert_fraction(phase_progress, config)
        rollout = self._dagger_collector.collect_rollouts(
            hyperparameters.horizon, self._expert, expert_fraction
        )
        # The critic is pretrained on the task reward, with the weight that it will have under PPO.
        task_weight = 1 - hyperparameters.gail_weight
        rollout.rewards *= hyperparameters.reward_scale * self._reward_normalization * task_weight
        self._set_learning_rate(
            hyperparameters.imitation_rate * compute_learning_rate_scale(phase_progress, config)
        )
        metrics = self._dagger.update(rollout)
        return metrics | self._compute_episode_metrics()

    def run_ppo_iteration(self, phase_progress: float) -> dict[str, float]:
        """Run GAIL and PPO on one rollout, and return the metrics. `phase_progress` runs from 0 to 1."""
        hyperparameters = self._hyperparameters
        metrics: dict[str, float] = {}
        rollout = self._collector.collect_rollouts(hyperparameters.horizon)
        if hyperparameters.gail_weight:
            metrics |= update_discriminator(
                self._discriminator,
                self._discriminator_optimizer,
                self.agent,
                policy_rollout=rollout,
                expert_rollout=self._rng.choice(self._demonstrations),
                is_encoder_trained=hyperparameters.faithful,
                config=self.config.gail,
            )
            gail_rewards = compute_gail_rewards(self._discriminator, rollout, self.config.gail)
            rollout.rewards.lerp_(gail_rewards, hyperparameters.gail_weight)
        rollout.rewards *= hyperparameters.reward_scale * self._reward_normalization
        if hyperparameters.has_imitation_phase:
            initial_learning_rate = hyperparameters.fine_tuning_rate
        else:
            initial_learning_rate = hyperparameters.learning_rate
        self._set_learning_rate(initial_learning_rate * (1 - phase_progress))
        metrics |= self._ppo.update(rollout)
        return metrics | self._compute_episode_metrics()

    def _create_optimizer(self, network: nn.Module, learning_rate: float) -> torch.optim.Optimizer:
        # A CUDA graph reads the learning rate from a tensor, and would keep a float's first value.
        rate = torch.tensor(learning_rate, device=self.agent.device)
        return torch.optim.Adam(
            network.parameters(),
            rate,
            eps=self.config.adam_epsilon,
            fused=True,
            capturable=self.agent.use_cuda_graphs,
        )

    def _create_simulated_env(self, env_count: int, has_routes: bool) -> InventoryVectorEnv:
        """The planner expert needs `has_routes`, whether or not the agent observes them."""
        return InventoryVectorEnv(
            env_count,
            store=[
                {"reward": self._scenario.reward.model_dump()} | tables
                for tables in self._hyperparameters.stores
            ]
            or [self._scenario.model_dump()],
            time_limit=self._scenario.time_limit,
            threads=torch.get_num_threads(),  # 1 under torchrun
            autoreset_mode=AutoresetMode.SAME_STEP,
            routes=has_routes,
        )

    def _create_expert(self, env: InventoryVectorEnv) -> Expert:
        if self._hyperparameters.demonstrations == RANDOM_EXPERT:
            return RandomExpert(env.num_envs, self._seed)
        return PlannerExpert(env.batch, self.config.expert)

    def _create_playback(
        self, dataset: DemonstrationDataset, env_count: int
    ) -> tuple[RolloutCollector, Expert]:
        env = DemonstrationEnv(dataset, env_count)
        return RolloutCollector(env, self.agent, self._seed), env.get_expert_labels

    def _set_learning_rate(self, learning_rate: float) -> None:
        self._agent_optimizer.param_groups[0]["lr"].fill_(learning_rate)

    def _compute_episode_metrics(self) -> dict[str, float]:
        """Return the means over the latest episodes; empty until an episode has ended."""
        episodes = self._collector.recent_episodes
        if not episodes:
            return {}
        return {
            metric_name: statistics.fmean(episode[key] for episode in episodes)
            for metric_name, key in EPISODE_METRICS.items()
        }
