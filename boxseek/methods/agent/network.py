"""The Q-network: a head for each class, over a shared trunk."""

from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor, nn

from boxseek.config.schema import AgentSettings
from boxseek.methods.agent.actions import ACTIONS

_WIDTHS = (ACTIONS, ACTIONS, 1, 1, 4)


class Judgement(NamedTuple):
    """What a search needs to know of B boxes."""

    q: Tensor  # [B, 9]
    quality: Tensor  # [B] from 0 to 1, by which boxes are ranked
    offsets: Tensor | None  # [B, 4], if the network predicts them


class Outputs(NamedTuple):
    """The values that choose actions, and what the network says about the box beside them."""

    q: Tensor  # [B, 9]
    rewarded: Tensor  # [B, 9] logits: would this action's reward be positive?
    hit: Tensor  # [B, 1] logit: is the IoU over 0.5?
    iou: Tensor  # [B, 1] logit of the IoU
    offsets: Tensor  # [B, 4] from each edge to the object's, in sides of the box

    def judgement(self) -> Judgement:
        return Judgement(self.q, (self.hit.sigmoid() * self.iou.sigmoid())[:, 0], self.offsets)


class QNetwork(nn.Module):
    """Each class's head starts at zero and adds to a shared one, so rare classes borrow skill."""

    def __init__(self, inputs: int, classes: int, settings: AgentSettings) -> None:
        super().__init__()
        hidden = settings.hidden
        self.first = nn.Linear(inputs, hidden)
        self.class_embedding = nn.Embedding(classes, hidden)
        self.layers = nn.ModuleList(nn.Linear(hidden, hidden) for _ in range(settings.depth - 1))
        self.norms = nn.ModuleList(nn.LayerNorm(hidden) for _ in range(settings.depth))
        self.shared_head = nn.Linear(hidden, sum(_WIDTHS))
        self.class_heads = nn.Linear(hidden, classes * sum(_WIDTHS), bias=False)
        nn.init.normal_(self.class_embedding.weight, std=0.1)
        nn.init.zeros_(self.class_heads.weight)

    def forward(self, observations: Tensor, class_id: Tensor) -> Outputs:
        x = self.first(observations)
        x = x + self.class_embedding(class_id).to(x.dtype)
        for layer, norm in zip(self.layers, self.norms, strict=False):
            x = x + layer(F.relu(norm(x)))
        x = F.relu(self.norms[-1](x))
        own = self.class_heads(x).unflatten(1, (-1, sum(_WIDTHS)))
        own = own.gather(1, class_id[:, None, None].expand(-1, 1, sum(_WIDTHS)))[:, 0]
        return Outputs(*(self.shared_head(x).float() + own).split(list(_WIDTHS), dim=1))
