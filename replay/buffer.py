"""The learner's end of replay: takes chunks off the stream as the rate limit calls for them."""

import torch

from boxseek.config.schema import ReplaySettings
from boxseek.replay.messages import Chunk
from boxseek.replay.ring import Ring
from boxseek.replay.transport import ReplayTransport
from boxseek.runs.checkpoint import ReplayState


class ReplayBuffer:
    """Holds the ratio of samples to inserts by reading only when it is short.

    The stream then backs up, which is what slows the actors down.

        while buffer.reserve(512):
            batch = buffer.ring.sample(512, generator)
    """

    def __init__(
        self, transport: ReplayTransport, settings: ReplaySettings, device: torch.device
    ) -> None:
        self.ring = Ring(settings.capacity, device)
        self.samples = 0
        self.dropped_chunks = 0
        # The last (incarnation, sequence) taken from each producer.
        self.latest: dict[int, tuple[int, int]] = {}
        self._transport, self._settings = transport, settings

    def reserve(self, count: int) -> bool:
        """Count `count` samples against the limit. False if the stream can't cover them yet."""
        needed = self._settings.warm_up + (self.samples + count) / self._settings.samples_per_insert
        while self.ring.inserts < needed:
            chunk = self._transport.receive()
            if chunk is None:
                return False
            self._add(chunk)
        self.samples += count
        return True

    def _add(self, chunk: Chunk) -> None:
        producer, incarnation, sequence = chunk.id
        if (incarnation, sequence) <= self.latest.get(producer, (-1, -1)):
            self.dropped_chunks += 1
            return
        self.latest[producer] = (incarnation, sequence)
        self.ring.add(chunk.columns)

    def state(self) -> ReplayState:
        return ReplayState(ring=self.ring.state(), samples=self.samples, latest=self.latest)

    def restore(self, state: ReplayState) -> None:
        self.ring.restore(state.ring)
        self.samples, self.latest = state.samples, dict(state.latest)
