"""The paper's observer: a frozen CNN on the warped box, with crosses over what was found."""

import copy
from collections.abc import Hashable

import torch
import torch.nn.functional as F
from torch import Tensor

from boxseek.compute.threads import map_on_cores
from boxseek.config.schema import AgentSettings
from boxseek.methods.agent.environment import State
from boxseek.methods.agent.moves import one_hot_history
from boxseek.vision.backbones.base import PIXEL_MEAN, Backbone

CONTEXT = 16 / (224 - 2 * 16)  # each side gains 16 pixels of the 224
BAR = 0.18  # of a mark's side, so that its two bars cover a third of it
CPU_CROPS_AT_ONCE = 4
MAX_REMEMBERED = 100_000  # glimpses, of about 2 kB each


def under_crosses(x: Tensor, y: Tensor, marks: Tensor) -> Tensor:
    """x, y: [B, N] places along each axis; marks: [B, M, 4]. Returns [B, N of y, N of x]."""
    middle, half = (marks[..., :2] + marks[..., 2:]) / 2, (marks[..., 2:] - marks[..., :2]) / 2

    def within(places: Tensor, axis: int, shares: tuple[float, float]) -> Tensor:
        apart = (places[:, None] - middle[..., axis, None]).abs()
        return torch.cat([apart < share * half[..., axis, None] for share in shares], 1).float()

    return within(y, 1, (BAR, 1)).mT @ within(x, 0, (1, BAR)) > 0


class CropObserver:
    """Implements `Observer`. The CNN's features travel with the state, so a learner runs none."""

    _pictures: Tensor  # [images, side, side, 3] uint8
    _mean: Tensor
    _seen: dict[Hashable, Tensor]

    def __init__(self, cnn: Backbone, settings: AgentSettings, dtype: torch.dtype) -> None:
        self._cnn, self._settings, self._dtype = cnn, settings, dtype

    def on(self, images: Tensor) -> "CropObserver":
        other = copy.copy(self)
        other._pictures, other._seen = images, {}
        other._mean = torch.tensor(PIXEL_MEAN, device=images.device)[:, None, None]
        return other

    def look(self, state: State) -> State:
        """Boxes are cut at whole pixels, so a search that comes back to one needs no CNN."""
        side = self._pictures.shape[1]
        box, marks = ((part * side).round() / side for part in (state.box, state.marks))
        keys = [
            (image, tuple(edges), frozenset(map(tuple, crosses)))
            for image, edges, crosses in zip(
                state.image.tolist(), box.tolist(), marks.tolist(), strict=True
            )
        ]
        if len(self._seen) > MAX_REMEMBERED:
            self._seen.clear()
        if new := {key: row for row, key in enumerate(keys) if key not in self._seen}:
            rows = torch.tensor(list(new.values()), device=box.device)
            parts = rows.split(len(rows) if rows.is_cuda else CPU_CROPS_AT_ONCE)
            states = map(state._replace(box=box, marks=marks).rows, parts)
            glimpses = map_on_cores(self._glimpses, states)
            self._seen.update(zip(new, torch.cat(list(glimpses)), strict=True))
        return state._replace(glimpse=torch.stack([self._seen[key] for key in keys]))

    def __call__(self, state: State) -> Tensor:
        return torch.cat([state.glimpse, one_hot_history(state.history)], dim=1).to(self._dtype)

    def crops(self, state: State) -> Tensor:
        """[B, 3, crop_size, crop_size] from 0 to 255. Past the border is the mean colour."""
        size = self._settings.crop_size
        stops = (torch.arange(size, device=state.box.device) + 0.5) / size
        stops = stops * (1 + 2 * CONTEXT) - CONTEXT
        x, y = torch.lerp(state.box[:, :2, None], state.box[:, 2:, None], stops).unbind(dim=1)
        grid = torch.stack(torch.broadcast_tensors(2 * x[:, None] - 1, 2 * y[:, :, None] - 1), -1)
        pictures = self._pictures.index_select(0, state.image).permute(0, 3, 1, 2)
        pictures = pictures.contiguous().float().sub_(self._mean)
        crops = F.grid_sample(pictures, grid, align_corners=False).add_(self._mean)
        return crops.mul_(~under_crosses(x, y, state.marks)[:, None])

    @torch.no_grad()
    def _glimpses(self, state: State) -> Tensor:
        features = self._cnn(self.crops(state).permute(0, 2, 3, 1)).summary.flatten(1)
        # Centred and scaled, since rectified features are all positive and slow SGD down.
        return F.layer_norm(features, features.shape[1:]).half()
