"""What the agent sees of a box."""

import copy
from typing import Any, Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

from boxseek.common.boxes import iou
from boxseek.config.schema import AgentSettings
from boxseek.methods.agent.environment import State
from boxseek.methods.agent.moves import one_hot_history
from boxseek.vision.maps import MapTensors

MARGIN = 0.2  # how far outside the box the outermost points lie, as a share of its side
GEOMETRY = 6


class Observer(Protocol):
    """Call `on` first. Then `observer(observer.look(state))` is the network's input."""

    def on(self, images: Any) -> "Observer":
        """A copy that observes these images."""

    def look(self, state: State) -> State:
        """Add the glimpse: features that are too costly for the learner to compute again."""

    def __call__(self, state: State) -> Tensor:
        """The view of each box, followed by its history."""


def lattice_width(settings: AgentSettings, channels: int) -> int:
    marks = settings.lattice**2 + 1 if settings.marks else 0
    return settings.lattice**2 * (channels + 1) + GEOMETRY + marks


class MapObserver:
    """Reads a lattice of points in and around the box from a feature map, in place of a crop.

    Each point gives the map's channels and the evidence for the class that is sought.
    """

    _maps: MapTensors

    def __init__(
        self, evidence: torch.nn.Linear, settings: AgentSettings, dtype: torch.dtype
    ) -> None:
        self._dtype = dtype
        self._class_weight, self._class_bias = evidence.weight.to(dtype), evidence.bias.to(dtype)
        inside = (torch.arange(settings.lattice - 2) + 0.5) / (settings.lattice - 2)
        stops = [-MARGIN, *inside.tolist(), 1 + MARGIN]
        self._stops = torch.tensor(stops, device=evidence.weight.device)

    def on(self, images: MapTensors) -> "MapObserver":
        other = copy.copy(self)
        other._maps = images
        return other

    def look(self, state: State) -> State:
        return state

    def __call__(self, state: State) -> Tensor:
        # By way of fp32, because a CPU turns fp16 straight into bf16 five times as slowly.
        points = self._sample(state.image, state.box).float().to(self._dtype)
        logits = (points * self._class_weight[state.class_id, None]).sum(dim=2)
        evidence = (logits + self._class_bias[state.class_id, None]) / 3 + 1.5
        sides = state.box[:, 2:] - state.box[:, :2]
        geometry = torch.cat([4 * state.box - 2, 3 * sides.clamp(min=1e-3).log() + 4], dim=1)
        marks = self._marks(state) if state.marks.shape[1] else []
        rest = (part.to(self._dtype) for part in (geometry, *marks, one_hot_history(state.history)))
        return torch.cat([points.flatten(1), evidence, *rest], dim=1)

    def _marks(self, state: State) -> list[Tensor]:
        """Which points lie in a marked box, and the box's IoU with one, weighted to be noticed."""
        place = torch.lerp(state.box[:, None, :2, None], state.box[:, None, 2:, None], self._stops)
        inside = (place > state.marks[..., :2, None]) & (place < state.marks[..., 2:, None])
        covered = (inside[:, :, 1, :, None] & inside[:, :, 0, None]).any(dim=1).flatten(1)
        return [2 * covered, 8 * iou(state.box[:, None], state.marks).amax(dim=1, keepdim=True)]

    def _sample(self, image: Tensor, box: Tensor) -> Tensor:
        """Bilinear samples, zero outside the image: [B, lattice², channels]."""
        cells, count = self._maps.cells, box.shape[0]
        grid = self._maps.grids[image].T.flip(0)[:, None]  # [width or height, 1, B]
        # The batch is the last axis until the end, because short inner loops are slow on a CPU.
        low, high = box.T.contiguous().view(2, 2, 1, count)
        place = torch.lerp(low, high, self._stops[:, None])  # [x or y, lattice, B]
        position = (place * grid - 0.5).clamp_(min=0).minimum(grid - 1.001)
        cell = position.int()
        share = position - cell
        shares = torch.stack([1 - share, share], dim=2) * ((place >= 0) & (place <= 1))[:, :, None]
        x, y = torch.stack([cell, cell + 1], dim=2)  # each [lattice, 2 neighbours, B]
        rows = (self._maps.starts[image] + y * grid[0])[:, None, :, None] + x[None, :, None]
        weights = (shares[1, :, None, :, None] * shares[0, None, :, None]).to(cells.dtype)
        rows, weights = (part.view(-1, count).T.reshape(-1, 4) for part in (rows, weights))
        if torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
            # OpenVINO's embedding bags take fixed shapes only.
            points = (weights[:, None] @ cells[rows])[:, 0]
        else:
            points = F.embedding_bag(rows, cells, per_sample_weights=weights, mode="sum")
        return points.view(count, -1, points.shape[1])
