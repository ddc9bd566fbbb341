"""The loop that keeps a learner and its helpers at work, on either engine."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeVar

from boxseek.cluster.pool import Replaced, Worker
from boxseek.common.errors import Interrupted, ServiceError, Stalled
from boxseek.learner.schedules import Round, TrainingBudget
from boxseek.runs.checkpoint import LearnerState
from boxseek.training.session import Session

RETRY_SECONDS = 0.25
LAST_STATE_SECONDS = 8


class Learner(Protocol):
    def run(self, budget: TrainingBudget) -> Round: ...

    def state(self) -> LearnerState: ...


AnyLearner = TypeVar("AnyLearner", bound=Learner)


@dataclass(eq=False)
class RecurringCall:
    """A call that a worker makes again and again."""

    worker: Worker[Any]
    start: Callable[[], Future[Any] | None]  # None while there is nothing to do
    finish: Callable[[Any], None]


def learn(
    session: Session,
    stage: Literal["neck", "agent"],
    learner: Worker[AnyLearner],
    budget: Callable[[], TrainingBudget],
    helpers: Sequence[RecurringCall] = (),
    *,
    detail: Callable[[], str] = str,
) -> None:
    """Run the learner to its end, keeping the checkpoint's part for the stage up to date.

    A learner that is replaced must take that state among its arguments.
    """
    pool, role = session.pool, learner.role
    saved: LearnerState | None = getattr(session.checkpoint, stage)

    def keep(state: LearnerState) -> None:
        nonlocal saved
        saved = state
        setattr(session.checkpoint, stage, state)

    def finish(report: Round) -> None:
        if report.loss is not None:
            advance(report.progress, f"loss {report.loss:.3f} {detail()}")
            _publish(session, stage, report)
        if report.progress >= 1 or session.save_is_due():
            keep(pool.call(learner, role.state))
            session.save()

    session.metrics.resume_total("learner_updates", saved.updates if saved else 0, stage)
    learning = RecurringCall(learner, lambda: pool.submit(learner, role.run, budget()), finish)
    with session.stage(stage) as advance:
        try:
            _keep_busy(session, [*helpers, learning], lambda: bool(saved and saved.progress == 1))
        except (Interrupted, Stalled):
            last = pool.submit(learner, role.state)
            if wait([last], LAST_STATE_SECONDS).done and not last.exception():
                keep(last.result())
            raise


def _keep_busy(
    session: Session, calls: Sequence[RecurringCall], is_done: Callable[[], bool]
) -> None:
    busy: dict[RecurringCall, Future[Any]] = {}
    while not is_done():
        session.check()
        for call in calls:
            if call not in busy and (future := call.start()):
                busy[call] = future
        finished = session.pool.finished(busy.values())
        for call in [call for call in calls if busy.get(call) in finished]:
            try:
                call.finish(session.pool.result(call.worker, busy.pop(call)))
            except Replaced:
                pass
            except ServiceError as error:
                if session.trouble is None:
                    session.note(f"Waiting: {error}")
                session.trouble = error
                time.sleep(RETRY_SECONDS)


def _publish(session: Session, stage: str, report: Round) -> None:
    assert report.loss is not None
    session.metrics.update("learner_updates", report.updates, stage)
    session.metrics.update("learner_loss", report.loss, stage)
    for name, value in report.figures.items():
        session.metrics.update(name, value)
    session.log(stage, updates=report.updates, loss=report.loss, **report.figures)
