"""The stream, the ring and the board, on a real Redis."""

import pickle
import subprocess
import threading
from contextlib import closing

import numpy as np
import pytest
import torch

from boxseek.cluster.local.private_redis import free_port
from boxseek.common.errors import ServiceError
from boxseek.compute.packing import pack, unpack
from boxseek.config.schema import ReplaySettings
from boxseek.replay.buffer import ReplayBuffer
from boxseek.replay.messages import Chunk, ChunkId, Weights
from boxseek.replay.redis_transport import RedisTransport
from boxseek.replay.ring import Ring
from boxseek.runs.checkpoint import RingState
from tests.support import RedisServer

CPU = torch.device("cpu")


def chunk(sequence, incarnation=0, producer=0, size=10):
    return Chunk(ChunkId(producer, incarnation, sequence), {"x": torch.full((size,), sequence)})


def buffer_on(transport, **settings):
    return ReplayBuffer(transport, ReplaySettings(**{"warm_up": 0} | settings), CPU)


@pytest.fixture
def transport(redis_server):
    return RedisTransport(redis_server.url, "run", backlog=3)


def test_a_repeated_chunk_is_stored_once(transport):
    for sequence in (0, 0, 1, 0, 1):
        transport.send(chunk(sequence))
    buffer = buffer_on(transport)
    assert not buffer.reserve(1000)
    assert buffer.ring.state().columns["x"].tolist() == [0] * 10 + [1] * 10
    assert buffer.dropped_chunks == 3


def test_a_replaced_actor_is_fenced_off_and_other_actors_are_not(transport):
    for each in (chunk(5, incarnation=1), chunk(0, 2), chunk(6, 1), chunk(3, 1, producer=1)):
        transport.send(each)
    buffer = buffer_on(transport)
    buffer.reserve(1000)
    assert buffer.ring.state().columns["x"][::10].tolist() == [5, 0, 3]


def test_actors_wait_at_a_full_stream_until_the_learner_reads(transport):
    for sequence in range(3):
        assert transport.wait_for_room()
        transport.send(chunk(sequence))
    assert not transport.wait_for_room()
    assert transport.receive().id.sequence == 0
    assert transport.wait_for_room()


@pytest.mark.parametrize(("ratio", "size", "batch"), [(0.5, 7, 64), (2, 100, 3), (30, 1, 50)])
def test_the_rate_limit_holds_and_never_blocks_both_sides(
    redis_server, transport, ratio, size, batch
):
    buffer, done, longest = buffer_on(transport, samples_per_insert=ratio), threading.Event(), []

    def produce(producer):
        sequence = 0
        while not done.is_set():
            if transport.wait_for_room():
                transport.send(chunk(sequence, producer=producer, size=size))
                longest.append(redis_server.client.xlen(transport.stream_key))
                sequence += 1

    producers = [threading.Thread(target=produce, args=(index,)) for index in range(2)]
    for producer in producers:
        producer.start()
    granted = sum(buffer.reserve(batch) for _ in range(20))
    done.set()
    for producer in producers:
        producer.join()
    assert granted >= 15
    assert 0 <= buffer.ring.inserts - buffer.samples / ratio < size + batch / ratio
    assert max(longest) <= 3 + 2


def test_the_board_gives_weights_only_when_they_differ(transport):
    assert transport.newer_weights(None) is None
    transport.publish(Weights(7, 0.25, {"w": torch.ones(2, dtype=torch.bfloat16)}))
    weights = transport.newer_weights(None)
    assert (weights.version, weights.epsilon, weights.tensors["w"].dtype) == (
        7,
        0.25,
        torch.bfloat16,
    )
    assert transport.newer_weights(7) is None
    assert transport.newer_weights(9).version == 7, "a restored learner's versions go back"


def test_runs_share_a_redis_and_each_removes_only_its_own_keys(redis_server, transport):
    other = pickle.loads(pickle.dumps(RedisTransport(redis_server.url, "other", backlog=3)))
    for version, each in enumerate((transport, other)):
        each.send(chunk(version))
        each.publish(Weights(version, 0, {}))
    assert all(redis_server.client.ttl(key) > 0 for key in redis_server.client.scan_iter())
    transport.remove_keys()
    assert (transport.receive(), transport.published_version()) == (None, None)
    assert (other.receive().id.sequence, other.published_version()) == (1, 1)


def test_errors_name_the_cause_and_never_the_password(redis_server):
    port = redis_server.port
    for url, cause in (
        (f"redis://:hunter2@127.0.0.1:{port}", "refused the password"),
        (f"redis://:hunter2@127.0.0.1:{free_port()}", "can't be used"),
        (f"redis://:hunter2/x@127.0.0.1:{port}", "can't be read"),
        (f"http://:hunter2@127.0.0.1:{port}", "can't be read"),
    ):
        with pytest.raises(ServiceError, match=cause) as caught:
            RedisTransport(url, "run", backlog=1).ping()
        assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("options", "query", "cause"),
    [
        (["--replicaof", "127.0.0.1", free_port()], "", "read only replica"),
        (["--cluster-enabled", "yes", "--cluster-port", free_port()], "", "not a Redis Cluster"),
        (["--user", "narrow", "on", ">pw", "~other:*", "+@all"], "?username=narrow", "permission"),
        ([], "?ssl=true", "option ssl.*rediss://"),
        ([], "?protocol=3", "option protocol"),
    ],
)
def test_a_redis_that_answers_but_would_fail_later_is_refused(tmp_path, options, query, cause):
    with closing(RedisServer(tmp_path, *options)) as server, pytest.raises(ServiceError) as caught:
        password = "pw" if "narrow" in query else server.password
        RedisTransport(f"redis://127.0.0.1:{server.port}{query}", "run", 1, password).check()
    assert caught.match(cause) and "\\x" not in str(caught.value)


def test_the_check_leaves_no_keys(redis_server, transport):
    transport.check()
    assert redis_server.client.keys() == []


def test_tls_works_and_checks_the_certificate(tmp_path):
    subject = ["-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1"]
    request = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-keyout",
        "key",
        "-out",
        "cert",
    ]
    subprocess.run([*request, *subject], cwd=tmp_path, check=True, capture_output=True)
    port = free_port()
    options = f"--tls-port {port} --tls-cert-file cert --tls-key-file key --tls-auth-clients no"
    with closing(RedisServer(tmp_path, *options.split())) as server:
        url = f"rediss://127.0.0.1:{port}"
        transport = RedisTransport(
            f"{url}?ssl_ca_certs={tmp_path / 'cert'}", "run", 1, server.password
        )
        transport.send(chunk(4))
        assert transport.receive().id.sequence == 4
        with pytest.raises(ServiceError, match="certificate"):
            RedisTransport(url, "run", 1, server.password).ping()


@pytest.mark.parametrize("seed", range(5))
def test_the_ring_keeps_the_newest_in_flat_memory_and_restores_exactly(seed):
    random, ring, count = np.random.default_rng(seed), Ring(50, CPU), 0
    for size in random.integers(1, 80, size=8):
        ring.add({"x": torch.arange(count, count := count + size)})
        copy = Ring(50, CPU)
        copy.restore(RingState(**unpack(pack(ring.state().model_dump()))))
        drawn, same = (r.sample(2000, torch.Generator().manual_seed(0))["x"] for r in (ring, copy))
        assert set(drawn.tolist()) == set(range(max(0, count - 50), count))
        assert torch.equal(drawn, same) and copy.inserts == count
        assert ring.nbytes == 50 * 8
