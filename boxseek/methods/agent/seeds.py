"""Where searches start: squares of a fixed grid, chosen by their evidence."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from boxseek.common.windows import Grid
from boxseek.config.schema import SearchSettings
from boxseek.vision.maps import MapTensors
from boxseek.vision.neck import Heads, cell_centres, seed_side


class Seeds(NamedTuple):
    image: Tensor  # [S], rising
    class_id: Tensor  # [S]
    box: Tensor  # [S, 4]
    evidence: Tensor  # [S] from 0 to 1


def find_seeds(maps: MapTensors, heads: Heads, settings: SearchSettings) -> Seeds:
    """One seed for each peak of each class's evidence, so a crowd gets many and a blank wall one.

    The grid has three squares on every cell's centre, of 1/2, 1/8 and 1/32 of the image. Finding
    the object's place, size and shape from there is left to the agent.
    """
    parts = [seeds_of_batch(*batch, heads, settings) for batch in maps.batches(64)]
    seeds = Seeds(*(torch.cat(column) for column in zip(*parts, strict=True)))
    order = seeds.image.argsort(stable=True)
    return Seeds(*(column[order] for column in seeds))


def seeds_of_batch(images: Tensor, maps: Tensor, heads: Heads, settings: SearchSettings) -> Seeds:
    """images: [B] indices; maps: [B, height, width, channels]."""
    evidence = heads.evidence(maps.float()).sigmoid()  # [B, height, width, classes]
    best_nearby = F.max_pool2d(evidence.permute(0, 3, 1, 2), 3, 1, 1).permute(0, 2, 3, 1)
    peaks = (evidence * (evidence >= settings.peak_share * best_nearby)).flatten(1)
    strength, place = F.pad(peaks, (0, settings.most_seeds), value=-1).topk(settings.most_seeds)
    is_best = torch.arange(settings.most_seeds, device=maps.device) == 0
    chosen = (strength >= settings.least_evidence) | is_best  # so that every image is looked at
    image, rank = chosen.nonzero(as_tuple=True)

    classes = evidence.shape[-1]
    cell, class_id = place[image, rank] // classes, place[image, rank] % classes
    half_side = seed_side(heads.side(maps.flatten(1, 2)[image, cell].float()).argmax(1, True)) / 2
    centre = cell_centres(Grid(*maps.shape[1:3]), maps.device)[cell]
    box = torch.cat([centre - half_side, centre + half_side], dim=1).clamp(0, 1)
    return Seeds(images[image], class_id, box, strength[image, rank])
