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
from boxseek.agent.effort import images_within
from boxseek.agent.ranking import Mode
from boxseek.agent.scenes import Scenes
from boxseek.cluster.crew import Worker
from boxseek.cluster.duties import Duty, learn
from boxseek.cluster.mapping import Mapped, make_maps, make_pictures
from boxseek.cluster.outcome import Inputs, Outcome, half_precision
from boxseek.cluster.session import Session
from boxseek.common.detections import Detections
from boxseek.data.objects import Objects
from boxseek.evaluation.average_precision import Scores
from boxseek.learner.q_learner import QLearner
from boxseek.learner.schedules import agent_updates
from boxseek.replay.messages import ChunkId

JOB_SECONDS, MOST_IMAGES_A_JOB = 32, 128
CLOSING_SECONDS = 12  # kept back from --minutes for the model, the report and stopping


class Evaluators:
    """Score the newest weights now and then, taking turns, and share the final scoring."""

    def __init__(self, session: Session, held_out: Mapped) -> None:
        config, crew = session.config, session.crew
        count = min(config.cluster.evaluation_images, len(held_out.dataset))
        spaced = slice(0, None, -(-len(held_out.dataset) // count))
        watched = replace(held_out.dataset, samples=held_out.dataset.samples[spaced])
        scenes = crew.engine.share(held_out.scenes[spaced])
        self._arguments = (config, scenes, watched, crew.engine.link)
        self._session, self._held_out = session, held_out
        self._workers = [self._hire(index) for index in range(session.plan.evaluators)]
        self._due = time.monotonic() + config.cluster.evaluation_seconds / 4
        self.latest = ""

    def duties(self) -> list[Duty]:
        return [
            Duty(worker, partial(self._start, worker), self._finish) for worker in self._workers
        ]

    def _hire(self, index: int) -> Worker[Evaluator]:
        crew, needs = self._session.crew, self._session.plan.worker
        return crew.hire("evaluator", index, Evaluator, lambda: self._arguments, needs)

    def _start(self, worker: Worker[Evaluator]) -> Future[Any] | None:
        if time.monotonic() < self._due:
            return None
        self._due = time.monotonic() + self._session.config.cluster.evaluation_seconds
        return self._session.crew.submit(worker, Evaluator.score_newest)

    def _finish(self, outcome: tuple[int, dict[Mode, Scores]] | None) -> None:
        if outcome:
            version, scores = outcome
            self._session.record_scores(scores, updates=version)
            self.latest = f"mAP {100 * scores['final'].map:.1f}"

    def detect_all(self, parts: dict[str, dict[str, Tensor]]) -> list[dict[Mode, Detections]]:
        session, dataset, scenes = self._session, self._held_out.dataset, self._held_out.scenes
        shared = session.crew.engine.share(parts)
        each = min(images_within(JOB_SECONDS, session.config, scenes.classes), MOST_IMAGES_A_JOB)
        if session.config.agent.starts == "paper":
            # Every class in every image takes 200 steps, which repays filling the empty places.
            self._workers += map(self._hire, range(len(self._workers), session.plan.encoders))

        def submit(worker: Worker[Evaluator], rows: Sequence[int]) -> Future[list[Any]]:
            sizes = [(dataset[row].width, dataset[row].height) for row in rows]
            some = scenes[rows[0] : rows[-1] + 1]
            return session.crew.submit(worker, Evaluator.detect, shared, some, sizes)

        return session.share_out("evaluate", self._workers, range(len(dataset)), each, submit)


class _Actor:
    """The driver's end of one rollout actor."""

    def __init__(self, session: Session, index: int, scenes: Scenes, objects: Objects) -> None:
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
            return session.config, scenes, objects, session.crew.engine.link, first

        plan = session.plan
        needs = plan.worker if session.config.uses_neck else plan.crop_actor
        worker = session.crew.hire("actor", index, RolloutActor, arguments, needs)
        self.duty = Duty(
            worker, lambda: session.crew.submit(worker, RolloutActor.run), self._finish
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
    config, crew, state = session.config, session.crew, session.state
    scenes, objects = crew.engine.share(train.scenes), Objects.of(train.dataset.samples)
    learner = crew.hire(
        "learner",
        0,
        QLearner,
        lambda: (config, scenes, crew.engine.link, state.get("agent"), start),
        session.plan.learner,
    )
    actors = [_Actor(session, i, scenes, objects).duty for i in range(session.plan.actors)]
    updates = agent_updates(config, objects, has_head_start=bool(start))
    left = session.seconds_left
    pace = session.pace("agent", updates, max(left - scoring - CLOSING_SECONDS, left / 3))
    helpers = [*actors, *evaluators.duties()]
    learn(session, "agent", learner, pace, helpers, detail=lambda: evaluators.latest)
    crew.dismiss(learner, *(actor.worker for actor in actors))
    for index in range(len(actors)):
        session.metrics("weights_age_seconds").remove(index)  # or it would go on to look stale


def _train_scorer(session: Session, train: Mapped, weights: dict[str, Tensor]) -> Tensor:
    """One SVM for each class. The scorers take the places that the rollout actors have left."""
    crew, objects = session.crew, Objects.of(train.dataset.samples)
    arguments = (session.config, crew.engine.share(train.scenes), objects, weights)
    scorers = [
        crew.hire("actor", index, Scorer, lambda: arguments, session.plan.worker)
        for index in range(session.plan.actors + 1)
    ]
    svms = session.for_each("scorer", scorers, range(train.scenes.classes), Scorer.train)
    crew.dismiss(*scorers)
    return torch.from_numpy(np.stack(svms))
