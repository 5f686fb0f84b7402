"""The gradient step that PPO and DAgger share. They differ only in the actor's loss."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn

from roundsman.inventory.training.cuda_graph import GraphedFunction
from roundsman.inventory.training.distributed import average_gradients
from roundsman.inventory.training.networks import ActorCritic, ActorCriticOutput
from roundsman.inventory.training.rollout import Minibatch


class ActorCriticOptimizer:
    """Minimizes `compute_actor_loss` plus `value_weight` times the value loss."""

    def __init__(
        self,
        agent: ActorCritic,
        optimizer: torch.optim.Optimizer,
        compute_actor_loss: Callable[[Minibatch, ActorCriticOutput], Tensor],
        value_weight: float,
        max_grad_norm: float,
    ) -> None:
        self._agent = agent
        self._optimizer = optimizer
        self._compute_actor_loss = compute_actor_loss
        self._value_weight = value_weight
        self._max_grad_norm = max_grad_norm
        self._graphed_step = GraphedFunction(self._step, agent.use_cuda_graphs)

    def optimize(self, minibatches: Iterable[Minibatch]) -> tuple[float, float]:
        """Take one step for each minibatch. Return the mean actor loss and the mean value loss."""
        losses = [self._graphed_step(*minibatch)[0] for minibatch in minibatches]
        mean_actor_loss, mean_value_loss = torch.stack(losses).mean(dim=0).tolist()
        return mean_actor_loss, mean_value_loss

    def _step(self, *tensors: Tensor) -> tuple[Tensor]:
        minibatch = Minibatch(*tensors)
        output = self._agent(minibatch.observations, minibatch.hidden_states[0], minibatch.episode_starts)
        actor_loss = self._compute_actor_loss(minibatch, output)
        value_loss = (output.values - minibatch.returns).square().mean()
        self._optimizer.zero_grad()
        (actor_loss + self._value_weight * value_loss).backward()
        average_gradients(self._agent)
        nn.utils.clip_grad_norm_(self._agent.parameters(), self._max_grad_norm, foreach=True)
        self._optimizer.step()
        return (torch.stack([actor_loss, value_loss]).detach(),)
