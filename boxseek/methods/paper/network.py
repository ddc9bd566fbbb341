"""The paper's Q-networks, and the SVMs that score their regions."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from boxseek.config.schema import AgentSettings
from boxseek.methods.agent.actions import ACTIONS, TRIGGER
from boxseek.methods.agent.network import Judgement
from boxseek.methods.agent.search import padded_rows

SVM_SHARPNESS = 6  # turns a margin into a logit; any positive value ranks alike


class QValues(NamedTuple):
    q: Tensor  # [B, 9]

    def judgement(self) -> Judgement:
        """Until the SVMs are trained, boxes are ranked by the value of triggering."""
        return Judgement(self.q, self.q[:, TRIGGER].sigmoid(), None)


class SeparateNetworks(nn.Module):
    """A plain network for each class."""

    def __init__(self, inputs: int, classes: int, settings: AgentSettings) -> None:
        super().__init__()

        def network() -> nn.Sequential:
            layers: list[nn.Module] = []
            for width in (inputs, *[settings.hidden] * (settings.depth - 1)):
                layers += [
                    nn.Linear(width, settings.hidden),
                    nn.ReLU(),
                    nn.Dropout(settings.dropout),
                ]
            return nn.Sequential(*layers, nn.Linear(settings.hidden, ACTIONS))

        self.networks = nn.ModuleList(network() for _ in range(classes))

    def forward(self, observations: Tensor, class_id: Tensor) -> QValues:
        q = torch.empty(len(class_id), ACTIONS, device=class_id.device)
        by_class = class_id.argsort(stable=True).split(class_id.bincount().tolist())
        for network, rows in zip(self.networks, by_class, strict=False):
            if len(rows):
                q[rows] = network(observations[padded_rows(rows, torch)])[: len(rows)].float()
        return QValues(q)


def svm_quality(svms: Tensor, observations: Tensor, class_id: Tensor) -> Tensor:
    """From 0 to 1. svms: [classes, view width + 1], each class's weights and then its bias."""
    weights, bias = svms[class_id, :-1], svms[class_id, -1]
    margin = (observations[:, : weights.shape[1]] * weights).sum(dim=1) + bias
    return (SVM_SHARPNESS * margin).sigmoid()
