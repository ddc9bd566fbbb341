"""What the neck is trained to get right, on every cell of the map at once."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from boxseek.common.boxes import area, intersection, iou
from boxseek.vision.neck import Heads, cell_centres, nearest_seed_side

CELLS_AN_OBJECT = 9


class Labels(NamedTuple):
    """The objects of B images, padded to K each."""

    box: Tensor  # [B, K, 4] fractions of the image
    class_id: Tensor  # [B, K]
    counted: Tensor  # [B, K] 1 for an object to learn from; 0 for padding
    ignored: Tensor  # [B, K] 1 for a difficult one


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


def neck_loss(maps: Tensor, heads: Heads, probes: AuxiliaryHeads, labels: Labels) -> Tensor:
    """Summed over the objects and images of the batch. maps: [B, grid, grid, channels]."""
    grid, cells = maps.shape[1], maps.flatten(1, 2).float()
    centres = cell_centres(grid, maps.device)
    sides = (labels.box[..., 2:] - labels.box[..., :2])[:, :, None]  # [B, K, 1, 2]
    middles = (labels.box[..., 2:] + labels.box[..., :2])[:, :, None] / 2
    # Per axis first, since [B, K, grid] is much less than [B, K, cells].
    apart = (centres[:grid, :1] - middles).abs()  # [B, K, grid, 2]

    def by_cell(per_axis: Tensor) -> Tensor:
        return (per_axis[..., :, None, 1] * per_axis[..., None, :, 0]).flatten(2)

    def nearness(spread: Tensor) -> Tensor:
        exponent = -0.5 * (apart / spread).square()
        bell = (exponent - exponent.amax(dim=2, keepdim=True)).clamp(min=-10).exp()
        return by_cell(bell) * labels.counted[..., None]

    evidence, extents = heads.evidence(cells), _extents(probes.extent(cells), centres)
    index = labels.class_id[..., None].expand(-1, -1, grid**2)

    def by_class(per_object: Tensor) -> Tensor:
        return torch.zeros_like(evidence.mT).scatter_reduce(1, index, per_object, "amax").mT

    with torch.no_grad():
        own_evidence = evidence.mT.gather(1, index).sigmoid()
        overlaps = iou(extents[:, None], labels.box[:, :, None])
        wanted = by_class(
            _assign(nearness((sides / 4).clamp(min=0.7 / grid)), overlaps, own_evidence)
        )
        inside = by_cell(((sides / 2 - apart) * grid + 0.5).clamp(0, 1))
        known = 1 - by_class(inside * labels.ignored[..., None]) * (wanted < 0.1)
        covered = by_class(inside * labels.counted[..., None])

        # Each cell near a centre belongs to one object, and each object weighs the same.
        near = nearness((sides / 5).clamp(min=0.6 / grid))
        closest, owner = near.max(dim=1)
        image, cell = (closest > 0.05).nonzero(as_tuple=True)
        owner = owner[image, cell]
        weight = closest[image, cell] / near.sum(dim=2)[image, owner]
        boxes = labels.box[image, owner]
        side = nearest_seed_side(area(boxes))

    cross_entropy = F.binary_cross_entropy_with_logits
    misfit = 3 * _giou_loss(extents[image, cell], boxes)
    misfit = misfit + 0.1 * F.cross_entropy(heads.side(cells[image, cell]), side, reduction="none")
    return (
        0.2 * cross_entropy(evidence, wanted, known, reduction="sum")
        + 2.5 * cross_entropy(probes.cover(cells), covered, known, reduction="sum") / grid**2
        + (weight * misfit).sum()
    )


def _assign(nearness: Tensor, overlaps: Tensor, evidence: Tensor) -> Tensor:
    """How strongly each cell should stand for each object. All are [B, K, cells].

    An object's centre may lie on something else, so it takes the few cells near it that already
    see it best (task alignment, Feng et al. 2021).
    """
    merit = (overlaps + 0.05) ** 3 * (evidence + 0.01).sqrt() * nearness * (nearness > 0.1)
    merit = merit * (merit >= merit.topk(CELLS_AN_OBJECT).values[..., -1:])
    merit = merit * (merit >= merit.amax(dim=1, keepdim=True))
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
