"""What the Q-network is trained to get right."""

import torch
import torch.nn.functional as F
from torch import Tensor

from boxseek.methods.agent.network import Outputs

HIT_IOU = 0.5
OFFSET_IOU = 0.3  # further from an object than this, the offsets are not learnt


def td_loss(
    q: Tensor, actions: Tensor, rewards: Tensor, discounts: Tensor, next_q: Tensor
) -> Tensor:
    """Mean Huber TD loss. q, next_q: [B, 9]; the rest: [B]. Discounts are 0 at a trigger."""
    chosen = q.gather(1, actions[:, None])[:, 0]
    return F.huber_loss(chosen, rewards + discounts * next_q.detach().amax(dim=1))


def auxiliary_loss(
    outputs: Outputs, boxes: Tensor, targets: Tensor, rewards: Tensor, overlaps: Tensor
) -> Tensor:
    """Supervision that the environment has for free, and that ranking the boxes needs.

    boxes, targets: [B, 4]; rewards: [B, 9], of every action; overlaps: [B].
    """
    cross_entropy = F.binary_cross_entropy_with_logits
    near = (overlaps > OFFSET_IOU).float()
    sides = (boxes[:, 2:] - boxes[:, :2]).clamp(min=1e-3).repeat(1, 2)
    misplaced = F.smooth_l1_loss(
        outputs.offsets, (targets - boxes) / sides, reduction="none", beta=0.05
    )
    return (
        2 * cross_entropy(outputs.rewarded, (rewards > 0).float())
        + 2 * cross_entropy(outputs.hit[:, 0], (overlaps > HIT_IOU).float())
        + 4 * cross_entropy(outputs.iou[:, 0], overlaps)
        + 2 * torch.mean(misplaced.sum(dim=1) * near)
    )
