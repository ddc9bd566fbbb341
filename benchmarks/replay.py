"""Replay from insert to a sampled batch, across a process boundary, beside TorchRL and RLlib.

python -m benchmarks.replay

One process inserts the same chunks of real transitions into each buffer, and this process draws
two samples for each insert, in batches of 512. Each peer goes by its fastest route.
"""

import itertools
import time
from collections.abc import Callable

import torch
from torch import Tensor

from benchmarks.common import show
from benchmarks.roles import inline_roles
from boxseek.cluster.engine import Engine, Resources
from boxseek.cluster.launch import Services, open_engine
from boxseek.config.presets import build_config
from boxseek.config.schema import ReplaySettings
from boxseek.replay.buffer import ReplayBuffer
from boxseek.replay.messages import Chunk, ChunkId
from boxseek.replay.transport import ReplayTransport

BATCH = 512
SETTINGS = ReplaySettings(warm_up=0)
Columns = dict[str, Tensor]


def real_transitions() -> Columns:
    _, actor = inline_roles(build_config())
    actor.refresh()
    return {name: column.cpu() for name, column in actor.collect(0)._asdict().items()}


def samples_a_second(sample: Callable[[], object], columns: Columns, chunks: int) -> float:
    batches = int(chunks * len(columns["box"]) * SETTINGS.samples_per_insert / BATCH)
    started = time.perf_counter()
    for _ in range(batches):
        sample()
    return batches * BATCH / (time.perf_counter() - started)


def produce(transport: ReplayTransport, columns: Columns, chunks: int, producer: int = 0) -> None:
    for sequence in range(chunks):
        while not transport.wait_for_room():
            pass
        transport.send(Chunk(ChunkId(producer, 0, sequence), columns))


def ours(engine: Engine, columns: Columns, chunks: int = 600) -> float:
    producer = engine.start(type("Producer", (), {}), (), Resources(1))
    producer.call(lambda _: None).result()
    transport = engine.transport
    producer.call(lambda _: produce(transport, columns, chunks + 1))
    buffer, generator = ReplayBuffer(transport, SETTINGS, torch.device("cpu")), torch.Generator()

    def sample() -> Columns:
        while not buffer.reserve(BATCH):
            pass
        return buffer.ring.sample(BATCH, generator)

    sample()
    rate = samples_a_second(sample, columns, chunks)
    producer.stop()
    return rate


def _extend(buffer: object, chunk: object, chunks: int, room: object) -> None:
    torch.set_num_threads(1)
    for _ in range(chunks):
        room.acquire()
        buffer.extend(chunk)


def torchrl(columns: Columns, chunks: int = 300) -> float:
    """Through shared memory, which is faster than its Ray buffer, but stays on one machine."""
    from tensordict import TensorDict
    from torchrl.data import LazyTensorStorage
    from torchrl.data import ReplayBuffer as Theirs

    chunk = TensorDict(columns, [len(columns["box"])])
    buffer = Theirs(storage=LazyTensorStorage(SETTINGS.capacity), batch_size=BATCH, shared=True)
    buffer.extend(chunk)
    context = torch.multiprocessing.get_context("fork")
    room, drawn = context.Semaphore(SETTINGS.backlog), itertools.count(1)
    producer = context.Process(target=_extend, args=(buffer, chunk, chunks, room), daemon=True)
    producer.start()

    def sample() -> object:
        if next(drawn) % (SETTINGS.samples_per_insert * len(chunk) / BATCH) == 0:
            room.release()
        return buffer.sample()

    rate = samples_a_second(sample, columns, chunks)
    producer.join()
    return rate


def rllib(engine: Engine, columns: Columns, chunks: int = 4) -> float:
    """As RLlib's own DQN does: the sampler's batch comes through Ray to a local buffer."""
    from ray.rllib.policy.sample_batch import SampleBatch
    from ray.rllib.utils.replay_buffers import ReplayBuffer as Theirs

    arrays = {name: column.numpy() for name, column in columns.items()}
    producer = engine.start(type("Producer", (), {}), (), Resources(1))
    buffer, drawn = Theirs(SETTINGS.capacity, storage_unit="timesteps"), itertools.count()
    coming = [producer.call(lambda _: arrays)]
    coming[0].result()

    def sample() -> object:
        if next(drawn) % (SETTINGS.samples_per_insert * len(arrays["box"]) / BATCH) == 0:
            coming.append(producer.call(lambda _: arrays))
            buffer.add(SampleBatch(coming.pop(0).result()))
        return buffer.sample(BATCH)

    rate = samples_a_second(sample, columns, chunks)
    producer.stop()
    return rate


def main() -> None:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    columns = real_transitions()
    peers = {"TorchRL, shared memory": torchrl(columns)}
    with open_engine("ray", Services(), build_config()) as engine:
        rate = ours(engine, columns)
        peers["RLlib, through Ray"] = rllib(engine, columns)
    torch.set_num_threads(threads)
    show("Replay, through Redis", rate, "samples/s")
    for name, theirs in peers.items():
        show(f"Replay, {name}", theirs, "samples/s", f"ours is {rate / theirs:.1f} times as fast")


if __name__ == "__main__":
    main()
