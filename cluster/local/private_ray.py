"""A Ray of our own, on loopback only. Every use of Ray's private names is in this file.

Ray is imported inside the functions, because it reads the environment when it is imported.
"""

import logging
import os
import secrets
import site
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

from boxseek.cluster.local.watchdog import Watchdog
from boxseek.common.environment import environment, patient_threads
from boxseek.common.files import cache_home

# Larger objects go to files, so this bounds memory and not the size of the data.
OBJECT_STORE_BYTES = 2**30
# A socket's path holds 103 bytes on macOS. Our folder and Ray's own names take up to 88.
MAX_TMPDIR_BYTES = 15
LOOPBACK = {
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),  # one for the process, since Ray reads it only once
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}


def private_home(folder: Path) -> dict[str, str]:
    """Variables that make `folder` a process's home, but keep the user's packages and caches."""
    return {
        "HOME": str(folder),
        "PYTHONUSERBASE": site.getuserbase(),
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache"),
        "BOXSEEK_CACHE": str(cache_home().absolute()),
    }


@contextmanager
def loopback_settings(watchdog: Watchdog, variables: Mapping[str, str] = {}) -> Iterator[Path]:
    """A Ray started in this block stays on loopback. Its processes also get `variables`."""
    fits = len(os.fsencode(tempfile.gettempdir())) <= MAX_TMPDIR_BYTES
    folder = watchdog.folder(None if fits else "/tmp")
    # With this file in its home, Ray skips asking the cloud's metadata address where it runs.
    (folder / "ray_bootstrap_config.yaml").write_text("{}")

    def popen(command: list[str], env: dict[str, str], **options: Any) -> object:
        return watchdog.popen(command, env={**env, **private_home(folder), **variables}, **options)

    # Ray opens its own folder to everyone, but makes it inside RAY_TMPDIR, which stays closed.
    with environment(LOOPBACK | {"RAY_TMPDIR": str(folder)} | patient_threads()):
        from ray._private import ray_constants, services

        # The caller may have imported Ray already, and so fixed these two constants.
        with (
            mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
            mock.patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
            mock.patch.object(services, "ConsolePopen", popen),
        ):
            yield folder


@contextmanager
def private_ray(cpus: int, gpus: int, variables: Mapping[str, str]) -> Iterator[None]:
    """Run a one-node Ray. The caller's environment differs only while it starts."""
    with closing(Watchdog()) as watchdog, ExitStack() as stack:
        with loopback_settings(watchdog, variables):
            import ray

            stack.callback(ray.shutdown)
            ray.init(
                "local",
                num_cpus=cpus,
                num_gpus=gpus,
                object_store_memory=OBJECT_STORE_BYTES,
                object_spilling_directory=str(watchdog.folder() / "objects"),
                include_dashboard=False,
                logging_level=logging.ERROR,
                log_to_driver=False,
            )
        yield


def free_resources_by_node() -> dict[str, dict[str, float]]:
    """Ray's public functions give only the whole cluster's sum."""
    from ray._private.state import available_resources_per_node

    return dict(available_resources_per_node())


def resolve_address(address: str) -> str | None:
    """The host and port that `ray.init(address)` would connect to."""
    from ray._private.services import canonicalize_bootstrap_address

    return canonicalize_bootstrap_address(address)
