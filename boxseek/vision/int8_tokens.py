"""The backbone in int8 on OpenVINO: one static graph, whose padding is masked, for every grid."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxseek.compute.target import Target
from boxseek.config.schema import BackboneSettings
from boxseek.vision.graphs import Graph, Trace, cached, has_runtime
from boxseek.vision.grids import Resizer, to_patches

RANGES = Path(__file__).parent / "backbones" / "ranges"
STRIDE = 14  # of every backbone that has ranges
MASKED = -1e4


def ranges_file(backbone_sha256: str) -> Path:
    return RANGES / f"{backbone_sha256[:16]}.safetensors"


def runs_in_int8(settings: BackboneSettings, backbone_sha256: str, target: Target) -> bool:
    is_wanted = settings.int8 and target.precision == "auto" and target.is_cpu
    return is_wanted and ranges_file(backbone_sha256).exists() and has_runtime()


class Int8Tokeniser:
    def __init__(
        self, checkpoint: Callable[[], bytes], backbone_sha256: str, settings: BackboneSettings
    ) -> None:
        """`checkpoint` is called only if the graph is not in the cache."""
        self.resizer = Resizer(settings, STRIDE)
        self._grids, self._capacity = self.resizer.grids(), (settings.size // STRIDE) ** 2
        backbone = cache(partial(_load, checkpoint, settings))
        key = backbone_sha256, settings.size, settings.layers, self._grids
        self._positions = cached((key, "positions"), lambda: self._every_position(backbone()))
        self._graph = Graph(key, lambda: self._trace(backbone(), backbone_sha256), heavy=True)

    def __call__(self, pixels: NDArray[np.uint8]) -> NDArray[np.int8]:
        """One resized picture -> [1 + cells, layers, channels]."""
        grid = self.resizer.grid_of(pixels)
        mask = np.where(np.arange(self._capacity) < grid.cells, 0, MASKED).astype(np.float32)
        positions = self._positions[self._grids.index(grid)]
        [tokens] = self._graph(
            self._padded(to_patches(pixels[None], STRIDE)), positions, mask[None]
        )
        return tokens[0, : 1 + grid.cells]

    def _padded(self, cells: NDArray[Any]) -> NDArray[Any]:
        return np.pad(cells, ((0, 0), (0, self._capacity - cells.shape[1]), (0, 0)))

    def _every_position(self, backbone: Any) -> NDArray[np.float32]:
        return np.stack([self._padded(backbone.positions(grid).numpy()) for grid in self._grids])

    def _trace(self, backbone: Any, sha256: str) -> Trace:
        import torch
        from safetensors.torch import load_file

        from boxseek.vision.backbones.int8 import quantised
        from boxseek.vision.tokens import to_int8

        transformer = quantised(backbone, load_file(ranges_file(sha256))).transformer
        widths = [(3 * STRIDE**2,), (backbone.channels,), ()]
        patches, positions, mask = (torch.zeros(1, 4, *width) for width in widths)  # 4 is quick
        return Trace(
            lambda *inputs: to_int8(transformer(*inputs)),
            (patches.byte(), positions, mask),
            [(1, self._capacity, *width) for width in widths],
        )


def _load(checkpoint: Callable[[], bytes], settings: BackboneSettings) -> Any:
    import torch

    from boxseek.vision.backbones.loading import load_dinov2

    return load_dinov2(checkpoint(), settings, torch.float32)
