"""What training needs from wherever it runs, and the engine that runs it all in one process."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, Protocol, TypeVar

from boxseek.cluster.placement import Plan, Resources, plan_for
from boxseek.config.schema import ClusterSettings
from boxseek.replay.transport import MemoryTransport, ReplayTransport

T = TypeVar("T")


class ProcessLost(Exception):
    """The process behind a role died, and the call may or may not have had its effect."""


class Process(Protocol):
    """One role, wherever it lives. Calls run one at a time, in order."""

    def call(self, method: Callable[..., T], *args: object) -> Future[T]:
        """Run `method(role, *args)`. The future may fail with ProcessLost."""

    def stop(self) -> None: ...


class Engine(Protocol):
    name: str
    transport: ReplayTransport

    def reserve(self, settings: ClusterSettings) -> Plan:
        """Decide how many of each role the run gets, and hold room for them. Call it first."""

    def start(
        self, role: Callable[..., object], args: Sequence[object], needs: Resources
    ) -> Process:
        """Build `role(*args)` where `needs` can be met."""

    def share(self, value: T) -> T:
        """A stand-in for a large value, to pass to `start`, that is stored once a node."""


class InlineEngine:
    """Roles take turns in this process, so no server is needed and a seed repeats exactly."""

    name = "inline"

    def __init__(self) -> None:
        self.transport: ReplayTransport = MemoryTransport()

    def reserve(self, settings: ClusterSettings) -> Plan:
        return plan_for((), settings)

    def start(
        self, role: Callable[..., object], args: Sequence[object], needs: Resources
    ) -> Process:
        return _InlineProcess(role(*args))

    def share(self, value: T) -> T:
        return value


class _InlineProcess:
    def __init__(self, role: Any) -> None:
        self._role = role

    def call(self, method: Callable[..., T], *args: object) -> Future[T]:
        future: Future[T] = Future()
        future.set_result(method(self._role, *args))
        return future

    def stop(self) -> None:
        self._role = None
