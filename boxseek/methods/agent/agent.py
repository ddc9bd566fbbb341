"""Builds an agent's parts from the settings, and lets a trained one search."""

from functools import partial

import torch
from torch import Tensor, nn

from boxseek.config.schema import Config
from boxseek.methods.agent.actions import ACTIONS
from boxseek.methods.agent.environment import State
from boxseek.methods.agent.network import Outputs, QNetwork, SeparateNetworks
from boxseek.methods.agent.observer import MapObserver, Observer, lattice_width
from boxseek.methods.agent.search import Attended, Policy, greedy, search
from boxseek.methods.agent.seeds import Seeds, find_seeds, whole_images
from boxseek.methods.paper.crops import CropObserver, glimpse_width
from boxseek.vision.maps import FeatureMaps
from boxseek.vision.neck import Heads

SVM_SHARPNESS = 6  # turns a margin into a logit; any positive value ranks alike


def view_width(config: Config) -> int:
    """An observation is the view of the box, this wide, followed by the history."""
    if config.agent.observer == "crop":
        return glimpse_width(config.agent.crop_network)
    return lattice_width(config.agent, config.neck.channels)


def build_network(config: Config, classes: int) -> QNetwork | SeparateNetworks:
    kind = SeparateNetworks if config.agent.separate else QNetwork
    return kind(view_width(config) + config.agent.history * ACTIONS, classes, config.agent)


def build_heads(config: Config, scenes: FeatureMaps, device: torch.device) -> Heads:
    heads = Heads(config.neck.channels, scenes.classes)
    heads.load_state_dict(scenes.head_weights)
    return heads.requires_grad_(False).to(device)


def build_observer(
    config: Config, scenes: FeatureMaps, device: torch.device, dtype: torch.dtype
) -> Observer:
    if config.agent.observer == "crop":
        return CropObserver(scenes.tensor(device), scenes.head_weights, config.agent, dtype)
    evidence = build_heads(config, scenes, device).evidence
    return MapObserver(scenes.tensor(device), evidence, config.agent, dtype)


class Agent:
    """Searches with fixed weights."""

    def __init__(
        self,
        config: Config,
        like: FeatureMaps,
        parts: dict[str, dict[str, Tensor]],
        device: torch.device,
        dtype: torch.dtype,
    ) -> None:
        """`like` says how scenes are read. `parts` has the `agent`, and may have its `scorer`."""
        self._config, self._classes = config, like.classes
        self.observer = build_observer(config, like[:0], device, dtype)
        self._heads = build_heads(config, like, device) if config.agent.starts == "seeds" else None
        self._network: nn.Module = build_network(config, like.classes).eval().to(device, dtype)
        self._network.load_state_dict(parts["agent"])
        self._svm = parts["scorer"]["weights"].to(device) if "scorer" in parts else None

    @torch.inference_mode()
    def attend(
        self, scenes: Tensor, policy: Policy = greedy, only_class: int | None = None
    ) -> list[Attended]:
        """scenes: [B, side, side, channels]. Returns what it looked at in each image."""
        judge = partial(self._judge, self.observer.on(scenes))
        attended = search(judge, self._seeds(scenes, only_class), self._config, policy)
        return attended.by_image(len(scenes))

    def _seeds(self, scenes: Tensor, only_class: int | None) -> Seeds:
        if self._heads:
            return find_seeds(scenes, self._heads, self._config.search)
        classes = range(self._classes) if only_class is None else [only_class]
        pairs = torch.cartesian_prod(torch.arange(len(scenes)), torch.tensor(classes))
        return whole_images(pairs.to(scenes.device))

    def _judge(self, observer: Observer, state: State) -> Outputs:
        observations = observer(observer.look(state))
        outputs: Outputs = self._network(observations, state.class_id)
        if self._svm is None:
            return outputs
        weights, bias = self._svm[state.class_id, :-1], self._svm[state.class_id, -1:]
        margin = (observations[:, : weights.shape[1]] * weights).sum(dim=1, keepdim=True) + bias
        return outputs._replace(hit=SVM_SHARPNESS * margin)
