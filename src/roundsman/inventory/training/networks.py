"""The SRRL paper's networks: a recurrent actor-critic, and GAIL's discriminator.

Sequences have the leading dimensions (time, env). `episode_starts` is true on the first step of an episode.
"""

from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.distributions import Normal

from roundsman.core.typing import FloatArray
from roundsman.inventory.policy.observation import get_observation_shapes
from roundsman.inventory.training.config import TrainingConfig
from roundsman.inventory.training.encoders import (
    CartesianEncoder,
    Encoder,
    PolarEncoder,
    initialize_layer,
    scale_sizes,
)

ACTION_SIZE = 2  # linear and angular velocity, as fractions of the robot's limits

# Stored checkpoints depend on these sizes. With the polar encoder, they follow from its channel count.
CARTESIAN_LSTM_SIZE = 128
CARTESIAN_MLP_WIDTHS = (256, 256, 256)
CARTESIAN_BEARING_COUNT = 24


class ActorCriticConfig(NamedTuple):
    """The action distribution of an untrained policy, in fractions of the robot's velocity limits."""

    initial_forward_bias: float = 0.0
    initial_action_std: tuple[float, float] = (0.2, 0.2)  # linear, angular


class ActorCriticOutput(NamedTuple):
    action_means: Tensor  # (time, env, ACTION_SIZE)
    values: Tensor  # (time, env)
    features: Tensor  # (time, env, feature), from the encoder
    bearing_logits: Tensor  # (time, env, bearing): where the expert's path leads, for DAgger's auxiliary loss
    hidden_state: Tensor  # (env, 2 * LSTM size), after the last step


class MaskedLSTM(nn.Module):
    """An LSTM that zeroes its state at episode starts, so that sequences need no padding.

    Without `is_recurrent`, it is one feedforward tanh layer.
    """

    def __init__(self, input_size: int, size: int, is_recurrent: bool) -> None:
        super().__init__()
        self.size = size
        self.from_input = nn.Linear(input_size, 4 * size if is_recurrent else size)
        self.from_hidden = nn.Linear(size, 4 * size, bias=False) if is_recurrent else None

    def create_initial_state(self, env_count: int) -> Tensor:
        return self.from_input.weight.new_zeros(env_count, 2 * self.size)

    def forward(
        self, sequence: Tensor, hidden_state: Tensor, episode_starts: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the outputs, of shape (time, env, size), and the state after the last step.

        A state has shape (env, 2 * size): the hidden vector, then the cell vector.
        """
        input_terms = self.from_input(sequence)
        if self.from_hidden is None:
            return input_terms.tanh(), torch.zeros_like(hidden_state)
        hidden, cell = hidden_state.chunk(2, dim=-1)
        masks = (~episode_starts).float()[..., None]
        outputs = []
        for input_term, mask in zip(input_terms.unbind(), masks.unbind(), strict=True):
            preactivations = input_term + self.from_hidden(hidden * mask)
            gates, candidate = preactivations.split([3 * self.size, self.size], dim=-1)
            input_gate, forget_gate, output_gate = gates.sigmoid().chunk(3, dim=-1)
            cell = forget_gate * cell * mask + input_gate * candidate.tanh()
            hidden = output_gate * cell.tanh()
            outputs.append(hidden)
        return torch.stack(outputs), torch.cat([hidden, cell], dim=-1)


class ActorCritic(nn.Module):
    """A Gaussian policy and a value function that share an encoder and an LSTM."""

    def __init__(
        self,
        hyperparameters: TrainingConfig = TrainingConfig(),
        config: ActorCriticConfig = ActorCriticConfig(),
    ) -> None:
        super().__init__()
        # Checkpoints index the optimizer state by parameter order, so keep the order of these modules.
        self.encoder: Encoder
        mlp_widths: tuple[int, ...]
        if hyperparameters.encoder == "polar":
            self.encoder = PolarEncoder(
                hyperparameters.maps, hyperparameters.channels, hyperparameters.routes
            )
            lstm_size, mlp_widths = 2 * hyperparameters.channels, (self.encoder.feature_size,)
        else:
            width = hyperparameters.width
            self.encoder = CartesianEncoder(
                hyperparameters.maps, hyperparameters.has_cnn_per_map, width, hyperparameters.balance_inputs
            )
            (lstm_size,) = scale_sizes((CARTESIAN_LSTM_SIZE,), width)
            mlp_widths = scale_sizes(CARTESIAN_MLP_WIDTHS, width)
        feature_size = self.encoder.feature_size
        self.lstm = MaskedLSTM(feature_size, lstm_size, hyperparameters.lstm)
        self.actor = _create_mlp(feature_size + lstm_size, mlp_widths, ACTION_SIZE, output_gain=0.01)
        self.critic = _create_mlp(feature_size + lstm_size, mlp_widths, 1, output_gain=0.1)
        if hyperparameters.encoder == "cartesian":
            self.bearing_head = nn.Linear(feature_size, CARTESIAN_BEARING_COUNT)
        self.log_std = nn.Parameter(torch.tensor(config.initial_action_std).log())
        self.hyperparameters = hyperparameters
        self.observation_shapes = get_observation_shapes(hyperparameters.routes)
        self.use_bf16 = False
        self.use_cuda_graphs = False
        with torch.no_grad():
            self.actor[-1].get_parameter("bias")[0] = config.initial_forward_bias

    @property
    def device(self) -> torch.device:
        return self.log_std.device

    def forward(
        self, observations: Tensor, hidden_state: Tensor, episode_starts: Tensor
    ) -> ActorCriticOutput:
        """`observations` are packed by the encoder, and have the shape (time, env, input)."""
        sequence_shape = observations.shape[:2]
        with self.autocast():
            features, logits = self.encoder(observations.flatten(0, 1))
            logits = self.bearing_head(features) if logits is None else logits
            features = features.unflatten(0, sequence_shape)
            lstm_outputs, hidden_state = self.lstm(features, hidden_state, episode_starts)
            latent = torch.cat([features, lstm_outputs.to(features.dtype)], dim=-1)
            actor_latent = self.actor[:-1](latent)
            critic_latent = self.critic[:-1](latent)
        # The output layers run in float32: the rounding of a bf16 mean would distort PPO's probability ratio.
        action_means = self.actor[-1](actor_latent.float())
        values = self.critic[-1](critic_latent.float()).squeeze(-1)
        bearing_logits = logits.float().unflatten(0, sequence_shape)
        return ActorCriticOutput(action_means, values, features.float(), bearing_logits, hidden_state.float())

    def pack_observation(self, observation: Mapping[str, FloatArray]) -> Tensor:
        """Return an environment's batch of observations as one step for `forward`."""
        tensors = (torch.as_tensor(observation[name], device=self.device) for name in self.observation_shapes)
        return self.encoder.pack(*tensors)[None]

    def encode(self, observations: Tensor) -> Tensor:
        """Return the features (time, env, feature) of packed `observations`."""
        with self.autocast():
            features: Tensor = self.encoder(observations.flatten(0, 1))[0]
        return features.float().reshape(*observations.shape[:2], -1)

    def autocast(self) -> torch.autocast:
        """Return a context in which layers run in bf16 if `use_bf16` is set."""
        return torch.autocast(
            self.device.type, torch.bfloat16, enabled=self.use_bf16, cache_enabled=not self.use_cuda_graphs
        )

    def get_distribution(self, action_means: Tensor) -> Normal:
        return Normal(action_means, self.log_std.exp(), validate_args=False)


class Discriminator(nn.Module):
    """Classifies each step of a sequence of encoder features and actions as the expert's or the policy's."""

    def __init__(self, agent: ActorCritic) -> None:
        super().__init__()
        size = agent.lstm.size
        is_recurrent = agent.lstm.from_hidden is not None
        self.lstm = MaskedLSTM(agent.encoder.feature_size + ACTION_SIZE, size, is_recurrent)
        self.head = _create_mlp(size, (size, size), 1, output_gain=0.1)

    def forward(self, features: Tensor, actions: Tensor, episode_starts: Tensor) -> Tensor:
        """Return logits of shape (time, env), which are positive for the expert."""
        # Every sequence starts from the zero state. A carried-over state would reveal the sequence's source.
        hidden_state = self.lstm.create_initial_state(episode_starts.shape[1])
        sequence = torch.cat([features, actions.clamp(-1, 1)], dim=-1)
        lstm_outputs, _ = self.lstm(sequence, hidden_state, episode_starts)
        logits: Tensor = self.head(lstm_outputs)
        return logits.squeeze(-1)


def has_native_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())


def _create_mlp(
    input_size: int, widths: tuple[int, ...], output_size: int, output_gain: float
) -> nn.Sequential:
    """Return a ReLU layer for each of `widths`, followed by a linear output layer."""
    mlp = nn.Sequential()
    for layer_input_size, width in pairwise((input_size, *widths)):
        mlp.extend([initialize_layer(nn.Linear(layer_input_size, width)), nn.ReLU()])
    return mlp.append(initialize_layer(nn.Linear(widths[-1], output_size), output_gain))
