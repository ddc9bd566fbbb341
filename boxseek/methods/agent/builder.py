"""Builds an agent's parts. Roles take a builder, so they need not know which agent it is."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol, Self

import torch
from torch import Tensor, nn

from boxseek.config.schema import Config
from boxseek.data.objects import Objects
from boxseek.methods.agent.actions import ACTIONS
from boxseek.methods.agent.network import Judgement, QNetwork
from boxseek.methods.agent.observer import MapObserver, Observer, lattice_width
from boxseek.methods.agent.seeds import Seeds, find_seeds
from boxseek.vision.maps import Rows
from boxseek.vision.neck import Heads

Parts = dict[str, dict[str, Tensor]]  # a model's weights, by part
Judge = Callable[[Tensor, Tensor], Judgement]  # of observations and their class ids
TYPICAL_SEEDS = 50


class Images(Protocol):
    """What an agent observes of some images, such as their `FeatureMaps`."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: Rows) -> Self: ...

    def to(self, device: torch.device) -> Any:
        """The form that the agent's observer and seeder take."""


class AgentBuilder:
    """The default agent: it reads the neck's maps, and searches once from each seed."""

    restarts = False  # whether a search that ends is followed by another, from a corner
    step_seconds = 30e-6  # roughly, on one core

    def __init__(self, config: Config, classes: int, neck: dict[str, Tensor]) -> None:
        """`neck` has the trained neck's weights, of which the heads' are kept."""
        self.config, self.classes = config, classes
        self._head_weights = {
            name.removeprefix("heads."): value
            for name, value in neck.items()
            if name.startswith("heads.")
        }

    @property
    def can_graph(self) -> bool:
        """Whether its shapes are fixed, as a CUDA graph needs."""
        return True

    @property
    def view_width(self) -> int:
        """An observation is the view of the box, this wide, followed by the history."""
        return lattice_width(self.config.agent, self.config.neck.channels)

    @property
    def observation_width(self) -> int:
        return self.view_width + self.config.agent.history * ACTIONS

    @property
    def searches_per_image(self) -> int:
        return TYPICAL_SEEDS

    def images_within(self, seconds: float) -> int:
        """Roughly how many images one core searches in that time, and at least one."""
        steps = self.searches_per_image * self.config.search.steps
        return max(1, int(seconds / (steps * self.step_seconds)))

    def make_network(self) -> nn.Module:
        return QNetwork(self.observation_width, self.classes, self.config.agent)

    def make_observer(self, device: torch.device, dtype: torch.dtype) -> Observer:
        return MapObserver(self._heads(device).evidence, self.config.agent, dtype)

    def make_seeder(self, device: torch.device) -> Callable[[Any], Seeds]:
        return partial(find_seeds, heads=self._heads(device), settings=self.config.search)

    def training_seeds(self, images: Any, objects: Objects, device: torch.device) -> Seeds:
        return self.make_seeder(device)(images)

    def make_judge(self, parts: Parts, device: torch.device, dtype: torch.dtype) -> Judge:
        network = self.make_network().eval().requires_grad_(False).to(device, dtype)
        network.load_state_dict(parts["agent"])
        return lambda observations, class_id: network(observations, class_id).judgement()

    def _heads(self, device: torch.device) -> Heads:
        heads = Heads(self.config.neck.channels, self.classes)
        heads.load_state_dict(self._head_weights)
        return heads.requires_grad_(False).to(device)
