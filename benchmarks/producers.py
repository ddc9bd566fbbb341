"""What one Redis and one learner's ring take in from many producers.

python -m benchmarks.producers

The producers are threads of one other process, each with its own connection, that poll for
weights and send ready-made chunks as fast as the stream has room. Nothing is learnt.
"""

import itertools
import multiprocessing
import threading
import time
from collections.abc import Callable
from functools import partial

import redis
import torch

from benchmarks.common import show
from benchmarks.replay import Columns, real_transitions
from boxseek.cluster.local.private_redis import private_redis
from boxseek.config.schema import ReplaySettings
from boxseek.replay.buffer import ReplayBuffer
from boxseek.replay.messages import Chunk, ChunkId
from boxseek.replay.redis_transport import RedisTransport

SECONDS = 5
BACKLOG = 8


def produce(make_link: Callable[[], RedisTransport], columns: Columns, producers: int) -> None:
    def loop(producer: int) -> None:
        transport = make_link()
        for sequence in itertools.count():
            if transport.wait_for_room():
                transport.newer_weights(None)
                transport.send(Chunk(ChunkId(producer, 0, sequence), columns))

    for producer in range(producers):
        threading.Thread(target=loop, args=(producer,)).start()


def measure(url: str, columns: Columns, producers: int) -> None:
    make_link, server = (
        partial(RedisTransport, url, f"with-{producers}", BACKLOG),
        redis.from_url(url),
    )
    others = multiprocessing.get_context("fork").Process(
        target=produce, args=(make_link, columns, producers)
    )
    others.start()
    buffer = ReplayBuffer(make_link(), ReplaySettings(warm_up=0), torch.device("cpu"))

    def take(seconds: float) -> tuple[float, int, float]:
        end = time.perf_counter() + seconds
        while time.perf_counter() < end:
            buffer.reserve(len(columns["box"]))
        used = server.info("cpu")
        return (
            time.perf_counter(),
            buffer.ring.inserts,
            used["used_cpu_sys"] + used["used_cpu_user"],
        )

    before, after = take(2), take(SECONDS)
    seconds, inserts, cpu = (b - a for a, b in zip(before, after, strict=True))
    others.kill()
    peak = server.info("memory")["used_memory_peak"] / 2**20
    note = f"Redis: {cpu / seconds:.0%} of a core, {peak:.0f} MiB at most"
    show(f"{producers} producers", inserts / seconds, "inserts/s", note)


def main() -> None:
    torch.set_num_threads(1)
    columns = real_transitions()
    for producers in (1, 16, 256):
        with private_redis() as url:
            measure(url, columns, producers)


if __name__ == "__main__":
    main()
