"""The Q-learning stage: actors, a learner and evaluators at work together."""

import time
from collections.abc import Sequence
from typing import Any

from boxseek.actors.rollout import RolloutActor, RolloutRound
from boxseek.cluster.placement import Resources
from boxseek.config.data_defaults import agent_updates
from boxseek.data.objects import Objects
from boxseek.learner.q_learner import QLearner
from boxseek.methods.agent.builder import AgentBuilder
from boxseek.methods.agent.evaluation import Evaluators
from boxseek.replay.messages import ChunkId
from boxseek.runs.checkpoint import AgentState
from boxseek.training.inputs import Inputs
from boxseek.training.learning import RecurringCall, learn
from boxseek.training.minutes import agent_seconds
from boxseek.training.session import Session
from boxseek.training.splits import Split


def learn_q(
    session: Session,
    inputs: Inputs,
    builder: AgentBuilder,
    training: Split[Any],
    evaluators: Evaluators,
    actor_resources: Resources,
) -> AgentState:
    """Returns the learner's last state, which the checkpoint has too."""
    pool, checkpoint = session.pool, session.checkpoint
    if checkpoint.agent and checkpoint.agent.progress == 1:
        return checkpoint.agent
    images, objects = pool.engine.share(training.images), Objects.of(training.dataset.samples)
    start, transport = inputs.head_start.get("agent", {}), pool.engine.transport
    learner = pool.start(
        "learner",
        0,
        QLearner,
        lambda: (builder, images, transport, checkpoint.agent, start),
        session.plan.learner,
    )
    actors = [
        _Actor(session, index, (builder, images, objects, transport), actor_resources).call
        for index in range(session.plan.actors)
    ]
    if checkpoint.agent:
        for name, total in checkpoint.agent.replay.totals().items():
            session.metrics.resume_total(name, total)
    updates = agent_updates(session.config, objects, has_head_start=bool(start))
    held_out_share = len(evaluators.held_out.dataset) / len(inputs.keys)
    budget = session.budget("agent", updates, agent_seconds(session, held_out_share))
    helpers = [*actors, *evaluators.calls()]
    learn(session, "agent", learner, budget, helpers, detail=lambda: evaluators.latest)
    pool.stop(learner, *(actor.worker for actor in actors))
    for index in range(len(actors)):
        session.metrics("weights_age_seconds").remove(index)  # or it would go on to look stale
    assert checkpoint.agent
    return checkpoint.agent


class _Actor:
    """The driver's end of one rollout actor."""

    def __init__(
        self, session: Session, index: int, arguments: Sequence[object], resources: Resources
    ) -> None:
        self._session, self._index = session, index
        taken = session.checkpoint.agent.replay.latest if session.checkpoint.agent else {}
        self._sequence = taken[index][1] + 1 if index in taken else 0
        self._version: int | None = None
        self._refreshed_at = time.monotonic()
        session.metrics("weights_age_seconds", index).set_function(
            lambda: time.monotonic() - self._refreshed_at
        )

        def with_first_chunk() -> Sequence[object]:
            session.checkpoint.incarnations += 1
            return *arguments, ChunkId(index, session.checkpoint.incarnations, self._sequence)

        worker = session.pool.start("actor", index, RolloutActor, with_first_chunk, resources)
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
