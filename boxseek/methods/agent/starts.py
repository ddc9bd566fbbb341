"""Where training episodes begin."""

from typing import NamedTuple

import torch
from torch import Tensor

from boxseek.common.boxes import area, intersection, iou
from boxseek.config.schema import RolloutSettings
from boxseek.data.objects import Objects
from boxseek.methods.agent.environment import CORNERS, WHOLE_IMAGE
from boxseek.methods.agent.seeds import Seeds

NEAREST = 4  # the objects that an episode can reach, for each of its searches
JITTER_SHIFT, JITTER_SCALE = 0.18, 0.3


class Draw(NamedTuple):
    image: Tensor  # [B]
    class_id: Tensor  # [B]
    box: Tensor  # [B, 4]
    objects: Tensor  # [B, K, 4] of that class, padded with empty boxes


class Starts:
    """Draws from seeds, from jittered objects and from the paper's starts.

    Seeds are what a search begins from later, and they include false ones, where the agent learns
    not to trigger. Jittered objects cover what the seeds miss.
    """

    def __init__(
        self, objects: Objects, seeds: Seeds, classes: int, settings: RolloutSettings
    ) -> None:
        self._device, self._classes = seeds.box.device, classes
        self._reach = NEAREST * settings.searches
        image, class_id, boxes, difficult = (torch.tensor(a, device=self._device) for a in objects)
        self._objects = _Groups(self._key(image, class_id)[~difficult], boxes[~difficult])
        ignored = _Groups(self._key(image, class_id)[difficult], boxes[difficult])
        image, class_id, boxes = image[~difficult], class_id[~difficult], boxes[~difficult]

        seed_weight = seeds.evidence.sqrt() * self._is_labelled(seeds, ignored)
        paper = torch.tensor((WHOLE_IMAGE, *CORNERS), device=self._device)
        paper_share = 1 - settings.seed_share - settings.jitter_share
        object_weight = torch.ones_like(boxes[:, 0]) / len(boxes)
        weights = [
            settings.seed_share * seed_weight / seed_weight.sum().clamp(min=1e-9),
            settings.jitter_share * object_weight,
            max(paper_share, 0) * object_weight.repeat(len(paper)) / len(paper),
        ]
        self._cumulative = torch.cat(weights).double().cumsum(0)
        self._image = torch.cat([seeds.image, image.repeat(1 + len(paper))])
        self._class_id = torch.cat([seeds.class_id, class_id.repeat(1 + len(paper))])
        self._box = torch.cat([seeds.box, boxes, paper.repeat_interleave(len(boxes), dim=0)])
        self._jittered = (len(seeds.box), len(seeds.box) + len(boxes))

    def draw(self, count: int, generator: torch.Generator) -> Draw:
        chance = torch.rand(count, dtype=torch.float64, device=self._device, generator=generator)
        row = torch.searchsorted(self._cumulative, chance * self._cumulative[-1])
        image, class_id, box = self._image[row], self._class_id[row], self._box[row]

        noise = torch.randn(count, 4, device=self._device, generator=generator)
        noise = noise * ((row >= self._jittered[0]) & (row < self._jittered[1]))[:, None]
        sides = box[:, 2:] - box[:, :2]
        centre = ((box[:, :2] + box[:, 2:]) / 2 + JITTER_SHIFT * noise[:, :2] * sides).clamp(0, 1)
        half = sides * (JITTER_SCALE * noise[:, 2:]).exp() / 2
        box = torch.cat([centre - half, centre + half], dim=1).clamp(0, 1)

        objects = self._objects[self._key(image, class_id)]
        nearest = iou(box[:, None], objects).topk(min(self._reach, objects.shape[1])).indices
        return Draw(image, class_id, box, objects.take_along_dim(nearest[..., None], dim=1))

    def _key(self, image: Tensor, class_id: Tensor) -> Tensor:
        return image * self._classes + class_id

    def _is_labelled(self, seeds: Seeds, ignored: "_Groups") -> Tensor:
        """False for seeds on a difficult object or a crowd, which are neither right nor wrong."""
        verdicts = []
        keys = self._key(seeds.image, seeds.class_id)
        for key, box in zip(keys.split(8192), seeds.box[:, None].split(8192), strict=True):
            covered = (intersection(box, ignored[key]) / area(box)).amax(dim=1) > 0.3
            verdicts.append(~covered | (iou(box, self._objects[key]).amax(dim=1) > 0.4))
        return torch.cat(verdicts)


class _Groups:
    """Boxes grouped by key, and looked up as one padded tensor."""

    def __init__(self, keys: Tensor, boxes: Tensor) -> None:
        self._keys, order = keys.sort(stable=True)
        self._boxes = torch.cat([boxes[order], boxes.new_zeros(1, 4)])
        largest = int(keys.unique(return_counts=True)[1].max()) if len(keys) else 1
        self._places = torch.arange(largest, device=keys.device)

    def __getitem__(self, keys: Tensor) -> Tensor:
        """[B] -> [B, the largest group, 4]."""
        rows = torch.searchsorted(self._keys, keys)[:, None] + self._places
        end = torch.searchsorted(self._keys, keys, right=True)[:, None]
        return self._boxes[torch.where(rows < end, rows, -1)]
