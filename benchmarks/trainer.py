"""CPU seconds on one thread to 95% on paper-simple: our trainer against RecurrentPPO and rsl-rl-lib.

The peers get the same vector environment, and the reward scale and initial forward bias with which our PPO
trains from scratch. Each is tuned over `CANDIDATES` on another seed. They have no expert. RecurrentPPO also
gets our encoder; rsl-rl-lib gets an MLP, its fastest model, with normalized inputs. Needs the `bench` extra.
"""

import argparse
import contextlib
import statistics
import time
from types import SimpleNamespace

import numpy as np
import torch
from gymnasium.spaces import Box
from rsl_rl.algorithms import PPO
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecEnv
from tensordict import TensorDict

from roundsman.inventory.sim.config import ScenarioConfig
from roundsman.inventory.sim.env import InventoryVectorEnv
from roundsman.inventory.training.config import FROM_SCRATCH_DEFAULTS, TrainingConfig, TrainingRunConfig
from roundsman.inventory.training.evaluation import evaluate_policy
from roundsman.inventory.training.networks import ActorCritic
from roundsman.inventory.training.trainer import Trainer, TrainerConfig

SCENARIO_SETTINGS = {"store": {"name": "paper-simple"}}
SCENARIO = ScenarioConfig.model_validate(SCENARIO_SETTINGS)
INITIAL_POLICY = TrainerConfig().from_scratch_agent
OUR_STEP_COUNTS = (6_000, 12_000, 24_000, 48_000)  # each is a new run with its own schedule
TARGET_SUCCESS_RATE = 0.95
EVALUATION_BATCHES = (range(4_000_000, 4_000_008), range(4_000_008, 4_000_030), range(4_000_030, 4_000_100))
TUNING_SEED = 0
TUNING_EPISODES = range(5_000_000, 5_000_012)
# Routes make a step more informative, and several times as expensive.
CANDIDATES = (
    {"routes": True, "envs": 32, "minibatch_envs": 8, "epochs": 5, "learning_rate": 2e-3},
    {"routes": False, "envs": 32, "minibatch_envs": 8, "epochs": 2, "learning_rate": 1e-3},
    {"routes": False, "envs": 128, "minibatch_envs": 16, "epochs": 1, "learning_rate": 2e-3},
)


class Peer(ActorCritic):
    """Packs observations as our agent does. A subclass replaces `forward`, for `evaluate_policy`."""

    def __init__(self, hyperparameters):
        super().__init__(hyperparameters)
        self.step_count = 0
        self.env = InventoryVectorEnv(
            hyperparameters.envs, threads=1, autoreset_mode="SameStep", routes=hyperparameters.routes
        )

    def reset_env(self):
        return self.pack_observation(self.env.reset(seed=1000 * self.hyperparameters.seed)[0])[0]

    def step_env(self, actions):
        """Return the packed observations, the scaled rewards, `dones`, `truncated` and the infos."""
        observations, rewards, terminated, truncated, infos = self.env.step(actions)
        self.step_count += len(rewards)
        rewards = (self.hyperparameters.reward_scale * rewards).astype(np.float32)
        return self.pack_observation(observations)[0], rewards, terminated | truncated, truncated, infos


class Sb3VecEnvAdapter(VecEnv):
    def __init__(self, peer):
        self.peer = peer
        observation_space = Box(0, 255, peer.encoder.input_indices.shape, np.uint8)
        super().__init__(peer.env.num_envs, observation_space, peer.env.single_action_space)

    def reset(self):
        return self.peer.reset_env().numpy()

    def step_async(self, actions):
        self.actions = actions

    def step_wait(self):
        observations, rewards, dones, truncated, batch_info = self.peer.step_env(self.actions)
        infos = [{} for _ in range(self.num_envs)]
        for index in np.flatnonzero(truncated):
            final = {name: values[None] for name, values in batch_info["final_obs"][index].items()}
            packed = self.peer.pack_observation(final)[0, 0].numpy()
            infos[index] = {"terminal_observation": packed, "TimeLimit.truncated": True}
        return observations.numpy(), rewards, dones, infos

    def get_attr(self, name, indices=None):
        return [getattr(self.peer.env, name)] * self.num_envs

    close = set_attr = env_method = env_is_wrapped = None  # abstract in VecEnv, and never called


class Sb3EncoderAdapter(BaseFeaturesExtractor):
    def __init__(self, observation_space, encoder):
        super().__init__(observation_space, encoder.feature_size)
        self.encoder = encoder

    def forward(self, observations):
        return self.encoder(observations)[0]


class RecurrentPpoPeer(Peer):
    def __init__(self, hyperparameters):
        super().__init__(hyperparameters)
        self.model = RecurrentPPO(
            "MlpLstmPolicy",
            Sb3VecEnvAdapter(self),
            learning_rate=hyperparameters.learning_rate,
            n_steps=hyperparameters.horizon,
            batch_size=hyperparameters.minibatch_envs * hyperparameters.horizon,
            n_epochs=hyperparameters.epochs,
            gamma=hyperparameters.gamma,
            ent_coef=hyperparameters.entropy_weight,
            policy_kwargs={
                "features_extractor_class": Sb3EncoderAdapter,
                "features_extractor_kwargs": {"encoder": self.encoder},
                "lstm_hidden_size": self.lstm.size,
                "shared_lstm": True,
                "enable_critic_lstm": False,
                "net_arch": [self.encoder.feature_size],
                "activation_fn": torch.nn.ReLU,
            },
            seed=hyperparameters.seed,
            device="cpu",
        )
        self.model.policy.action_net.bias.data[0] = INITIAL_POLICY.initial_forward_bias
        self.model.policy.log_std.data[:] = torch.tensor(INITIAL_POLICY.initial_action_std).log()

    def run_iteration(self):
        self.model.learn(self.model.n_steps * self.model.n_envs, reset_num_timesteps=False)

    def forward(self, observations, hidden_state, episode_starts):
        states = tuple(state.contiguous() for state in hidden_state[None].chunk(2, dim=-1))
        distribution, states = self.model.policy.get_distribution(
            observations[0], states, episode_starts[0].float()
        )
        return SimpleNamespace(action_means=distribution.mode()[None], hidden_state=torch.cat(states, -1)[0])


class RslRlPeer(Peer):
    def __init__(self, hyperparameters):
        super().__init__(hyperparameters)
        self.observations = self.wrap_observations(self.reset_env())
        model = {"class_name": "MLPModel", "hidden_dims": (128, 128), "obs_normalization": True}
        config = {
            "algorithm": {
                "class_name": "PPO",
                "num_learning_epochs": hyperparameters.epochs,
                "num_mini_batches": hyperparameters.envs // hyperparameters.minibatch_envs,
                "gamma": hyperparameters.gamma,
                "entropy_coef": hyperparameters.entropy_weight,
                "learning_rate": hyperparameters.learning_rate,  # which it adapts to the KL divergence
            },
            "actor": model | {"distribution_cfg": {"class_name": "GaussianDistribution"}},
            "critic": model,
            "obs_groups": {"actor": ["policy"], "critic": ["policy"]},
            "num_steps_per_env": hyperparameters.horizon,
            "multi_gpu": None,
        }
        spaces = SimpleNamespace(num_envs=hyperparameters.envs, num_actions=2)
        with contextlib.redirect_stdout(None):  # it prints its models
            self.algorithm = PPO.construct_algorithm(self.observations, spaces, config, "cpu")
        actor = self.algorithm.actor
        actor.mlp[-1].weight.data *= 0.1
        actor.mlp[-1].bias.data[:] = torch.tensor([INITIAL_POLICY.initial_forward_bias, 0.0])
        actor.distribution.std_param.data[:] = torch.tensor(INITIAL_POLICY.initial_action_std)

    @staticmethod
    def wrap_observations(packed):
        return TensorDict({"policy": packed / 255}, [len(packed)])

    def run_iteration(self):
        with torch.inference_mode():
            for _ in range(self.hyperparameters.horizon):
                packed, *arrays, _ = self.step_env(self.algorithm.act(self.observations).numpy())
                rewards, dones, truncated = map(torch.as_tensor, arrays)
                self.observations = self.wrap_observations(packed)
                self.algorithm.process_env_step(self.observations, rewards, dones, {"time_outs": truncated})
            self.algorithm.compute_returns(self.observations)
        self.algorithm.update()

    def forward(self, observations, hidden_state, episode_starts):
        means = self.algorithm.actor(self.wrap_observations(observations[0]))
        return SimpleNamespace(action_means=means[None], hidden_state=hidden_state)


PEERS = {"RecurrentPPO": RecurrentPpoPeer, "rsl-rl-lib": RslRlPeer}


def train_ours(seed, step_count):
    """Return the agent after a whole schedule, as `inventory train --steps` runs it."""
    config = TrainingRunConfig.model_validate(SCENARIO_SETTINGS | {"training": {"seed": seed}})
    trainer = Trainer(config, torch.device("cpu"))
    trainer.create_environments(0)
    share = config.training.imitation_share
    for fraction in np.arange(0, 1, config.training.envs * config.training.horizon / step_count).tolist():
        if fraction < share:
            trainer.run_dagger_iteration(fraction / share)
            continue
        if not trainer.has_demonstrations:
            trainer.collect_demonstrations(max_duration=0.0, max_step_count=1)
        trainer.run_ppo_iteration((fraction - share) / (1 - share))
    return trainer.agent


def measure_cpu_time(function, *arguments):
    """Return the result of `function` and the CPU seconds that it took."""
    started_at = time.process_time()
    result = function(*arguments)
    return result, time.process_time() - started_at


def count_successes(agent):
    """Return the successes and the episodes: 100 unseen ones, or fewer once they exclude the target."""
    results = []
    for seeds in EVALUATION_BATCHES:
        results.extend(evaluate_policy(agent, SCENARIO, seeds).is_success.tolist())
        if results.count(False) > 100 * (1 - TARGET_SUCCESS_RATE):
            break
    return sum(results), len(results)


def report_result(name, seed, seconds, step_count, agent):
    """Print a row, and return whether `agent` has reached the target."""
    success_count, episode_count = count_successes(agent)
    print(
        f"| {name} | {seed} | {seconds:.0f} | {step_count:,} | {success_count} of {episode_count} |",
        flush=True,
    )
    return success_count >= TARGET_SUCCESS_RATE * episode_count


def race_ours(seed):
    for step_count in OUR_STEP_COUNTS:
        agent, seconds = measure_cpu_time(train_ours, seed, step_count)
        if report_result("Ours", seed, seconds, step_count, agent):
            return seconds
    raise SystemExit(f"Seed {seed} did not reach the target.")


def train_peer(name, seed, candidate, checkpoints):
    """Yield the peer and its CPU seconds so far at each of `checkpoints`, which are CPU seconds."""
    torch.manual_seed(seed)
    hyperparameters = TrainingConfig(seed=seed, **FROM_SCRATCH_DEFAULTS, **candidate)
    peer, seconds = measure_cpu_time(PEERS[name], hyperparameters)
    for checkpoint in checkpoints:
        while seconds < checkpoint:
            seconds += measure_cpu_time(peer.run_iteration)[1]
        yield peer, seconds


def tune_peer(name, max_seconds):
    """Return the element of `CANDIDATES` that reads the most tags after `max_seconds` of training."""

    def measure_read_fraction(candidate):
        [(peer, seconds)] = train_peer(name, TUNING_SEED, candidate, [max_seconds])
        read_fraction = 1 - evaluate_policy(peer, SCENARIO, TUNING_EPISODES).unread_fractions.mean()
        result = f"{read_fraction:.0%} of the tags"
        print(
            f"| {name}, {candidate} | tuning | {seconds:.0f} | {peer.step_count:,} | {result} |", flush=True
        )
        return read_fraction

    return max(CANDIDATES, key=measure_read_fraction)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--multiples", type=float, nargs="+", default=[5, 10], help="of our time")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    train_ours(0, 1)  # loads the kernels
    print("| Trainer | Seed | CPU seconds | Steps | Success |\n|---|---|---|---|---|")
    our_seconds = statistics.fmean(map(race_ours, arguments.seeds))
    checkpoints = sorted(multiple * our_seconds for multiple in arguments.multiples)
    for name in arguments.peers:
        candidate = tune_peer(name, checkpoints[-1])
        for seed in arguments.seeds:
            for peer, seconds in train_peer(name, seed, candidate, checkpoints):
                if report_result(name, seed, seconds, peer.step_count, peer):
                    break


if __name__ == "__main__":
    main()
