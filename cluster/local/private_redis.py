"""A Redis of our own, that can't outlive us."""

import secrets
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from boxseek.cluster.local.watchdog import Watchdog
from boxseek.common.errors import ServiceError
from boxseek.replay.redis_transport import RedisTransport

START_SECONDS = 10


def find_redis_server() -> str | None:
    return shutil.which("redis-server") or shutil.which("valkey-server")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def private_redis() -> Iterator[str]:
    """Yields the URL of a server on loopback, with a password that only this process knows."""
    server = find_redis_server()
    if server is None:
        raise ServiceError(
            "The ray engine needs Redis, and neither redis-server nor valkey-server is on PATH. "
            "Install one, pass --redis URL, or use --engine inline."
        )
    port, password = free_port(), secrets.token_hex(16)
    url = f"redis://:{password}@127.0.0.1:{port}"
    with closing(Watchdog()) as watchdog:
        folder = watchdog.folder()
        (folder / "redis.conf").write_text(
            f'bind 127.0.0.1\nport {port}\nrequirepass {password}\nsave ""\n'
            "maxmemory-policy noeviction\n"
        )
        watchdog.popen([server, "redis.conf"], cwd=folder, stdout=subprocess.DEVNULL)
        _wait_until_up(RedisTransport(url, "start", backlog=1))
        yield url


def _wait_until_up(transport: RedisTransport) -> None:
    deadline = time.monotonic() + START_SECONDS
    while True:
        try:
            return transport.ping()
        except ServiceError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.02)
