"""From a class's trained weights to its finished model, with settings for each kind of features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from boxseek.common.boxes import pairwise_iou
from boxseek.config.schema import StructuredSettings
from boxseek.methods.structured.features import LabelledImage, weight_maps
from boxseek.methods.structured.histograms import describe_boxes
from boxseek.methods.structured.model import ClassModel
from boxseek.methods.structured.proposals import Search, propose
from boxseek.methods.structured.reranker import Mix, fit_reranker

PRESENT_SHARE = 0.75  # of the reranker's boxes come from images that hold the class
BOXES_AN_ABSENT_IMAGE = 3  # few boxes from many images teach more than the reverse


@dataclass(frozen=True)
class Recipe:
    search: Search
    mixes: tuple[Mix, ...]  # the reranker's kernels to choose from, all over the same views
    samples: int  # boxes that the reranker is fitted to, at most
    gated_share: float  # of the training images with the class may be too faint to search


WORDS = Recipe(
    Search(),
    mixes=tuple({"image": share, "box": 1 - share} for share in (0.25, 0.5, 0.75)),
    samples=1000,
    gated_share=0.0,
)
DENSE = Recipe(
    Search(boxes=5, levels=(0.0, 0.15, 0.35, 0.55), slices=3, faintest=0.25),
    mixes=({"image": 0.1, "box": 0.2, "surround": 0.2, "layout": 0.4, "size": 0.1},),
    samples=4000,
    gated_share=0.02,
)


def recipe_for(settings: StructuredSettings) -> Recipe:
    return DENSE if settings.features == "map" else WORDS


def finish_class(
    images: Sequence[LabelledImage],
    class_id: int,
    weights: NDArray[np.floating],
    recipe: Recipe,
    seed: int = 0,
) -> ClassModel:
    """Fit the gate and the reranker to the boxes that `weights` finds in the training images."""
    present = [image for image in images if len(image.objects(class_id))]
    if not present:
        raise ValueError(f"no training image holds an object of class {class_id}")
    peaks = np.array([weight_maps(image.features, weights[None]).max() for image in present])
    scale = float(np.median(np.abs(peaks))) or 1.0
    scaled = (weights / scale).astype(np.float32)
    gate = -np.inf
    if recipe.gated_share:
        # Capped, because a few training images can all be clearer than the next one seen.
        gate = min(float(np.quantile(peaks, recipe.gated_share)) / scale, 0.5)

    rng = np.random.default_rng(seed)
    absent = [image for image in images if class_id not in image.class_id]
    quota = round(recipe.samples * PRESENT_SHARE)
    sampler = _BoxSampler(class_id, scaled, recipe, rng)
    sampler.draw(present, -np.inf, quota, each=-(-quota // len(present)))
    sampler.draw(absent, gate, recipe.samples - quota, each=BOXES_AN_ABSENT_IMAGE)
    reranker = fit_reranker(
        {view: np.concatenate(bins) for view, bins in sampler.described.items()},
        np.array(sampler.overlap),
        np.array(sampler.image),
        np.array(sampler.stands_for),
        recipe.mixes,
    )
    return ClassModel(scaled, gate, reranker)


class _BoxSampler:
    """Gathers the reranker's training boxes, searching no more images than it needs."""

    def __init__(
        self, class_id: int, weights: NDArray[np.float32], recipe: Recipe, rng: np.random.Generator
    ) -> None:
        self._class_id, self._weights, self._rng = class_id, weights, rng
        self._search = recipe.search
        self.described: dict[str, list[NDArray[np.float32]]] = {v: [] for v in recipe.mixes[0]}
        self.overlap: list[float] = []
        self.image: list[int] = []
        self.stands_for: list[float] = []

    def draw(self, images: Sequence[LabelledImage], gate: float, quota: int, each: int) -> None:
        """Add about `quota` boxes, at most `each` from an image whose peak passes `gate`."""
        thinning: list[float] = []
        visited = 0
        for position in self._rng.permutation(len(images)):
            if len(thinning) >= quota:
                break
            visited += 1
            image = images[position]
            weight_map = weight_maps(image.features, self._weights[None])[0]
            if weight_map.max() < gate:
                continue
            proposed, _ = propose(weight_map, self._search)
            boxes = self._rng.permutation(proposed)[:each]
            counts = image.features.counts()
            for view, bins in describe_boxes(self.described, counts, weight_map, boxes).items():
                self.described[view].append(np.broadcast_to(bins, (len(boxes), bins.shape[1])))
            truths = image.xyxy[image.class_id == self._class_id]
            self.overlap += (
                pairwise_iou(boxes.astype(np.float32), truths).max(1, initial=0).tolist()
            )
            self.image += [image.index] * len(boxes)
            thinning += [len(proposed) / len(boxes)] * len(boxes)
        self.stands_for += [factor * len(images) / visited for factor in thinning]
