"""The role that turns transitions into better Q-networks."""

import copy
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor

from boxseek.compute.devices import cuda_graphed, mixed_precision, pick_device, pick_dtype
from boxseek.compute.randomness import derive_seed, seeded
from boxseek.config.schema import LearnerSettings
from boxseek.learner.restoring import restore_optimiser, restoring
from boxseek.learner.schedules import (
    Round,
    Timer,
    TrainingBudget,
    check_finite,
    exploration,
    rate_factor,
)
from boxseek.methods.agent.actions import TRIGGER
from boxseek.methods.agent.builder import AgentBuilder, Images
from boxseek.methods.agent.episodes import Transitions
from boxseek.methods.agent.losses import auxiliary_loss, td_loss
from boxseek.methods.agent.moves import Moves
from boxseek.methods.agent.network import Outputs
from boxseek.methods.agent.rewards import action_rewards
from boxseek.replay.buffer import ReplayBuffer
from boxseek.replay.messages import Weights
from boxseek.replay.transport import ReplayTransport
from boxseek.runs.checkpoint import AgentState


class QLearner:
    """Call `run` until its progress is 1. `state` between calls is a whole checkpoint."""

    def __init__(
        self,
        builder: AgentBuilder,
        images: Images,
        transport: ReplayTransport,
        state: AgentState | None = None,
        head_start: dict[str, Tensor] | None = None,
    ) -> None:
        config = builder.config
        device = pick_device(config.cluster.device)
        self._config, self._transport = config, transport
        self._dtype = pick_dtype(device, config.cluster.precision)
        self._observe = builder.make_observer(device, self._dtype).on(images.to(device))
        self._moves = Moves(config.agent.alpha, config.agent.least_side, device)
        self._buffer = ReplayBuffer(transport, config.replay, device)
        with seeded(config.seed, "network"):
            self._network = builder.make_network().to(device)
        self._network.load_state_dict(head_start or {}, strict=False)
        self._target = copy.deepcopy(self._network).eval().requires_grad_(False).to(self._dtype)
        self._optimiser = _build_optimiser(self._network, config.learner, device)
        self._updates, self._progress = 0, 0.0
        if state:
            self._restore(state)
        self._generator = torch.Generator(device)
        # A learner with one thread runs its target network on the time that the actors leave.
        is_alone = device.type == "cpu" and torch.get_num_threads() == 1
        self._target_thread = (
            ThreadPoolExecutor(1) if is_alone and (os.cpu_count() or 1) > 1 else None
        )
        self._step = cuda_graphed(self._update, self._generator, builder.can_graph)

    def run(self, budget: TrainingBudget) -> Round:
        """Learn until it is time to publish, or the stream runs dry."""
        settings, losses, timer = self._config.learner, [], Timer(budget, self._progress)
        self._publish()
        while self._progress < 1 and self._buffer.reserve(settings.batch):
            self._generator.manual_seed(derive_seed(self._config.seed, "sample", self._updates))
            rate = settings.learning_rate * rate_factor(self._progress)
            self._optimiser.param_groups[0]["lr"].fill_(rate)
            with seeded(self._config.seed, "dropout", self._updates):
                losses.append(self._step().clone())
            self._updates += 1
            self._progress = timer.progress(self._updates)
            if self._updates % settings.target_every == 0:
                self._target.load_state_dict(self._network.state_dict())
            if self._updates % settings.publish_every == 0 or timer.is_up():
                break
        loss = check_finite(losses, "learner.learning_rate")
        self._publish()
        ring = self._buffer.ring
        return Round(
            self._updates,
            self._progress,
            loss,
            {
                **self._buffer.state().totals(),
                "replay_samples_per_insert": self._buffer.samples / max(ring.inserts, 1),
                "replay_transitions": len(ring),
                "replay_size_bytes": ring.nbytes,
                "replay_dropped_chunks": self._buffer.dropped_chunks,
                "epsilon_ratio": exploration(self._progress, self._config.rollout),
            },
        )

    def state(self) -> AgentState:
        return AgentState(
            updates=self._updates,
            progress=self._progress,
            network=self._network.state_dict(),
            target=self._target.state_dict(),
            optimiser=self._optimiser.state_dict()["state"],
            replay=self._buffer.state(),
        ).on_cpu()

    def _update(self) -> Tensor:
        config = self._config
        batch = Transitions(**self._buffer.ring.sample(config.learner.batch, self._generator))
        state, action = batch.state(), batch.action.long()
        valued = self._target_thread.submit(self._next_q, batch) if self._target_thread else None
        observations = self._observe(state)
        with mixed_precision(self._generator.device, self._dtype):
            outputs = self._network(observations, state.class_id)
        next_q = valued.result() if valued else self._next_q(batch)
        discounts = config.learner.gamma * (action != TRIGGER)
        loss = td_loss(outputs.q, action, batch.reward, discounts, next_q)
        if isinstance(outputs, Outputs):  # the paper's networks give Q-values alone
            outcomes = self._moves.outcomes(batch.box)
            rewards, overlaps = action_rewards(outcomes, batch.target, config.agent.trigger_iou)
            loss = loss + auxiliary_loss(outputs, batch.box, batch.target, rewards, overlaps)
        self._optimiser.zero_grad()
        loss.backward()
        self._optimiser.step()
        return loss.detach()

    def _next_q(self, batch: Transitions) -> Tensor:
        state = batch.next_state(self._moves)
        q: Tensor = self._target(self._observe(state), state.class_id).q
        return q

    def _publish(self) -> None:
        """Compares with what is published, so a Redis that restarted empty is refilled."""
        if self._transport.published_version() != self._updates:
            tensors = {
                name: value.to(self._dtype, copy=True)
                for name, value in self._network.state_dict().items()
            }
            epsilon = exploration(self._progress, self._config.rollout)
            self._transport.publish(Weights(self._updates, epsilon, tensors))

    def _restore(self, state: AgentState) -> None:
        self._updates, self._progress = state.updates, state.progress
        with restoring():
            self._network.load_state_dict(state.network)
            self._target.load_state_dict(state.target)
            restore_optimiser(self._optimiser, state.optimiser)
        self._buffer.restore(state.replay)


def _build_optimiser(
    network: torch.nn.Module, settings: LearnerSettings, device: torch.device
) -> torch.optim.Optimizer:
    rate = torch.tensor(0.0, device=device)  # a tensor, so that a CUDA graph follows the schedule
    common: dict[str, Any] = {"weight_decay": settings.weight_decay, "fused": True}
    if settings.optimiser == "sgd":
        return torch.optim.SGD(network.parameters(), rate, momentum=0.9, **common)
    on_gpu = device.type == "cuda"
    return torch.optim.AdamW(network.parameters(), rate, (0.9, 0.98), capturable=on_gpu, **common)
