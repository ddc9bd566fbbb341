"""Where the paper's agent differs from the default one."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from boxseek.config.schema import Config
from boxseek.data.objects import Objects
from boxseek.methods.agent.builder import AgentBuilder, Judge, Parts
from boxseek.methods.agent.environment import WHOLE_IMAGE
from boxseek.methods.agent.network import Judgement
from boxseek.methods.agent.observer import Observer
from boxseek.methods.agent.seeds import Seeds
from boxseek.methods.paper.crops import CropObserver
from boxseek.methods.paper.network import SeparateNetworks, svm_quality
from boxseek.vision.backbones.loading import load_cnn


def whole_images(images: int, classes: Sequence[int], device: torch.device) -> Seeds:
    """The paper's first box, for each of the classes in each image."""
    return _whole(torch.cartesian_prod(torch.arange(images), torch.tensor(classes)).to(device))


def _whole(pairs: Tensor) -> Seeds:
    box = torch.tensor(WHOLE_IMAGE, device=pairs.device).repeat(len(pairs), 1)
    return Seeds(pairs[:, 0], pairs[:, 1], box, torch.ones_like(box[:, 0]))


class PaperBuilder(AgentBuilder):
    """The paper's starts, networks and SVMs, on the neck's maps."""

    restarts = True

    @property
    def can_graph(self) -> bool:
        return not self.config.agent.separate  # those networks split each batch by class

    @property
    def searches_per_image(self) -> int:
        return self.classes

    def make_network(self) -> nn.Module:
        if not self.config.agent.separate:
            return super().make_network()
        return SeparateNetworks(self.observation_width, self.classes, self.config.agent)

    def make_seeder(self, device: torch.device) -> Callable[[Any], Seeds]:
        return lambda images: whole_images(len(images), range(self.classes), device)

    def training_seeds(self, images: Any, objects: Objects, device: torch.device) -> Seeds:
        return _whole(torch.from_numpy(objects.pairs()).to(device))

    def make_judge(self, parts: Parts, device: torch.device, dtype: torch.dtype) -> Judge:
        judge = super().make_judge(parts, device, dtype)
        if "scorer" not in parts:
            return judge
        svms = parts["scorer"]["weights"].to(device)

        def scored(observations: Tensor, class_id: Tensor) -> Judgement:
            quality = svm_quality(svms, observations, class_id)
            return judge(observations, class_id)._replace(quality=quality)

        return scored


class CropBuilder(PaperBuilder):
    """The same, with the paper's observer in place of the neck."""

    step_seconds = 0.01

    def __init__(self, config: Config, classes: int, checkpoint: bytes) -> None:
        super().__init__(config, classes, neck={})
        self._checkpoint = checkpoint
        self._view_width = load_cnn(checkpoint, config.agent.crop_network, torch.float32).channels

    @property
    def can_graph(self) -> bool:
        return False  # the observer looks its crops up on the host

    @property
    def view_width(self) -> int:
        return self._view_width

    def make_observer(self, device: torch.device, dtype: torch.dtype) -> Observer:
        cnn = load_cnn(self._checkpoint, self.config.agent.crop_network, dtype).to(device)
        return CropObserver(cnn, self.config.agent, dtype)
