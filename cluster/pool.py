"""Keeps roles at work, and replaces those whose process is lost."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from boxseek.cluster.engine import Engine, Process, ProcessLost
from boxseek.cluster.placement import Resources
from boxseek.common.errors import RunError

Role = TypeVar("Role")
Job = TypeVar("Job")
T = TypeVar("T")
P = ParamSpec("P")

# A role that dies this often with no progress of the run between is broken, not unlucky.
MAX_LOSSES_IN_A_ROW = 5
POLL_SECONDS = 0.25


class Replaced(Exception):
    """A worker was lost during a call. Its replacement knows only its start-up arguments."""


@dataclass(eq=False)
class Worker(Generic[Role]):
    """A place in the pool, filled by one process after another."""

    kind: str
    index: int
    role: type[Role]
    arguments: Callable[[], Sequence[object]]  # asked for anew for each process
    resources: Resources
    losses_in_a_row: int = 0
    process: Process = field(init=False)


class WorkerPool:
    """Every call is short, so a process that was given up for lost soon stops by itself."""

    def __init__(
        self, engine: Engine, on_restart: Callable[[Worker[Any]], None], on_wait: Callable[[], None]
    ) -> None:
        """`on_wait` is called a few times a second while we wait, and may raise to give up."""
        self.engine = engine
        self._on_restart, self._on_wait = on_restart, on_wait
        self._workers: list[Worker[Any]] = []

    def start(
        self,
        kind: str,
        index: int,
        role: type[Role],
        arguments: Callable[[], Sequence[object]],
        resources: Resources,
    ) -> Worker[Role]:
        worker = Worker(kind, index, role, arguments, resources)
        worker.process = self.engine.start(role, arguments(), resources)
        self._workers.append(worker)
        return worker

    def stop(self, *workers: Worker[Any]) -> None:
        for worker in workers:
            worker.process.stop()
            self._workers.remove(worker)

    def stop_all(self) -> None:
        self.stop(*self._workers)

    def forget_losses(self) -> None:
        """Call when the run has come further than ever before. A finished call is not enough."""
        for worker in self._workers:
            worker.losses_in_a_row = 0

    def submit(
        self,
        worker: Worker[Role],
        method: Callable[Concatenate[Role, P], T],
        *args: P.args,
        **_: P.kwargs,
    ) -> Future[T]:
        """Start a call, with positional arguments only. Take its outcome with `result`."""
        return worker.process.call(method, *args)

    def finished(self, futures: Iterable[Future[Any]]) -> set[Future[Any]]:
        """Wait until at least one of the calls has ended."""
        waiting = list(futures)
        while not (done := wait(waiting, POLL_SECONDS, FIRST_COMPLETED).done):
            self._on_wait()
        return done

    def result(self, worker: Worker[Any], future: Future[T]) -> T:
        """The outcome of a call. Raises Replaced if the worker was lost."""
        self.finished([future])
        try:
            return future.result()
        except ProcessLost as loss:
            self._replace(worker, loss)
            raise Replaced from loss

    def call(
        self,
        worker: Worker[Role],
        method: Callable[Concatenate[Role, P], T],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        return self.result(worker, self.submit(worker, method, *args, **kwargs))

    def retry(
        self,
        worker: Worker[Role],
        method: Callable[Concatenate[Role, P], T],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """`call`, for one that a replacement can make just as well."""
        while True:
            with suppress(Replaced):
                return self.call(worker, method, *args, **kwargs)

    def spread(
        self,
        workers: Sequence[Worker[Role]],
        jobs: Iterable[Job],
        submit: Callable[[Worker[Role], Job], Future[T]],
    ) -> Iterator[tuple[Job, T]]:
        """Give each job to a free worker, and yield each outcome once, as it comes."""
        remaining, again = iter(jobs), deque[Job]()
        idle = deque(workers)
        busy: dict[Future[T], tuple[Worker[Role], Job]] = {}
        outcomes: list[tuple[Job, T]] = []
        while True:
            while idle and (job := again.popleft() if again else next(remaining, None)) is not None:
                worker = idle.popleft()
                busy[submit(worker, job)] = (worker, job)
            # Only now, so that the workers have their next jobs while the caller is busy.
            yield from outcomes
            outcomes = []
            if not busy:
                return
            for future in self.finished(busy):
                worker, job = busy.pop(future)
                idle.append(worker)
                try:
                    outcomes.append((job, self.result(worker, future)))
                except Replaced:
                    again.append(job)

    def _replace(self, worker: Worker[Any], loss: ProcessLost) -> None:
        worker.losses_in_a_row += 1
        if worker.losses_in_a_row >= MAX_LOSSES_IN_A_ROW:
            raise RunError(
                f"The {worker.kind} was lost {worker.losses_in_a_row} times in a row. Mend the "
                f"cause, then pass --resume. The last time: {loss}"
            ) from loss
        worker.process.stop()
        worker.process = self.engine.start(worker.role, worker.arguments(), worker.resources)
        self._on_restart(worker)
