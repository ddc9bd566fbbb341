"""What a role needs from the transport, and its in-process form."""

from typing import Protocol

from boxseek.replay.messages import Chunk, Weights


class ReplayTransport(Protocol):
    """A bounded stream of chunks one way, and a board with the newest weights the other.

    An actor calls `newer_weights`, `wait_for_room`, `send`; the learner calls `receive` when it
    needs more, and `publish`. Actors wait only while the stream is full and the learner only while
    it is empty, so they can't both wait. Every wait is brief, and any call may raise ServiceError.
    """

    def wait_for_room(self) -> bool: ...

    def send(self, chunk: Chunk) -> None: ...

    def receive(self) -> Chunk | None: ...

    def publish(self, weights: Weights) -> None: ...

    def published_version(self) -> int | None: ...

    def newer_weights(self, version: int | None) -> Weights | None:
        """The board's weights, unless they are `version` or there are none yet."""


class MemoryTransport:
    """For roles that take turns in one process.

    There is room only once the learner has found the stream empty. So no chunk is under way
    between turns, and a checkpoint of the learner alone holds the whole run.
    """

    def __init__(self) -> None:
        self._chunk: Chunk | None = None
        self._wanted = False
        self._weights: Weights | None = None

    def wait_for_room(self) -> bool:
        return self._wanted

    def send(self, chunk: Chunk) -> None:
        self._chunk, self._wanted = chunk, False

    def receive(self) -> Chunk | None:
        chunk, self._chunk = self._chunk, None
        self._wanted = chunk is None
        return chunk

    def publish(self, weights: Weights) -> None:
        self._weights = weights

    def published_version(self) -> int | None:
        return None if self._weights is None else self._weights.version

    def newer_weights(self, version: int | None) -> Weights | None:
        return None if self.published_version() == version else self._weights
