"""Chooses an engine, and starts what it needs."""

import os
import signal
import sys
import threading
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Literal, get_args

import torch

from boxseek.cluster.engine import Engine, InlineEngine
from boxseek.cluster.local.private_ray import private_ray
from boxseek.cluster.local.private_redis import find_redis_server, private_redis
from boxseek.common.errors import ConfigError, ServiceError
from boxseek.compute.devices import pick_device, usable_gpus
from boxseek.config.schema import Config
from boxseek.replay.redis_transport import RedisTransport

EngineName = Literal["auto", "ray", "inline"]
# Starting Ray and its actors costs about 20 s, which a run on fewer images does not win back.
IMAGES_THAT_REPAY_RAY = 1000


@dataclass(frozen=True)
class Services:
    """What the user asked to run on. It may hold a password, so it is never stored."""

    engine: EngineName = "auto"
    address: str | None = None
    redis: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.engine not in get_args(EngineName):
            raise ConfigError(f"There is no engine {self.engine!r}. Use auto, ray or inline.")
        if self.engine == "inline" and (self.address or self.redis):
            raise ConfigError("The inline engine uses neither --address nor --redis.")

    @property
    def redis_url(self) -> str | None:
        return self.redis or os.environ.get("BOXSEEK_REDIS_URL")

    @property
    def cluster(self) -> str | None:
        """A user's own Ray: the one named, the one that runs this job, or one already joined."""
        joined = "ray" in sys.modules and sys.modules["ray"].is_initialized()
        return self.address or os.environ.get("RAY_ADDRESS") or ("auto" if joined else None)

    def choose(self, images: int) -> tuple[EngineName, str]:
        """The engine, and why."""
        if self.engine != "auto":
            return self.engine, "as asked"
        if self.cluster or self.redis_url:
            return "ray", "because a cluster or a Redis was given"
        if images < IMAGES_THAT_REPAY_RAY:
            return "inline", "because the run is too short to repay starting Ray"
        if not find_redis_server():
            return "inline", "because there is no redis-server on PATH"
        return "ray", "because the run is long and Redis is installed"


@contextmanager
def open_engine(name: EngineName, services: Services, config: Config) -> Iterator[Engine]:
    """Whatever this starts, it stops, and it leaves no keys in a Redis that it did not start."""
    if name == "inline":
        yield InlineEngine()
        return
    device = config.cluster.device
    if services.cluster and device.startswith("cuda:"):
        raise ConfigError(
            f"The device {device} names a card of one machine, but on a cluster Ray chooses the "
            "cards. Use --device cuda."
        )
    with ExitStack() as stack:
        if services.redis_url:
            url, password = services.redis_url, os.environ.get("BOXSEEK_REDIS_PASSWORD")
        else:
            url, password = stack.enter_context(private_redis()), None
        transport = RedisTransport(url, uuid.uuid4().hex[:12], config.replay.backlog, password)
        transport.check()
        stack.callback(_remove_keys, transport)

        if threading.current_thread() is threading.main_thread():  # Ray takes SIGTERM for good
            stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
        if not services.cluster:
            cpus = max(2, torch.get_num_threads())  # the smallest run can share a single core
            stack.enter_context(private_ray(cpus, *_local_gpus(device)))
        # Only now, because Ray reads its settings from the environment when it is imported.
        from boxseek.cluster.ray_engine import RayEngine, joined_cluster, spans_machines

        if services.cluster:
            stack.enter_context(joined_cluster(services.cluster))
            if not services.redis_url and spans_machines():
                raise ServiceError(
                    "This cluster has several machines, and they need a Redis that all can "
                    "reach. Pass --redis URL, or set BOXSEEK_REDIS_URL."
                )
        yield stack.enter_context(closing(RayEngine(transport, gpus_checked=not services.cluster)))


def _local_gpus(device: str) -> tuple[int, dict[str, str]]:
    """How many GPUs a private Ray declares, and the variables that make its roles use those."""
    if device == "cpu":
        return 0, {}
    if device.startswith("cuda:"):
        pick_device(device)  # raises if the card can't be used
        # The roles ask for the card by its number, so Ray must not renumber the cards.
        return 1, {"RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1"}
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    cards = [visible.split(",")[index] if visible else str(index) for index in usable_gpus()]
    return len(cards), {"CUDA_VISIBLE_DEVICES": ",".join(cards)}


def _remove_keys(transport: RedisTransport) -> None:
    with suppress(ServiceError):  # if Redis is away, the keys expire
        transport.remove_keys()
