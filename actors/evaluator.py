"""The role that scores weights on held-out images."""

from collections.abc import Sequence

from torch import Tensor

from boxseek.common.detections import Detections
from boxseek.compute.devices import pick_device, pick_dtype
from boxseek.config.schema import Config
from boxseek.data.dataset import Dataset
from boxseek.evaluation.average_precision import Scores, score
from boxseek.methods.agent.agent import Agent
from boxseek.methods.agent.ranking import MODES, Mode, rank
from boxseek.replay.transport import ReplayTransport
from boxseek.vision.maps import FeatureMaps

IMAGES_AT_ONCE = 64


class Evaluator:
    """Only reports: nothing that it finds goes back into training."""

    def __init__(
        self, config: Config, scenes: FeatureMaps, watched: Dataset, transport: ReplayTransport
    ) -> None:
        """`scenes` are the maps of `watched`, the images that are scored during training."""
        self._config, self._scenes, self._watched, self._transport = (
            config,
            scenes,
            watched,
            transport,
        )
        self._device = pick_device(config.cluster.device)
        self._dtype = pick_dtype(self._device, config.cluster.precision)

    def score_newest(self) -> tuple[int, dict[Mode, Scores]] | None:
        """The version of the published weights, and their scores. None if there are none yet."""
        weights = self._transport.newer_weights(None)
        if weights is None:
            return None
        sizes = [(sample.width, sample.height) for sample in self._watched]
        found = self.detect({"agent": weights.tensors}, self._scenes, sizes)
        scores = {mode: score(self._watched, [one[mode] for one in found]) for mode in MODES}
        return weights.version, scores

    def detect(
        self,
        parts: dict[str, dict[str, Tensor]],
        scenes: FeatureMaps,
        sizes: Sequence[tuple[int, int]],
    ) -> list[dict[Mode, Detections]]:
        agent = Agent(self._config, scenes, parts, self._device, self._dtype)
        batches = scenes.tensor(self._device).split(IMAGES_AT_ONCE)
        attended = (one for maps in batches for one in agent.attend(maps))
        return [
            {mode: rank(one, size, self._config.search, mode) for mode in MODES}
            for one, size in zip(attended, sizes, strict=True)
        ]
