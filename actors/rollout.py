"""The role that plays episodes and pushes their transitions."""

import time
from collections import Counter
from dataclasses import dataclass

import torch
from torch import Tensor

from boxseek.common.boxes import iou
from boxseek.compute.devices import cuda_graphed, pick_device, pick_dtype
from boxseek.compute.randomness import derive_seed
from boxseek.data.objects import Objects
from boxseek.methods.agent.actions import TRIGGER
from boxseek.methods.agent.builder import AgentBuilder, Images
from boxseek.methods.agent.environment import BoxEnv, State
from boxseek.methods.agent.episodes import Transitions, play
from boxseek.methods.agent.starts import Starts
from boxseek.replay.messages import Chunk, ChunkId
from boxseek.replay.transport import ReplayTransport

ROUND_SECONDS = 1.0


@dataclass(frozen=True)
class RolloutRound:
    version: int | None  # of the weights that it holds
    next_sequence: int
    totals: dict[str, float]  # steps, episodes, reward, triggers and trigger_iou, summed


class RolloutActor:
    """A chunk depends only on the weights and its own name, so there is no state to lose."""

    def __init__(
        self,
        builder: AgentBuilder,
        images: Images,
        objects: Objects,
        transport: ReplayTransport,
        first: ChunkId,
    ) -> None:
        config = builder.config
        device = pick_device(config.cluster.device)
        dtype = pick_dtype(device, config.cluster.precision)
        self._config, self._transport, self._next = config, transport, first
        on_device = images.to(device)
        self._observe = builder.make_observer(device, dtype).on(on_device)
        self._env = BoxEnv(config.agent, device)
        seeds = builder.training_seeds(on_device, objects, device)
        self._starts = Starts(objects, seeds, builder.classes, config.rollout)
        self._network = builder.make_network().eval().requires_grad_(False)
        self._network.to(device, dtype)
        self._version: int | None = None
        self._epsilon = torch.ones((), device=device)
        self._generator = torch.Generator(device)
        self._play = cuda_graphed(self._play_chunk, self._generator, builder.can_graph)

    def run(self) -> RolloutRound:
        """Send chunks for about a second, or until the stream is full."""
        totals, started = Counter[str](), time.monotonic()
        while time.monotonic() - started < ROUND_SECONDS and self._transport.wait_for_room():
            if not self.refresh():
                time.sleep(0.05)
                continue
            transitions = self.collect(self._next.sequence)
            name, self._next = self._next, self._next._replace(sequence=self._next.sequence + 1)
            self._transport.send(Chunk(name, transitions._asdict()))
            totals.update(_totals(transitions))
        return RolloutRound(self._version, self._next.sequence, dict(totals))

    def refresh(self) -> bool:
        """Take the newest weights. False until there are any."""
        if weights := self._transport.newer_weights(self._version):
            self._network.load_state_dict(weights.tensors)
            self._epsilon.fill_(weights.epsilon)
            self._version = weights.version
        return self._version is not None

    def collect(self, sequence: int) -> Transitions:
        producer = self._next.producer
        self._generator.manual_seed(derive_seed(self._config.seed, "play", producer, sequence))
        return self._play()

    def _play_chunk(self) -> Transitions:
        world = (self._starts, self._env, self._epsilon, self._config, self._generator)
        return play(self._observe.look, self._q_values, *world)

    def _q_values(self, state: State) -> Tensor:
        q: Tensor = self._network(self._observe(state), state.class_id).q
        return q


def _totals(transitions: Transitions) -> dict[str, float]:
    triggered = transitions.action == TRIGGER
    sums = {
        "episodes": transitions.first.sum(),
        "reward": transitions.reward.sum(),
        "triggers": triggered.sum(),
        "trigger_iou": (iou(transitions.box, transitions.target) * triggered).sum(),
    }
    return {"steps": len(triggered)} | {name: float(value) for name, value in sums.items()}
