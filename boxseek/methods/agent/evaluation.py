"""The driver's end of an agent's evaluators."""

import time
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Any

from boxseek.actors.evaluator import Evaluator
from boxseek.cluster.pool import Worker
from boxseek.common.detections import Detections
from boxseek.evaluation.average_precision import Scores
from boxseek.methods.agent.builder import AgentBuilder, Parts
from boxseek.methods.agent.ranking import Mode
from boxseek.training.learning import RecurringCall
from boxseek.training.session import Session
from boxseek.training.splits import Split

JOB_SECONDS, MAX_IMAGES_PER_JOB = 32, 128


class Evaluators:
    """Score the newest weights now and then, taking turns, and share the final scoring."""

    def __init__(self, session: Session, builder: AgentBuilder, held_out: Split[Any]) -> None:
        settings, engine = session.config.cluster, session.pool.engine
        count = min(settings.evaluation_images, len(held_out.dataset))
        spaced = slice(0, None, -(-len(held_out.dataset) // count))
        watched = replace(held_out.dataset, samples=held_out.dataset.samples[spaced])
        self._arguments = builder, engine.share(held_out.images[spaced]), watched, engine.transport
        self._session, self._builder, self.held_out = session, builder, held_out
        self._workers: list[Worker[Evaluator]] = []
        self._due = time.monotonic() + settings.evaluation_seconds / 4
        self.latest = ""
        self.grow_to(session.plan.evaluators)

    def grow_to(self, count: int) -> None:
        pool, resources = self._session.pool, self._session.plan.worker
        self._workers += [
            pool.start("evaluator", index, Evaluator, lambda: self._arguments, resources)
            for index in range(len(self._workers), count)
        ]

    def calls(self) -> list[RecurringCall]:
        return [
            RecurringCall(one, partial(self._start, one), self._finish) for one in self._workers
        ]

    def _start(self, worker: Worker[Evaluator]) -> Future[Any] | None:
        if time.monotonic() < self._due:
            return None
        self._due = time.monotonic() + self._session.config.cluster.evaluation_seconds
        return self._session.pool.submit(worker, Evaluator.score_newest)

    def _finish(self, outcome: tuple[int, dict[Mode, Scores]] | None) -> None:
        if outcome:
            version, scores = outcome
            self._session.record_scores(scores, updates=version)
            self.latest = f"mAP {100 * scores['final'].map:.1f}"

    def detect_all(self, parts: Parts) -> list[dict[Mode, Detections]]:
        session, (dataset, images) = self._session, self.held_out
        shared = session.pool.engine.share(parts)
        each = min(self._builder.images_within(JOB_SECONDS), MAX_IMAGES_PER_JOB)

        def submit(worker: Worker[Evaluator], rows: Sequence[int]) -> Future[list[Any]]:
            sizes = [(dataset[row].width, dataset[row].height) for row in rows]
            some = images[rows[0] : rows[-1] + 1]
            return session.pool.submit(worker, Evaluator.detect, shared, some, sizes)

        return session.map_in_jobs("evaluate", self._workers, range(len(dataset)), each, submit)
