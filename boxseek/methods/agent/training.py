"""Deep Q-learning: actors, a learner and evaluators at work together, then the final scores."""

import time
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from boxseek.actors.evaluator import Evaluator
from boxseek.actors.rollout import RolloutActor, RolloutRound
from boxseek.actors.scorer import Scorer
from boxseek.cluster.pool import Worker
from boxseek.common.detections import Detections
from boxseek.config.data_defaults import agent_updates
from boxseek.data.objects import Objects
from boxseek.evaluation.average_precision import Scores
from boxseek.learner.q_learner import QLearner
from boxseek.methods.agent.effort import images_within
from boxseek.methods.agent.ranking import Mode
from boxseek.replay.messages import ChunkId
from boxseek.training.inputs import Inputs
from boxseek.training.learning import RecurringCall, learn
from boxseek.training.neck import Mapped, make_maps, make_pictures
from boxseek.training.results import Outcome, half_precision
from boxseek.training.session import Session
from boxseek.vision.maps import FeatureMaps

JOB_SECONDS, MAX_IMAGES_A_JOB = 32, 128
CLOSING_SECONDS = 12  # kept back from --minutes for the model, the report and stopping


class Evaluators:
    """Score the newest weights now and then, taking turns, and share the final scoring."""

    def __init__(self, session: Session, held_out: Mapped) -> None:
        config, pool = session.config, session.pool
        count = min(config.cluster.evaluation_images, len(held_out.dataset))
        spaced = slice(0, None, -(-len(held_out.dataset) // count))
        watched = replace(held_out.dataset, samples=held_out.dataset.samples[spaced])
        scenes = pool.engine.share(held_out.scenes[spaced])
        self._arguments = (config, scenes, watched, pool.engine.transport)
        self._session, self._held_out = session, held_out
        self._workers = [self._start_worker(index) for index in range(session.plan.evaluators)]
        self._due = time.monotonic() + config.cluster.evaluation_seconds / 4
        self.latest = ""

    def calls(self) -> list[RecurringCall]:
        return [
            RecurringCall(worker, partial(self._start, worker), self._finish)
            for worker in self._workers
        ]

    def _start_worker(self, index: int) -> Worker[Evaluator]:
        pool, needs = self._session.pool, self._session.plan.worker
        return pool.start("evaluator", index, Evaluator, lambda: self._arguments, needs)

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

    def detect_all(self, parts: dict[str, dict[str, Tensor]]) -> list[dict[Mode, Detections]]:
        session, dataset, scenes = self._session, self._held_out.dataset, self._held_out.scenes
        shared = session.pool.engine.share(parts)
        each = min(images_within(JOB_SECONDS, session.config, scenes.classes), MAX_IMAGES_A_JOB)
        if session.config.agent.starts == "paper":
            # Every class in every image takes 200 steps, which repays filling the empty places.
            self._workers += map(
                self._start_worker, range(len(self._workers), session.plan.encoders)
            )

        def submit(worker: Worker[Evaluator], rows: Sequence[int]) -> Future[list[Any]]:
            sizes = [(dataset[row].width, dataset[row].height) for row in rows]
            some = scenes[rows[0] : rows[-1] + 1]
            return session.pool.submit(worker, Evaluator.detect, shared, some, sizes)

        return session.share_out("evaluate", self._workers, range(len(dataset)), each, submit)


class _Actor:
    """The driver's end of one rollout actor."""

    def __init__(self, session: Session, index: int, scenes: FeatureMaps, objects: Objects) -> None:
        self._session, self._index = session, index
        taken = session.state.get("agent", {}).get("replay", {}).get("latest", {})
        self._sequence = taken[index][1] + 1 if index in taken else 0
        self._version: int | None = None
        self._refreshed_at = time.monotonic()
        session.metrics("weights_age_seconds", index).set_function(
            lambda: time.monotonic() - self._refreshed_at
        )

        def arguments() -> Sequence[object]:
            first = ChunkId(index, session.next_incarnation(), self._sequence)
            return session.config, scenes, objects, session.pool.engine.transport, first

        plan = session.plan
        needs = plan.worker if session.config.uses_neck else plan.crop_actor
        worker = session.pool.start("actor", index, RolloutActor, arguments, needs)
        self.call = RecurringCall(
            worker, lambda: session.pool.submit(worker, RolloutActor.run), self._finish
        )

    def _finish(self, report: RolloutRound) -> None:
        metrics, index, totals = self._session.metrics, self._index, report.totals
        self._sequence = report.next_sequence
        if report.version is not None and report.version != self._version:
            self._version, self._refreshed_at = report.version, time.monotonic()
            metrics.update("weights_version", report.version, index)
        if not totals:
            return
        for name in ("steps", "episodes", "triggers"):
            metrics(name, index).inc(totals[name])
        means = {
            "episode_reward": totals["reward"] / totals["episodes"],
            "trigger_iou_ratio": totals["trigger_iou"] / max(totals["triggers"], 1),
        }
        for name, value in means.items():
            metrics.update(name, value, index)
        self._session.log("rollout", actor=index, version=report.version, **means)


def train_agent(session: Session, inputs: Inputs) -> Outcome:
    state = session.state
    config = session.config
    train, held_out = (make_maps if config.uses_neck else make_pictures)(session, inputs)
    evaluators = Evaluators(session, held_out)
    # Searching and scoring an image take about three times as long as mapping it did.
    scoring = 3 * state["stage_seconds"]["map"] * len(held_out.dataset) / len(inputs.keys)
    if state.get("agent", {}).get("progress") != 1:
        _learn(session, train, evaluators, scoring, inputs.head_start.get("agent", {}))
    trained = ["neck", "agent"] if config.uses_neck else ["agent"]
    parts = {stage: half_precision(state[stage]["network"]) for stage in trained}
    if config.agent.separate:
        parts["scorer"] = {"weights": _train_scorer(session, train, parts["agent"])}
    found = evaluators.detect_all(parts)
    return Outcome(parts, held_out.dataset, found, state["agent"]["updates"])


def _learn(
    session: Session,
    train: Mapped,
    evaluators: Evaluators,
    scoring: float,
    start: dict[str, Tensor],
) -> None:
    """Leaves the learner's state in `session.state["agent"]`. `scoring` is the seconds to spare."""
    config, pool, state = session.config, session.pool, session.state
    scenes, objects = pool.engine.share(train.scenes), Objects.of(train.dataset.samples)
    learner = pool.start(
        "learner",
        0,
        QLearner,
        lambda: (config, scenes, pool.engine.transport, state.get("agent"), start),
        session.plan.learner,
    )
    actors = [_Actor(session, i, scenes, objects).call for i in range(session.plan.actors)]
    updates = agent_updates(config, objects, has_head_start=bool(start))
    left = session.seconds_left
    budget = session.budget("agent", updates, max(left - scoring - CLOSING_SECONDS, left / 3))
    helpers = [*actors, *evaluators.calls()]
    learn(session, "agent", learner, budget, helpers, detail=lambda: evaluators.latest)
    pool.stop(learner, *(actor.worker for actor in actors))
    for index in range(len(actors)):
        session.metrics("weights_age_seconds").remove(index)  # or it would go on to look stale


def _train_scorer(session: Session, train: Mapped, weights: dict[str, Tensor]) -> Tensor:
    """One SVM for each class. The scorers take the places that the rollout actors have left."""
    pool, objects = session.pool, Objects.of(train.dataset.samples)
    arguments = (session.config, pool.engine.share(train.scenes), objects, weights)
    scorers = [
        pool.start("actor", index, Scorer, lambda: arguments, session.plan.worker)
        for index in range(session.plan.actors + 1)
    ]
    svms = session.for_each("scorer", scorers, range(train.scenes.classes), Scorer.train)
    pool.stop(*scorers)
    return torch.from_numpy(np.stack(svms))
