"""Where searches start: squares of a fixed grid, chosen by their evidence."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from boxseek.config.schema import SearchSettings
from boxseek.methods.agent.environment import WHOLE_IMAGE
from boxseek.vision.neck import Heads, cell_centres, seed_side


class Seeds(NamedTuple):
    image: Tensor  # [S], rising
    class_id: Tensor  # [S]
    box: Tensor  # [S, 4]
    evidence: Tensor  # [S] from 0 to 1


def whole_images(pairs: Tensor) -> Seeds:
    """The paper's first box, for each of the [S, 2] pairs of an image and a class."""
    box = torch.tensor(WHOLE_IMAGE, device=pairs.device).repeat(len(pairs), 1)
    return Seeds(pairs[:, 0], pairs[:, 1], box, torch.ones_like(box[:, 0]))


def find_seeds(maps: Tensor, heads: Heads, settings: SearchSettings) -> Seeds:
    """One seed for each peak of each class's evidence, so a crowd gets many and a blank wall one.

    The grid has three squares on every cell's centre, of 1/2, 1/8 and 1/32 of the image. Finding
    the object's place, size and shape from there is left to the agent.
    """
    batch = 64
    parts = [_seeds(maps[i : i + batch], i, heads, settings) for i in range(0, len(maps), batch)]
    return Seeds(*(torch.cat(column) for column in zip(*parts, strict=True)))


def _seeds(maps: Tensor, first_image: int, heads: Heads, settings: SearchSettings) -> Seeds:
    evidence = heads.evidence(maps.float()).sigmoid()  # [B, grid, grid, classes]
    best_nearby = F.max_pool2d(evidence.permute(0, 3, 1, 2), 3, 1, 1).permute(0, 2, 3, 1)
    peaks = (evidence * (evidence >= settings.peak_share * best_nearby)).flatten(1)
    strength, place = peaks.topk(min(settings.most_seeds, peaks.shape[1]))
    chosen = strength >= settings.least_evidence
    chosen[:, 0] = True  # the best guess, however weak, so that every image is looked at
    image, rank = chosen.nonzero(as_tuple=True)

    classes = evidence.shape[-1]
    cell, class_id = place[image, rank] // classes, place[image, rank] % classes
    half_side = seed_side(heads.side(maps.flatten(1, 2)[image, cell].float()).argmax(1, True)) / 2
    centre = cell_centres(maps.shape[1], maps.device)[cell]
    box = torch.cat([centre - half_side, centre + half_side], dim=1).clamp(0, 1)
    return Seeds(first_image + image, class_id, box, strength[image, rank])
