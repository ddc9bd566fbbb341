"""Helpers that tests in several folders share."""

import json
import subprocess
import sys
import time
from contextlib import suppress

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from boxseek.cluster.local.private_redis import find_redis_server, free_port

TINY = {
    "backbone.size": 112,
    "backbone.layers": [2],
    "neck.width": 32,
    "neck.channels": 16,
    "neck.updates": 60,
    "neck.learning_rate": 0.01,
    "agent.hidden": 64,
    "agent.lattice": 5,
    "rollout.episodes": 128,
    "rollout.chunk_steps": 8,
    "replay.warm_up": 1000,
    "replay.capacity": 8000,
    "learner.batch": 128,
    "learner.updates": 120,
    "learner.learning_rate": 0.003,
    "learner.publish_every": 20,
    "cluster.metrics_port": 0,
    "cluster.device": "cpu",  # only there does a seed repeat exactly; tests/cuda covers the GPU
}

BOXSEEK = [sys.executable, "-m", "boxseek"]


def set_flags(settings):
    return [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]


def run_boxseek(*args, **options):
    return subprocess.run([*BOXSEEK, *map(str, args)], capture_output=True, text=True, **options)


def wait_until(condition, seconds=120):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.05)
    return value


def logged(run, kind):
    """The rows of one kind in a run's metrics.jsonl, which may still be being written."""
    file = run / "metrics.jsonl"
    lines = file.read_text().split("\n")[:-1] if file.exists() else []
    return [row for row in map(json.loads, lines) if row["kind"] == kind]


class RedisServer:
    """An outside Redis with a password, that a test may restart."""

    password = "s3cret-pa55word"

    def __init__(self, folder, *options):
        self.port, self._folder, self._options = free_port(), folder, options
        self.url = f"redis://:{self.password}@127.0.0.1:{self.port}"
        self.client = redis.Redis.from_url(self.url, retry=Retry(NoBackoff(), 1))
        self.start()

    def start(self):
        flags = ["--bind", "127.0.0.1", "--port", self.port, "--requirepass", self.password]
        command = [find_redis_server(), *flags, "--save", "", *self._options]
        self._process = subprocess.Popen(
            list(map(str, command)), cwd=self._folder, stdout=subprocess.DEVNULL
        )
        wait_until(self._answers)

    def _answers(self):
        with suppress(redis.ConnectionError):
            return self.client.ping()

    def close(self):
        self._process.kill()
        self._process.wait()
