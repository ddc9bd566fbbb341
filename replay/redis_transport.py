"""The transport over Redis: a stream of chunks and a hash of weights, under a prefix per run."""

import inspect
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import parse_qs, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from boxseek.common.errors import ServiceError
from boxseek.replay.messages import Chunk, ChunkId, Weights

WAIT_SECONDS = 0.5
SOCKET_SECONDS = 10
# Each write renews this, so the keys of a run that was killed outright go by themselves.
EXPIRY_SECONDS = 600


class RedisTransport:
    """Implements `ReplayTransport`. It pickles as its address, and never shows the password."""

    def __init__(self, url: str, run_id: str, backlog: int, password: str | None = None) -> None:
        self._arguments = (url, run_id, backlog, password)
        self._backlog = backlog
        self.stream_key = f"boxseek:{{{run_id}}}:chunks"
        self.weights_key = f"boxseek:{{{run_id}}}:weights"
        try:
            parts = urlsplit(url)
            self.address = f"{parts.hostname or parts.path}:{parts.port or 6379}"
            self._client: Any = redis.Redis.from_url(
                url,
                password=password,
                protocol=2,
                socket_timeout=SOCKET_SECONDS,
                socket_connect_timeout=SOCKET_SECONDS / 2,
                retry=Retry(NoBackoff(), 1),
            )
        except ValueError:
            # The parser's own message may quote a piece of the password.
            raise ServiceError(
                "The Redis URL can't be read. Write it as redis://host:port/db, or rediss:// for "
                "TLS, and percent-encode any password in it."
            ) from None
        if unknown := sorted(parse_qs(parts.query).keys() - _url_options(parts.scheme)):
            raise ServiceError(
                f"The Redis URL can't have the option {unknown[0]}. For TLS, begin it with "
                "rediss://, which also takes redis-py's ssl_ options."
            )

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), self._arguments

    def ping(self) -> None:
        with self._reported():
            self._client.ping()

    def check(self) -> None:
        """Use every command of a run, since a replica or a narrow ACL still answers a PING."""
        self.ping()
        self.publish(Weights(0, 0, {}))
        self.newer_weights(None)
        self.wait_for_room()
        self.send(Chunk(ChunkId(0, 0, 0), {}))
        self.receive()
        self.remove_keys()

    def wait_for_room(self) -> bool:
        deadline, pause = time.monotonic() + WAIT_SECONDS, 0.002
        with self._reported():
            while self._client.xlen(self.stream_key) >= self._backlog:
                if time.monotonic() > deadline:
                    return False
                time.sleep(pause)
                pause = min(2 * pause, 0.1)
        return True

    def send(self, chunk: Chunk) -> None:
        with self._reported():
            write = self._client.pipeline().xadd(self.stream_key, {"chunk": chunk.pack()})
            write.expire(self.stream_key, EXPIRY_SECONDS).execute()

    def receive(self) -> Chunk | None:
        # Entries are deleted as they are read, so there is no cursor for a restart to invalidate.
        with self._reported():
            reply = self._client.xread({self.stream_key: 0}, 1, int(WAIT_SECONDS * 1000))
            if not reply:
                return None
            [[_, [(entry, fields)]]] = reply
            self._client.xtrim(self.stream_key, minid=_after(entry), approximate=False)
        return Chunk.unpack(fields[b"chunk"])

    def publish(self, weights: Weights) -> None:
        fields = {"version": weights.version, "weights": weights.pack()}
        with self._reported():
            write = self._client.pipeline().hset(self.weights_key, mapping=fields)
            write.expire(self.weights_key, EXPIRY_SECONDS).execute()

    def published_version(self) -> int | None:
        with self._reported():
            version = self._client.hget(self.weights_key, "version")
        return None if version is None else int(version)

    def newer_weights(self, version: int | None) -> Weights | None:
        if self.published_version() == version:
            return None
        with self._reported():
            packed = self._client.hget(self.weights_key, "weights")
        return None if packed is None else Weights.unpack(packed)

    def remove_keys(self) -> None:
        with self._reported():
            self._client.delete(self.stream_key, self.weights_key)

    @contextmanager
    def _reported(self) -> Iterator[None]:
        try:
            yield
        except redis.AuthenticationError:
            raise ServiceError(
                f"Redis at {self.address} refused the password. Set BOXSEEK_REDIS_PASSWORD."
            ) from None
        except redis.OutOfMemoryError:
            raise ServiceError(
                f"Redis at {self.address} is full. Raise its maxmemory, or lower replay.backlog."
            ) from None
        except (redis.RedisError, TypeError, ValueError) as error:  # the last two from URL options
            # A pipeline's error quotes its command, which may hold the weights.
            cause = str(error).rpartition("caused error: ")[2].rstrip(".")[:200]
            remedy = (
                "It must be a primary and not a Redis Cluster, and allow this user boxseek:* keys."
                if isinstance(error, redis.ResponseError)
                else "Check that it is running, and the --redis URL."
            )
            raise ServiceError(
                f"Redis at {self.address} can't be used ({cause}). {remedy}"
            ) from None


def _url_options(scheme: str) -> set[str]:
    """redis-py passes any other to its connection, which fails or reads replies differently."""
    tls = inspect.signature(redis.SSLConnection).parameters if scheme == "rediss" else ()
    usual = {"db", "username", "password", "client_name", "health_check_interval"}
    sockets = {"socket_timeout", "socket_connect_timeout", "socket_keepalive", "retry_on_timeout"}
    return usual | sockets | {name for name in tls if name.startswith("ssl_")}


def _after(entry: bytes) -> str:
    milliseconds, sequence = entry.decode().split("-")
    return f"{milliseconds}-{int(sequence) + 1}"
