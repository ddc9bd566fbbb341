"""What a detector returns for one image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Trajectory:
    """One search, step by step. At step t the agent saw `xyxy[t]` and chose `action[t]`."""

    xyxy: NDArray[np.float32]  # [T, 4] pixels
    action: NDArray[np.int64]  # [T], an index into boxseek.methods.agent.actions.ACTION_NAMES
    q_values: NDArray[np.float32]  # [T, 9]
    # The step whose box, once refined, is the detection. The search may have gone on past it.
    detection_step: int = -1


@dataclass(frozen=True)
class Detections:
    """The objects found in one image, most confident first.

    The arrays have supervision's names and shapes:

        sv.Detections(xyxy=found.xyxy, confidence=found.confidence, class_id=found.class_id)
    """

    xyxy: NDArray[np.float32]  # [N, 4] zero-based, half-open pixels
    confidence: NDArray[np.float32]  # [N] from 0 to 1
    class_id: NDArray[np.int64]  # [N]
    trajectories: Sequence[Trajectory] | None = None  # the search behind each box, if kept

    @classmethod
    def empty(cls) -> Self:
        return cls(np.zeros((0, 4), np.float32), np.zeros(0, np.float32), np.zeros(0, np.int64))

    def __len__(self) -> int:
        return len(self.confidence)

    def __getitem__(self, chosen: slice | NDArray[np.bool_] | NDArray[np.integer]) -> Self:
        """Select by slice, mask or indices: `found[found.confidence > 0.8]`."""
        rows = np.arange(len(self))[chosen]
        kept = None if self.trajectories is None else [self.trajectories[row] for row in rows]
        return type(self)(self.xyxy[rows], self.confidence[rows], self.class_id[rows], kept)
