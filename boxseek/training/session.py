"""A run from one start or resume to its stop: its workers, clock, checkpoint and reporting."""

import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, TypeVar

from boxseek.cluster.engine import Engine
from boxseek.cluster.exporter import Exporter
from boxseek.cluster.pool import Role, T, Worker, WorkerPool
from boxseek.common.errors import Interrupted, ServiceError, Stalled
from boxseek.common.progress import Advance, Reporter
from boxseek.config.schema import Config
from boxseek.evaluation.average_precision import Scores
from boxseek.learner.schedules import TrainingBudget
from boxseek.runs.checkpoint import Checkpoint
from boxseek.runs.folder import RunFolder

Item = TypeVar("Item")


class Session:
    """Stages keep `checkpoint` up to date, and `save` writes it."""

    def __init__(
        self,
        config: Config,
        engine: Engine,
        folder: RunFolder,
        reporter: Reporter,
        checkpoint: Checkpoint,
        started: float,
    ) -> None:
        self.config, self.folder, self.note = config, folder, reporter.note
        self.checkpoint = checkpoint
        self.plan = engine.reserve(config.cluster)
        self.pool = WorkerPool(engine, self._on_restart, self.check)
        self.metrics = Exporter()
        self.trouble: ServiceError | None = None  # the likely cause, should the run stall
        self._reporter = reporter
        self._origin = started - checkpoint.seconds
        self._saved_at = self._advanced_at = time.monotonic()
        self._furthest: dict[str, float] = {}  # the share that each stage has reached
        self._signal: int | None = None
        for role in ("encoder", "actor", "evaluator", "learner"):
            self.metrics("restarts", role)  # from zero, so that the first restart is an increase

    @property
    def seconds(self) -> float:
        """Spent on the run, before a resume too."""
        return time.monotonic() - self._origin

    @property
    def seconds_left(self) -> float:
        minutes = self.config.minutes
        return float("inf") if minutes is None else 60 * minutes - self.seconds

    def budget(self, stage: str, updates: int, seconds: float) -> Callable[[], TrainingBudget]:
        """By `updates`, or with --minutes so as to end `seconds` after the stage first began."""
        if self.config.minutes is None:
            return lambda: TrainingBudget(updates)
        end = self.checkpoint.deadlines.setdefault(stage, self.seconds + seconds)
        return lambda: TrainingBudget(updates, end - self.seconds)

    @contextmanager
    def stage(self, name: str) -> Iterator[Advance]:
        """A progress bar. A stage that stops advancing for too long ends the run.

        A replaced learner enters its stage again and repeats lost work. That shows that it is
        alive, but only new ground shows that it isn't dying at the same point every time.
        """
        spent, last = self.checkpoint.stage_seconds, time.monotonic()
        if name not in self._furthest:
            self._furthest[name], self._advanced_at = -1, last

        def advance(share: float, detail: str) -> None:
            nonlocal last
            if share > self._furthest[name]:
                self._furthest[name] = share
                self.pool.forget_losses()
            self._advanced_at, self.trouble = time.monotonic(), None
            spent[name], last = spent.get(name, 0) + self._advanced_at - last, self._advanced_at
            self.metrics.update("stage_progress_ratio", share, name)
            draw(share, detail)

        with self._reporter.bar(name.capitalize()) as draw:
            self.metrics.update("stage_progress_ratio", 0, name)
            yield advance
            self.metrics.update("stage_progress_ratio", 1, name)

    def map_in_jobs(
        self,
        stage: str,
        workers: Sequence[Worker[Role]],
        items: Sequence[Item],
        each: int,
        submit: Callable[[Worker[Role], Sequence[Item]], Future[list[T]]],
    ) -> list[T]:
        """A stage that maps the items, in order, in jobs of `each` that the workers share."""
        starts, parts = range(0, len(items), each), {}
        jobs = self.pool.spread(workers, starts, lambda one, at: submit(one, items[at : at + each]))
        with self.stage(stage) as advance:
            for start, outcomes in jobs:
                parts[start] = outcomes
                advance(len(parts) / len(starts), "")
                self.check()
        return [outcome for start in starts for outcome in parts[start]]

    def map_each(
        self,
        stage: str,
        workers: Sequence[Worker[Role]],
        items: Sequence[Item],
        job: Callable[[Role, Item], T],
    ) -> list[T]:
        """`map_in_jobs`, where each item is a job."""

        def submit(worker: Worker[Role], part: Sequence[Item]) -> Future[list[T]]:
            return self.pool.submit(worker, lambda role: [job(role, part[0])])

        return self.map_in_jobs(stage, workers, items, 1, submit)

    def log(self, kind: str, **figures: object) -> None:
        self.folder.log({"kind": kind, "seconds": round(self.seconds, 2), **figures})

    def record_scores(self, scores: Mapping[Any, Scores], **figures: object) -> None:
        """`scores` by kind of box, `final` among them."""
        for boxes, one in scores.items():
            self.metrics.update("map_ratio", one.map, boxes)
        for name, ap in scores["final"].ap.items():
            if ap is not None:
                self.metrics.update("average_precision_ratio", ap, name)
        self.log("evaluation", **figures, **{boxes: one.map for boxes, one in scores.items()})

    def save_is_due(self) -> bool:
        return time.monotonic() - self._saved_at >= self.config.cluster.checkpoint_seconds

    def save(self) -> None:
        self.checkpoint.seconds, self.checkpoint.logged = self.seconds, self.folder.logged_bytes()
        self.checkpoint.save(self.folder.checkpoint)
        self._saved_at = time.monotonic()

    def check(self) -> None:
        """Raise if the run was asked to stop, or has stalled."""
        if self._signal is not None:
            raise Interrupted(self._signal)
        patience = self.config.cluster.patience_seconds
        if self.pool.engine.name != "inline" and time.monotonic() - self._advanced_at > patience:
            cause = self.trouble or "The roles may be waiting for room on the cluster."
            raise Stalled(
                f"Nothing has advanced for {patience:g} s, so the run stopped with a checkpoint "
                f"for --resume. {cause}"
            )

    @contextmanager
    def stopping_cleanly(self) -> Iterator[None]:
        """Ctrl-C and SIGTERM wait for a point where a checkpoint is whole. A second does not."""

        def ask_to_stop(number: int, _: object) -> None:
            if self._signal is not None:
                raise KeyboardInterrupt
            self._signal = number

        in_main = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if in_main else ()
        before = {number: signal.signal(number, ask_to_stop) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def _on_restart(self, worker: Worker[Any]) -> None:
        self.metrics("restarts", worker.kind).inc()
        self.log("restart", role=worker.kind, index=worker.index)
        self.note(f"The {worker.kind} {worker.index} was lost, and has been replaced.")
