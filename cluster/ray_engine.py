"""The engine that gives each role its own Ray actor, with Redis between them."""

import ctypes
import logging
import re
import socket
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, TypeVar, cast
from urllib.parse import urlsplit

import ray
import torch
from ray.exceptions import RayError, RayTaskError
from ray.util.placement_group import PlacementGroup
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from boxseek.cluster.engine import Process, ProcessLost
from boxseek.cluster.local.private_ray import free_resources_by_node, resolve_address
from boxseek.cluster.placement import Plan, Resources, plan_for, shortfall
from boxseek.common.errors import BoxseekError, ServiceError
from boxseek.compute.devices import usable_gpus
from boxseek.config.schema import ClusterSettings
from boxseek.replay.transport import ReplayTransport

T = TypeVar("T")

CONNECT_SECONDS = 20
PLACING_SECONDS = 10  # where there is room, Ray places a group in milliseconds
POLL_SECONDS = 2
NODE_LABEL = "ray.io/node-id"
_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3  # glibc's malloc.h


class RayEngine:
    """Implements `Engine` on the cluster that this process is connected to. Close it afterwards.

    The run holds one placement group, and each role has a bundle of it to itself, so that no
    worker can take the room that the learner needs.
    """

    name = "ray"

    def __init__(self, transport: ReplayTransport, gpus_checked: bool = False) -> None:
        """`gpus_checked` says that torch is known to run on every GPU that the cluster declares."""
        self.transport, self._gpus_checked = transport, gpus_checked
        self._bundles: list[Resources] = []
        self._holders: dict[int, _RayProcess] = {}  # by bundle
        self._labels: dict[str, str] = {}  # the nodes that the run may use
        self._group = PlacementGroup.empty()
        self._lock, self._closed = threading.Lock(), threading.Event()

    def reserve(self, settings: ClusterSettings) -> Plan:
        nodes = {
            node: Resources(free.get("CPU", 0), free.get("GPU", 0))
            for node, free in free_resources_by_node().items()
        }
        check = settings.device == "auto" and not self._gpus_checked
        unusable = _nodes_with_unusable_gpus(nodes, settings.patience_seconds) if check else []
        room = [replace(free, gpus=0) if node in unusable else free for node, free in nodes.items()]
        plan = plan_for(room, settings)
        if unusable and plan.learner.gpus:
            self._labels = {NODE_LABEL: f"!in({','.join(unusable)})"}
        self._bundles = plan.bundles
        if not self._hold(self._bundles):
            raise shortfall(plan, room)
        threading.Thread(target=self._shrink_if_nodes_are_lost, daemon=True).start()
        return plan

    def start(
        self, role: Callable[..., object], args: Sequence[object], needs: Resources
    ) -> Process:
        free = [
            index
            for index, bundle in enumerate(self._bundles)
            if bundle.covers(needs) and (index not in self._holders or self._holders[index].stopped)
        ]
        # The learner's bundle, the first, goes to a worker only when all the others are taken.
        index = min(free, key=lambda index: index == 0, default=len(self._bundles))
        named = type(role.__name__, (_Host,), {})  # as `ps` and Ray's dashboard will show it
        with self._lock:
            place: dict[str, Any] = {
                "scheduling_strategy": "SPREAD",
                "label_selector": self._labels,
            }
            if not self._group.is_empty and index < self._group.bundle_count:
                place = {
                    "scheduling_strategy": PlacementGroupSchedulingStrategy(self._group, index)
                }
            # Ray restarts nothing: the pool does, because a replacement needs fresh arguments.
            host: Any = ray.remote(named).options(num_cpus=needs.cpus, num_gpus=needs.gpus, **place)
            self._holders[index] = _RayProcess(host.remote(needs.threads, role, *args))
        return self._holders[index]

    def share(self, value: T) -> T:
        return cast(T, ray.put(value))

    def close(self) -> None:
        with self._lock, suppress(RayError):  # a cluster that is gone holds nothing
            self._closed.set()
            self._release()

    def _hold(self, bundles: Sequence[Resources]) -> bool:
        """Swap the group for one of these bundles. Returns whether Ray found room for it."""
        self._release()
        self._group = ray.util.placement_group(
            [{"CPU": bundle.cpus, "GPU": bundle.gpus} for bundle in bundles],
            strategy="SPREAD",
            bundle_label_selector=[self._labels] * len(bundles) if self._labels else None,
        )
        return self._group.wait(PLACING_SECONDS)

    def _release(self) -> None:
        for holder in self._holders.values():
            ray.kill(holder.actor)  # removing the group would miss those that wait for a bundle
        if not self._group.is_empty:
            ray.util.remove_placement_group(self._group)
        self._group = PlacementGroup.empty()

    def _shrink_if_nodes_are_lost(self) -> None:
        """Ray moves all of a lost node's bundles or none, though a stage may need only a few.

        So where they don't all fit, end every role and reserve for the learner alone. The pool
        then starts each role again, in whatever room is left.
        """
        while not self._closed.wait(POLL_SECONDS):
            with self._lock:
                if not self._closed.is_set() and not self._group.wait(PLACING_SECONDS):
                    self._hold(self._bundles[:1])
                    return


def _nodes_with_unusable_gpus(nodes: Mapping[str, Resources], seconds: float) -> list[str]:
    """Ask torch on each node with a free GPU, since Ray counts cards that torch can't run on."""
    probe: Any = ray.remote(num_cpus=0, num_gpus=0.001, max_calls=1)(lambda: usable_gpus())
    asked = [node for node, free in nodes.items() if free.gpus]
    replies = [probe.options(label_selector={NODE_LABEL: node}).remote() for node in asked]
    try:
        cards = ray.get(replies, timeout=seconds)
    except RayError as error:
        raise ServiceError(
            f"The cluster's GPUs can't be checked ({error}). Pass --device cuda or --device cpu."
        ) from error
    return [node for node, usable in zip(asked, cards, strict=True) if not usable]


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
            head = urlsplit(f"//{resolve_address(address)}")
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
        self.actor, self.stopped = actor, False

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

        self.actor.call.remote(method, *args).future().add_done_callback(settle)
        return outcome

    def stop(self) -> None:
        self.stopped = True
        ray.kill(self.actor)
