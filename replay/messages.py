"""The two things that cross between roles: chunks of transitions, and weights."""

from dataclasses import dataclass
from typing import NamedTuple, Self

from torch import Tensor

from boxseek.compute.packing import pack, unpack


class ChunkId(NamedTuple):
    """Names a chunk, so that one delivered twice, or by a replaced actor, can be dropped."""

    producer: int
    incarnation: int
    sequence: int


@dataclass(frozen=True)
class Chunk:
    """Transitions as columns of equal length."""

    id: ChunkId
    columns: dict[str, Tensor]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def pack(self) -> bytes:
        return pack([self.id, self.columns])

    @classmethod
    def unpack(cls, packed: bytes) -> Self:
        name, columns = unpack(packed)
        return cls(ChunkId(*name), columns)


@dataclass(frozen=True)
class Weights:
    """The learner's network after `version` updates, and the exploration that goes with it."""

    version: int
    epsilon: float
    tensors: dict[str, Tensor]

    def pack(self) -> bytes:
        return pack([self.version, self.epsilon, self.tensors])

    @classmethod
    def unpack(cls, packed: bytes) -> Self:
        return cls(*unpack(packed))
