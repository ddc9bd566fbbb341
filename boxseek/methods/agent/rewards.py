"""What the environment knows and the agent does not: the target, and each action's reward."""

import torch
from torch import Tensor

from boxseek.common.boxes import iou

TRIGGER_REWARD = 3.0


def choose_targets(boxes: Tensor, objects: Tensor) -> Tensor:
    """The index of the object that each box overlaps most.

    boxes: [B, 4]; objects: [B, K, 4], with empty boxes where there is no object.
    """
    return iou(boxes[:, None], objects).argmax(dim=1)


def action_rewards(outcomes: Tensor, targets: Tensor, trigger_iou: float) -> tuple[Tensor, Tensor]:
    """The reward of all nine actions (equations 2 and 3), and the present IoU.

    outcomes: [B, 9, 4] from `Moves.outcomes`, the last being the box itself; targets: [B, 4].
    A move that changes nothing is penalised, so that pushing against a border never pays.
    """
    overlaps = iou(outcomes, targets[:, None])
    present = overlaps[:, -1:]
    moves = torch.where(overlaps[:, :-1] > present + 1e-6, 1.0, -1.0)
    trigger = torch.where(present >= trigger_iou, TRIGGER_REWARD, -TRIGGER_REWARD)
    return torch.cat([moves, trigger], dim=1), present[:, 0]


def guided_actions(rewards: Tensor, generator: torch.Generator) -> Tensor:
    """A random action among those with a positive reward, or among all if there is none."""
    noise = torch.rand(rewards.shape, device=rewards.device, generator=generator)
    return (noise + (rewards > 0)).argmax(dim=1)
