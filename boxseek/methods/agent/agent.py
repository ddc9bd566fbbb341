"""A trained agent, searching in torch."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from boxseek.common.windows import Window
from boxseek.compute.target import Target
from boxseek.methods.agent.builder import AgentBuilder, Parts
from boxseek.methods.agent.environment import BoxEnv, Clock, State
from boxseek.methods.agent.observer import Observer
from boxseek.methods.agent.search import Attended, Columns, search
from boxseek.methods.agent.seeds import Seeds
from boxseek.runs.model import StoredModel
from boxseek.vision.mapper import Mapper

Policy = Callable[[Tensor], Tensor]  # from Q-values to actions


def greedy(q: Tensor) -> Tensor:
    return q.argmax(dim=1)


class Agent:
    def __init__(
        self, builder: AgentBuilder, parts: Parts, device: torch.device, dtype: torch.dtype
    ) -> None:
        self.builder, self.observer = builder, builder.make_observer(device, dtype)
        self._seeder = builder.make_seeder(device)
        self._judge = builder.make_judge(parts, device, dtype)
        self._env = BoxEnv(builder.config.agent, device)

    @torch.inference_mode()
    def attend(
        self, images: Any, policy: Policy = greedy, seeds: Seeds | None = None
    ) -> list[Attended]:
        """What it looked at in each image. `images` is what `Images.to` gives."""
        step = partial(self.step, self.observer.on(images), policy=policy)
        start, builder = self.start(seeds or self._seeder(images)), self.builder
        return search(step, start, builder.config, torch, restarts=builder.restarts).by_image()

    def start(self, seeds: Seeds) -> Columns:
        state = State.begin(seeds.image, seeds.class_id, seeds.box, self.builder.config.agent)
        return seeds.evidence, *state, *Clock.begin(state)

    def step(self, observer: Observer, *columns: Tensor, policy: Policy = greedy) -> Columns:
        state, clock = State(*columns[:-2]), Clock(*columns[-2:])
        judgement = self._judge(observer(observer.look(state)), state.class_id)
        action = policy(judgement.q)
        state, clock = self._env.step(state, clock, action)
        return *state, *clock, action, *(part for part in judgement if part is not None)


class Perception(Protocol):
    """From pictures to what the agent's observer reads."""

    @property
    def prepare(self) -> Callable[[Image.Image, Window], NDArray[np.uint8]]: ...

    def __call__(self, pixels: Sequence[NDArray[np.uint8]]) -> Any: ...


class TorchSearcher:
    """Implements `Searcher`."""

    def __init__(self, perception: Perception, agent: Agent) -> None:
        self.perception, self.agent, self.prepare = perception, agent, perception.prepare

    def __call__(self, pixels: Sequence[NDArray[np.uint8]]) -> list[Attended]:
        return self.agent.attend(self.perception(pixels))


def torch_searcher(
    model: StoredModel, target: Target, backbone: str | Path | None
) -> TorchSearcher:
    builder = AgentBuilder(model.card.config, len(model.card.classes), model.parts["neck"])
    agent = Agent(builder, model.parts, target.device, target.dtype)
    return TorchSearcher(Mapper(model, target, backbone), agent)
