"""Lets a finished run's agent search its held-out images again."""

from collections.abc import Iterator
from pathlib import Path

from boxseek.common.images import read_image
from boxseek.common.windows import Window
from boxseek.compute.target import Target
from boxseek.compute.threads import map_on_cores
from boxseek.data.dataset import Sample
from boxseek.methods import paper
from boxseek.methods.agent.agent import Policy, greedy, torch_searcher
from boxseek.methods.agent.search import Attended
from boxseek.report.findings import Findings
from boxseek.runs.folder import RunFolder
from boxseek.runs.model import StoredModel


class FinishedRun:
    def __init__(self, run: Path) -> None:
        findings = Findings.read(RunFolder(run))
        self.config, self.dataset = findings.card.config, findings.dataset
        model, target = StoredModel.load(run), Target()
        if self.config.agent.starts == "paper":
            self._searcher = paper.load_pipeline(model, target, None).searcher
        else:  # in torch, since a compiled agent's policy is fixed
            self._searcher = torch_searcher(model, target, None)
        self._images = list(map_on_cores(self._perceive, self.dataset))

    def searches(self, policy: Policy = greedy) -> Iterator[tuple[Sample, Attended]]:
        agent = self._searcher.agent
        searched = map_on_cores(lambda one: agent.attend(one, policy)[0], self._images)
        return zip(self.dataset, searched, strict=True)

    def _perceive(self, sample: Sample) -> object:
        picture, size = read_image(sample.path, at_least=self.config.backbone.size)
        return self._searcher.perception([self._searcher.prepare(picture, Window.whole(size))])
