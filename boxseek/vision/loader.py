"""The neck's training batches, as a function of the seed and the update's number alone."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Sampler

from boxseek.compute.batching import batches_by_shape
from boxseek.compute.randomness import derive_seed
from boxseek.config.schema import Config
from boxseek.data.objects import Objects
from boxseek.vision.augment import augment
from boxseek.vision.neck_loss import Labels
from boxseek.vision.store import FeatureStore
from boxseek.vision.tokens import Tokens

GROUPING_WINDOW = 256  # draws


class TrainingSampler(Sampler[int]):
    """Endless epochs, each shuffled once. `start` skips that many draws, for a resumed run.

    Nearby draws are sorted by `groups`, so that most batches hold pictures of one shape.
    """

    def __init__(self, groups: Sequence[int], seed: int, start: int = 0) -> None:
        self._groups, self._seed, self._start = np.array(groups), seed, start

    def __iter__(self) -> Iterator[int]:
        size = len(self._groups)
        first, skipped = divmod(self._start, size)
        for epoch in itertools.count(first):
            order = np.random.default_rng(derive_seed(self._seed, "order", epoch)).permutation(size)
            order = order[np.lexsort((self._groups[order], np.arange(size) // GROUPING_WINDOW))]
            yield from order[skipped:].tolist()
            skipped = 0


class Draw(NamedTuple):
    """Images of one grid, that go through the neck together."""

    number: int  # of the first, among all that the run has drawn
    images: list[int]


class Batch(NamedTuple):
    tokens: Tokens
    channel_mask: Tensor  # [B, 1, token width]: dropout
    labels: Labels


class NeckLoader:
    """`next_update` says which images an update takes. `load` each draw, on any thread."""

    def __init__(
        self,
        config: Config,
        store: FeatureStore,
        keys: Sequence[str],
        objects: Objects,
        updates: int = 0,
    ) -> None:
        self._settings, self._seed, self._store = config.neck, config.seed, store
        self._keys, self._objects = keys, objects
        self._drawn = updates * config.neck.batch
        heights = [store.grids[key].height for key in keys]
        self._order = iter(TrainingSampler(heights, config.seed, self._drawn))

    def next_update(self, images_at_once: int) -> list[Draw]:
        images = list(itertools.islice(self._order, self._settings.batch))
        first, self._drawn = self._drawn, self._drawn + len(images)
        grids = (self._store.grids[self._keys[image]] for image in images)
        parts = batches_by_shape(grids, images_at_once)
        return [Draw(first + rows[0], [images[row] for row in rows]) for rows in parts]

    def load(self, draw: Draw) -> Batch:
        settings, store = self._settings, self._store
        random = np.random.default_rng(derive_seed(self._seed, "augment", draw.number))
        grid = store.grids[self._keys[draw.images[0]]]
        examples = ((store.read(self._keys[i]), self._objects.in_image(i)) for i in draw.images)
        tokens, objects = zip(
            *(augment(*one, grid, settings.zoom, random) for one in examples), strict=True
        )
        kept = random.random((len(tokens), 1, store.width)) >= settings.dropout
        return Batch(
            Tokens(torch.from_numpy(np.stack(tokens)), grid),
            torch.tensor(kept / (1 - settings.dropout)),
            Labels.of(objects),
        )
