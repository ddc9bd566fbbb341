"""Lets a finished run's agent search its held-out images again."""

from collections.abc import Iterator
from pathlib import Path

import torch

import boxseek
from boxseek.common.images import read_image
from boxseek.compute.threads import map_on_cores
from boxseek.data.dataset import Sample
from boxseek.methods.agent.search import Attended, Policy, greedy
from boxseek.report.findings import Findings
from boxseek.runs.folder import RunFolder
from boxseek.vision.backbones.weights import digest
from boxseek.vision.cache import FeatureCache, cache_name

IMAGES_AT_ONCE = 64


class FinishedRun:
    """Maps come from the feature cache, which training filled."""

    def __init__(self, run: Path) -> None:
        findings = Findings.read(RunFolder(run))
        self.config, self.dataset = findings.card.config, findings.dataset
        self._pipeline = boxseek.Detector.load(run).pipeline
        self._cache = FeatureCache(cache_name(findings.card.backbone_sha256, self.config))

    def searches(self, policy: Policy = greedy) -> Iterator[tuple[Sample, Attended]]:
        for start in range(0, len(self.dataset), IMAGES_AT_ONCE):
            samples = self.dataset.samples[start : start + IMAGES_AT_ONCE]
            scenes = torch.cat(list(map_on_cores(self._scene, samples)))
            yield from zip(samples, self._pipeline.agent.attend(scenes, policy), strict=True)

    def _scene(self, sample: Sample) -> torch.Tensor:
        pipeline = self._pipeline
        if pipeline.mapper is None:
            return pipeline.scenes([pipeline.prepare(read_image(sample.path)[0])])
        tokens = torch.tensor(self._cache[digest(sample.path.read_bytes())])
        return pipeline.mapper.from_tokens(tokens[None])
