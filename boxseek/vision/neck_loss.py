"""What the neck is trained to get right, on every cell of the map at once."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from boxseek.common.boxes import area, intersection, iou
from boxseek.common.windows import Grid
from boxseek.data.objects import Objects
from boxseek.vision.neck import Heads, axis_centres, cell_centres, nearest_seed_side

CELLS_PER_OBJECT = 9


class Labels(NamedTuple):
    """The N objects of a batch, in flat arrays so that a crowded image pads no other."""

    image: Tensor  # [N] rows of the batch
    class_id: Tensor  # [N]
    box: Tensor  # [N, 4] fractions of the image
    difficult: Tensor  # [N]

    @classmethod
    def of(cls, images: Sequence[Objects]) -> Self:
        rows = (one._replace(image=np.full_like(one.image, i)) for i, one in enumerate(images))
        return cls(*(torch.from_numpy(np.concatenate(part)) for part in zip(*rows, strict=True)))

    def to(self, device: torch.device) -> Self:
        return type(self)(*(column.to(device) for column in self))


class AuxiliaryHeads(nn.Module):
    """Heads that exist only to shape the map, and are thrown away after training.

    They make its channels say which class covers a cell and how far its object reaches. No box of
    theirs ever starts a search or becomes a detection.
    """

    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.cover = nn.Linear(channels, classes)
        self.extent = nn.Linear(channels, 4)
        nn.init.constant_(self.cover.bias, -4)


def neck_loss(maps: Tensor, heads: Heads, auxiliary: AuxiliaryHeads, labels: Labels) -> Tensor:
    """Summed over the objects and images of the batch. maps: [B, height, width, channels]."""
    grid, cells = Grid(*maps.shape[1:3]), maps.flatten(1, 2).float()
    evidence = heads.evidence(cells)  # [B, cells, classes]
    extents = _extents(auxiliary.extent(cells), cell_centres(grid, maps.device))
    batch, _, classes = evidence.shape
    counted, difficult = ~labels.difficult[:, None], labels.difficult[:, None]

    def by_class(per_object: Tensor) -> Tensor:
        largest = _largest(per_object, labels.image * classes + labels.class_id, batch * classes)
        return largest.view(batch, classes, -1).mT.contiguous()

    with torch.no_grad():
        own_evidence = evidence.mT[labels.image, labels.class_id].sigmoid()
        overlaps = iou(extents[labels.image], labels.box[:, None])
        near = _nearness(labels.box, grid, 4, 0.7) * counted
        wanted = by_class(_assign(near, overlaps, own_evidence, labels.image, batch))
        inside = _coverage(labels.box, grid)
        known = 1 - by_class(inside * difficult) * (wanted < 0.1)
        covered = by_class(inside * counted)

        # Each cell near a centre belongs to the nearest object, and each object weighs the same.
        near = _nearness(labels.box, grid, 5, 0.6) * counted
        closest = _largest(near, labels.image, batch)
        countdown = torch.arange(len(near), 0, -1, device=near.device)[:, None]  # the first wins
        owner = len(near) - _largest(
            countdown * (near == closest[labels.image]), labels.image, batch
        )
        image, cell = (closest > 0.05).nonzero(as_tuple=True)
        owner = owner[image, cell]
        weight, boxes = closest[image, cell] / near.sum(dim=1)[owner], labels.box[owner]
        side = nearest_seed_side(area(boxes))

    cross_entropy = F.binary_cross_entropy_with_logits
    misfit = 3 * _giou_loss(extents[image, cell], boxes)
    misfit = misfit + 0.1 * F.cross_entropy(heads.side(cells[image, cell]), side, reduction="none")
    return (
        0.2 * cross_entropy(evidence, wanted, known, reduction="sum")
        + 2.5 * cross_entropy(auxiliary.cover(cells), covered, known, reduction="sum") / grid.cells
        + (weight * misfit).sum()
    )


def _largest(values: Tensor, group: Tensor, groups: int) -> Tensor:
    """The maximum of the rows in each group, or zero: [N, cells] -> [groups, cells]."""
    index = group[:, None].expand_as(values)
    return values.new_zeros(groups, values.shape[1]).scatter_reduce_(0, index, values, "amax")


def _axes(boxes: Tensor, grid: Grid) -> list[tuple[Tensor, Tensor, int]]:
    """For y and then x: each box's side [N, 1], its middle's distance to the cells, their count."""
    sides, middles = boxes[:, 2:] - boxes[:, :2], (boxes[:, 2:] + boxes[:, :2]) / 2
    return [
        (
            sides[:, axis, None],
            (axis_centres(cells, boxes.device) - middles[:, axis, None]).abs(),
            cells,
        )
        for axis, cells in ((1, grid.height), (0, grid.width))
    ]


def _nearness(boxes: Tensor, grid: Grid, narrowing: float, min_cells: float) -> Tensor:
    """A Gaussian on each box, with a deviation of its side over `narrowing`: [N, cells]."""
    bells = []
    for side, apart, cells in _axes(boxes, grid):
        exponent = -0.5 * (apart / (side / narrowing).clamp(min=min_cells / cells)).square()
        bells.append((exponent - exponent.amax(dim=1, keepdim=True)).clamp(min=-10).exp())
    return (bells[0][:, :, None] * bells[1][:, None]).flatten(1)


def _coverage(boxes: Tensor, grid: Grid) -> Tensor:
    """The share of each cell that each box covers: [N, cells]."""
    y, x = (((side / 2 - apart) * n + 0.5).clamp(0, 1) for side, apart, n in _axes(boxes, grid))
    return (y[:, :, None] * x[:, None]).flatten(1)


def _assign(
    nearness: Tensor, overlaps: Tensor, evidence: Tensor, image: Tensor, batch: int
) -> Tensor:
    """How strongly each cell should stand for each object. The first three are [N, cells].

    An object's centre may lie on something else, so it takes the few cells near it that already
    see it best (task alignment, Feng et al. 2021).
    """
    merit = (overlaps + 0.05) ** 3 * (evidence + 0.01).sqrt() * nearness * (nearness > 0.1)
    merit = merit * (merit >= merit.topk(CELLS_PER_OBJECT).values[:, -1:])
    merit = merit * (merit >= _largest(merit, image, batch)[image])
    best_overlap = (overlaps * (merit > 0)).amax(dim=-1, keepdim=True)
    return merit / merit.amax(dim=-1, keepdim=True).clamp(min=1e-12) * (0.2 + 0.8 * best_overlap)


def _extents(raw: Tensor, centres: Tensor) -> Tensor:
    """[B, cells, 4] of (shift, log of the sides) -> boxes."""
    sides = (raw[..., 2:].clamp(-8, 2.5) - 1.5).exp()
    middles = centres + 0.25 * raw[..., :2] * sides.detach()
    return torch.cat([middles - sides / 2, middles + sides / 2], dim=-1)


def _giou_loss(a: Tensor, b: Tensor) -> Tensor:
    shared = intersection(a, b)
    union = area(a) + area(b) - shared
    hull = (a[:, 2:].maximum(b[:, 2:]) - a[:, :2].minimum(b[:, :2])).prod(dim=1)
    return 2 - shared / union - union / hull
