"""The engine that gives each role its own Ray actor, with Redis between them."""

import ctypes
import logging
import re
import socket
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, TypeVar, cast
from urllib.parse import urlsplit

import ray
import torch
from ray._private.services import canonicalize_bootstrap_address
from ray._private.state import available_resources_per_node
from ray.exceptions import RayError, RayTaskError

from boxseek.cluster.engine import Process, ProcessLost
from boxseek.cluster.placement import Plan, Resources, plan_for
from boxseek.common.errors import BoxseekError, ServiceError
from boxseek.config.schema import ClusterSettings
from boxseek.replay.transport import ReplayTransport

T = TypeVar("T")

CONNECT_SECONDS = 20
_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3  # glibc's malloc.h


class RayEngine:
    """Implements `Engine` on the cluster that this process is connected to."""

    name = "ray"

    def __init__(self, transport: ReplayTransport) -> None:
        self.transport = transport

    def reserve(self, settings: ClusterSettings) -> Plan:
        return plan_for(self._nodes(), settings)

    def _nodes(self) -> Sequence[Resources]:
        free = available_resources_per_node().values()
        return [Resources(node.get("CPU", 0), node.get("GPU", 0)) for node in free]

    def start(
        self, role: Callable[..., object], args: Sequence[object], needs: Resources
    ) -> Process:
        # Ray restarts nothing: the pool does, because a replacement needs fresh arguments.
        named = type(role.__name__, (_Host,), {})  # as `ps` and Ray's dashboard will show it
        host: Any = ray.remote(named).options(
            num_cpus=needs.cpus, num_gpus=needs.gpus, scheduling_strategy="SPREAD"
        )
        return _RayProcess(host.remote(needs.threads, role, *args))

    def share(self, value: T) -> T:
        return cast(T, ray.put(value))


def spans_machines() -> bool:
    here = ray.util.get_node_ip_address()
    return any(node["Alive"] and node["NodeManagerAddress"] != here for node in ray.nodes())


@contextmanager
def joined_cluster(address: str) -> Iterator[None]:
    """Connect to a user's own cluster for a while, unless this process already is connected."""
    if ray.is_initialized():
        yield
        return
    try:
        if re.fullmatch(r"[^/]+:\d+", address):  # Ray itself would go on trying for minutes
            head = urlsplit(f"//{canonicalize_bootstrap_address(address)}")
            socket.create_connection((head.hostname, head.port or 0), CONNECT_SECONDS).close()
        ray.init(address, logging_level=logging.ERROR)
    except (OSError, ValueError, RuntimeError, RayError) as error:
        raise ServiceError(
            f"Ray at {address} can't be reached ({error}). Check --address, or leave it out to "
            "run on this machine."
        ) from error
    try:
        yield
    finally:
        ray.shutdown()


class _Host:
    """Holds one role. Errors meant for the user travel as values, free of Ray's wrapping."""

    def __init__(self, threads: int, role: Callable[..., object], *args: object) -> None:
        torch.set_num_threads(threads)
        _keep_freed_memory()
        try:
            self._role = role(*args)
        except (BoxseekError, OSError) as error:
            self._role = error

    def call(self, method: Callable[..., object], *args: object) -> object:
        if isinstance(self._role, Exception):
            return self._role
        try:
            return method(self._role, *args)
        except (BoxseekError, OSError) as error:
            return error


def _keep_freed_memory() -> None:
    """Otherwise glibc hands back an update's large tensors, and the next faults them in again."""
    if sys.platform == "linux":
        for option, mib in ((_M_TRIM_THRESHOLD, 256), (_M_TOP_PAD, 64), (_M_MMAP_THRESHOLD, 32)):
            ctypes.CDLL(None).mallopt(option, mib * 2**20)


class _RayProcess:
    def __init__(self, actor: Any) -> None:
        self._actor = actor

    def call(self, method: Callable[..., T], *args: object) -> Future[T]:
        outcome: Future[T] = Future()

        def settle(reply: Future[Any]) -> None:
            result = reply.exception() or reply.result()
            if isinstance(result, RayError) and not isinstance(result, RayTaskError):
                result = ProcessLost(str(result))
            if isinstance(result, BaseException):
                outcome.set_exception(result)
            else:
                outcome.set_result(result)

        self._actor.call.remote(method, *args).future().add_done_callback(settle)
        return outcome

    def stop(self) -> None:
        ray.kill(self._actor)
