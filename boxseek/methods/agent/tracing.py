"""The functions that `CompiledSearcher`'s graphs are traced from."""

import torch
from torch import Tensor

from boxseek.common.windows import Grid
from boxseek.methods.agent.agent import Agent
from boxseek.methods.agent.builder import AgentBuilder
from boxseek.methods.agent.search import Columns
from boxseek.methods.agent.seeds import seeds_of_batch
from boxseek.runs.model import StoredModel
from boxseek.vision.graphs import Trace
from boxseek.vision.mapper import frozen_neck
from boxseek.vision.maps import MapTensors

CPU = torch.device("cpu")
EXAMPLE = Grid(5, 7)


class Tracer:
    def __init__(self, model: StoredModel) -> None:
        self._config = config = model.card.config
        builder = AgentBuilder(config, len(model.card.classes), model.parts["neck"])
        self._agent = Agent(builder, model.parts, CPU, torch.float32)
        self._neck = frozen_neck(model.parts["neck"], config.neck)
        self._maps = torch.zeros(1, *EXAMPLE, config.neck.channels)
        self._first = torch.zeros(1, dtype=torch.int64)

    def neck(self) -> Trace:
        """Tokens, and any array of their grid's shape -> the map."""
        layers = len(self._config.backbone.layers)
        token = (layers, self._neck.stem.in_features // layers)
        tokens = torch.zeros(1, 1 + EXAMPLE.cells, *token, dtype=torch.int8)
        return Trace(
            lambda tokens, like: self._neck(tokens.float(), Grid(*like.shape)),
            (tokens, torch.zeros(EXAMPLE, dtype=torch.uint8)),
            [(1, -1, *token), (-1, -1)],
        )

    def start(self) -> Trace:
        """The map -> the `start` of `search`."""
        return Trace(self._start, [self._maps], [(1, -1, -1, self._maps.shape[-1])])

    def step(self) -> Trace:
        """The map's cells, its grid and a state -> what the `step` of `search` returns."""

        def step(cells: Tensor, grids: Tensor, *state: Tensor) -> Columns:
            observer = self._agent.observer.on(MapTensors(cells, grids, self._first.int()))
            return self._agent.step(observer, *state)

        cells, grids = self._maps.flatten(0, 2), torch.tensor([EXAMPLE], dtype=torch.int32)
        state = [column[[0] * 11] for column in self._start(self._maps)[1:]]
        shapes = [(-1, cells.shape[1]), (1, 2), *((-1, *column.shape[1:]) for column in state)]
        return Trace(step, (cells, grids, *state), shapes)

    def _start(self, maps: Tensor) -> Columns:
        seeds = seeds_of_batch(self._first, maps, self._neck.heads, self._config.search)
        return self._agent.start(seeds)
