"""Clearing up that happens however this process ends, SIGKILL included."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def guard(script: str, *arguments: object) -> Iterator[None]:
    """Run a script whose `read` returns when the block ends, or fails when we are killed.

    It has its own session, so that Ctrl-C leaves it be while we write a checkpoint.
    """
    shell = subprocess.Popen(
        ["sh", "-c", script, "boxseek-guard", *map(str, arguments)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        yield
    finally:
        shell.communicate(b"\n")


@contextmanager
def private_folder() -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix="boxseek-"))
    # After a SIGKILL, Ray's processes write their last logs here for a moment more.
    with guard('read -r _ || sleep 3; rm -rf "$1"', folder):
        yield folder
