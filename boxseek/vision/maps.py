"""Images as the agent meets them."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


@dataclass(frozen=True)
class FeatureMaps:
    """Feature maps and the neck's heads that read them, or else pictures and a CNN's weights.

    The maps are a NumPy array because that is what Ray shares between processes with no copy.
    """

    maps: NDArray[Any]  # [images, side, side, channels]
    head_weights: dict[str, Tensor]
    classes: int

    def __len__(self) -> int:
        return len(self.maps)

    def __getitem__(self, rows: slice) -> Self:
        return replace(self, maps=np.asarray(self.maps[rows]))

    def tensor(self, device: torch.device) -> Tensor:
        with warnings.catch_warnings(action="ignore"):  # shared maps are read-only, and only read
            return torch.from_numpy(self.maps).to(device)
