"""What each action does to a box, and the history of actions (sections 3.1 and 3.2)."""

import torch
from torch import Tensor

from boxseek.methods.agent.actions import ACTIONS, NO_ACTION

# What each action adds to (x1, y1, x2, y2), in units of alpha times the box's side.
_EDGE_STEPS = (
    (1, 0, 1, 0),
    (-1, 0, -1, 0),
    (0, -1, 0, -1),
    (0, 1, 0, 1),
    (-0.5, -0.5, 0.5, 0.5),
    (0.5, 0.5, -0.5, -0.5),
    (0, 0.5, 0, -0.5),
    (0.5, 0, -0.5, 0),
    (0, 0, 0, 0),
)


class Moves:
    """Applies actions to boxes. Shifts stop at the border, and no side shrinks past a least."""

    def __init__(self, alpha: float, least_side: float, device: torch.device) -> None:
        self._steps = alpha * torch.tensor(_EDGE_STEPS, device=device)
        self._least_side = least_side

    def apply(self, boxes: Tensor, actions: Tensor) -> Tensor:
        """boxes: [B, 4]; actions: [B]. Returns [B, 4]."""
        return self._move(boxes, self._steps[actions])

    def outcomes(self, boxes: Tensor) -> Tensor:
        """Where every action leads: [B, 4] -> [B, 9, 4]."""
        return self._move(boxes[:, None], self._steps)

    def _move(self, boxes: Tensor, steps: Tensor) -> Tensor:
        low, high = boxes[..., :2], boxes[..., 2:]
        sides = high - low
        shift = sides * (steps[..., :2] + steps[..., 2:]) / 2
        shift = shift.clamp(min=-low, max=1 - high)
        growth = sides * (steps[..., 2:] - steps[..., :2]) / 2
        growth = growth.maximum(((self._least_side - sides) / 2).clamp(max=0))
        return torch.cat([low + shift - growth, high + shift + growth], dim=-1).clamp_(0, 1)


def empty_history(count: int, length: int, device: torch.device) -> Tensor:
    return torch.full((count, length), NO_ACTION, dtype=torch.uint8, device=device)


def remember(history: Tensor, actions: Tensor) -> Tensor:
    """Put each action first in its history, and forget the oldest. [B, H], [B] -> [B, H]."""
    return torch.cat([actions[:, None].to(history.dtype), history], dim=1)[:, :-1]


def one_hot_history(history: Tensor) -> Tensor:
    """[B, H] -> [B, 9 H] booleans: the paper's 90 values when H is 10."""
    return (history[..., None] == torch.arange(ACTIONS, device=history.device)).flatten(1)
