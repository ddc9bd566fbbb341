"""The role that scores weights on held-out images."""

from collections.abc import Sequence

from boxseek.common.detections import Detections
from boxseek.common.windows import Window
from boxseek.compute.devices import pick_device, pick_dtype
from boxseek.data.dataset import Dataset
from boxseek.evaluation.average_precision import Scores, score
from boxseek.methods.agent.agent import Agent
from boxseek.methods.agent.builder import AgentBuilder, Images, Parts
from boxseek.methods.agent.ranking import MODES, Mode, rank
from boxseek.replay.transport import ReplayTransport

IMAGES_AT_ONCE = 64


class Evaluator:
    """Only reports: nothing that it finds goes back into training."""

    def __init__(
        self, builder: AgentBuilder, images: Images, watched: Dataset, transport: ReplayTransport
    ) -> None:
        """`images` are those of `watched`, which is what is scored during training."""
        self._builder, self._images, self._watched = builder, images, watched
        self._transport, self._device = transport, pick_device(builder.config.cluster.device)
        self._dtype = pick_dtype(self._device, builder.config.cluster.precision)

    def score_newest(self) -> tuple[int, dict[Mode, Scores]] | None:
        """The version of the published weights, and their scores. None if there are none yet."""
        weights = self._transport.newer_weights(None)
        if weights is None:
            return None
        sizes = [(sample.width, sample.height) for sample in self._watched]
        found = self.detect({"agent": weights.tensors}, self._images, sizes)
        scores = {mode: score(self._watched, [one[mode] for one in found]) for mode in MODES}
        return weights.version, scores

    def detect(
        self, parts: Parts, images: Images, sizes: Sequence[tuple[int, int]]
    ) -> list[dict[Mode, Detections]]:
        agent = Agent(self._builder, parts, self._device, self._dtype)
        batches = (images[i : i + IMAGES_AT_ONCE] for i in range(0, len(images), IMAGES_AT_ONCE))
        attended = (one for batch in batches for one in agent.attend(batch.to(self._device)))
        settings = self._builder.config.search
        return [
            {mode: rank(one, Window.whole(size), settings, mode) for mode in MODES}
            for one, size in zip(attended, sizes, strict=True)
        ]
