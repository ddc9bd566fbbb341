"""A Ray of our own, that listens on loopback only and calls nobody."""

import logging
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import psutil

from boxseek.cluster.local.watchdog import guard
from boxseek.common.environment import environment, patient_threads
from boxseek.common.files import cache_home

# Ray reads its token once in a process, so every private Ray of this process has the same.
_TOKEN = secrets.token_hex(32)
# Larger objects go to files in Ray's folder, so this bounds memory and not the size of the data.
OBJECT_STORE_BYTES = 2**30


def loopback_environment(folder: Path) -> dict[str, str]:
    """The variables for any Ray process that must not reach past loopback."""
    # With this file in its home, Ray skips asking the cloud's metadata address where it runs.
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    caches = os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache")
    return {
        "HOME": str(folder),
        "XDG_CACHE_HOME": caches,  # where Hugging Face and torch keep their downloads
        "BOXSEEK_CACHE": str(cache_home().absolute()),
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": _TOKEN,
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "disabled",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    }


@contextmanager
def loopback_settings(folder: Path) -> Iterator[None]:
    """Apply `loopback_environment` to this process, and give its environment back afterwards."""
    with environment(loopback_environment(folder) | patient_threads()):
        from ray._private import ray_constants

        # Ray reads these two when it is imported, which the caller may have done already.
        with mock.patch.multiple(
            ray_constants, ENABLE_RAY_CLUSTER=False, RAY_ENABLE_UV_RUN_RUNTIME_ENV=False
        ):
            yield


@contextmanager
def private_ray(folder: Path, cpus: int) -> Iterator[None]:
    """Start a one-node Ray with its files in `folder`. It ends even if we are killed."""
    with loopback_settings(folder):
        import ray

        try:
            ray.init(
                "local",
                num_cpus=cpus,
                object_store_memory=OBJECT_STORE_BYTES,
                include_dashboard=False,
                logging_level=logging.ERROR,
                log_to_driver=False,
                _temp_dir=str(folder),
            )
            with guard('read -r _ || kill -9 "$@"', *_agents()):
                yield
        finally:
            ray.shutdown()


def _agents() -> list[int]:
    """Ray's other processes die with us, but the raylet's two agents would stay for a minute."""
    found = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            title = " ".join(process.cmdline()[:3])
            if "agent" in title.lower() and process.parents()[0].name() == "raylet":
                found.append(process.pid)
    return found
