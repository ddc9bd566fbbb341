"""The default agent on a CPU, as graphs that are traced from its torch modules.

Once they are cached, prediction imports no torch, which is most of a command's start-up.
"""

from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from boxseek.methods.agent.search import Attended, search
from boxseek.runs.model import StoredModel
from boxseek.vision.backbones.weights import checkpoint_of
from boxseek.vision.graphs import Graph
from boxseek.vision.int8_tokens import Int8Tokeniser

if TYPE_CHECKING:
    from boxseek.methods.agent.tracing import Tracer


class CompiledSearcher:
    """Implements `Searcher`."""

    def __init__(self, model: StoredModel, backbone: str | Path | None) -> None:
        card = model.card
        self._config, checkpoint = card.config, partial(checkpoint_of, card, backbone)
        self._tokeniser = Int8Tokeniser(checkpoint, card.backbone_sha256, card.config.backbone)
        self.prepare = self._tokeniser.resizer

        @cache
        def tracer() -> "Tracer":
            from boxseek.methods.agent.tracing import Tracer

            return Tracer(model)

        key = model.sha256, card.model_dump_json(include={"classes", "config"})
        self._neck = Graph((key, "neck"), lambda: tracer().neck(), heavy=True)
        self._start = Graph((key, "start"), lambda: tracer().start())
        self._step = Graph((key, "step"), lambda: tracer().step())

    def __call__(self, pixels: Sequence[NDArray[np.uint8]]) -> list[Attended]:
        return [self._search(one) for one in pixels]

    def _search(self, pixels: NDArray[np.uint8]) -> Attended:
        tokens, grid = self._tokeniser(pixels), self.prepare.grid_of(pixels)
        [maps] = self._neck(tokens[None], np.zeros(grid, np.uint8))
        step = partial(self._step, maps.reshape(grid.cells, -1), np.array([grid], np.int32))
        return search(step, self._start(maps), self._config, np, restarts=False)
