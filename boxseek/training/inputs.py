"""What a run trains from."""

from dataclasses import dataclass, field
from pathlib import Path

from torch import Tensor

from boxseek.common.files import digest
from boxseek.data.loading import TrainingData


@dataclass(frozen=True)
class Inputs:
    data: TrainingData
    keys: dict[Path, str]  # the digest of each image's file
    backbone: bytes  # its checkpoint; empty where the method has none
    backbone_sha256: str
    head_start: dict[str, dict[str, Tensor]] = field(default_factory=dict)  # weights, by part

    def digest(self) -> str:
        """Of contents only, so that the data may move before a resume."""
        train, held_out = self.data.train, self.data.held_out
        parts = [self.backbone_sha256, repr((train.classes, len(train)))]
        for sample in (*train, *held_out):
            labels = (sample.xyxy, sample.class_id, sample.difficult)
            parts += [self.keys[sample.path], *(column.tobytes().hex() for column in labels)]
        return digest(" ".join(parts).encode())
