"""Lets a finished run's agent search its held-out images again."""

from collections.abc import Iterator
from pathlib import Path

import boxseek
from boxseek.common.images import read_image
from boxseek.common.windows import Window
from boxseek.compute.threads import map_on_cores
from boxseek.data.dataset import Sample
from boxseek.methods.agent.search import Attended, Policy, greedy
from boxseek.report.findings import Findings
from boxseek.runs.folder import RunFolder


class FinishedRun:
    def __init__(self, run: Path) -> None:
        findings = Findings.read(RunFolder(run))
        self.config, self.dataset = findings.card.config, findings.dataset
        self._pipeline = boxseek.Detector.load(run).pipeline
        self._images = list(map_on_cores(self._perceive, self.dataset))

    def searches(self, policy: Policy = greedy) -> Iterator[tuple[Sample, Attended]]:
        searched = map_on_cores(
            lambda one: self._pipeline.agent.attend(one, policy)[0], self._images
        )
        return zip(self.dataset, searched, strict=True)

    def _perceive(self, sample: Sample) -> object:
        picture, size = read_image(sample.path, at_least=self._pipeline.size)
        return self._pipeline.perception([self._pipeline.prepare(picture, Window.whole(size))])
