"""Processes and folders that can't outlive this process, even if it gets SIGKILL.

This file also runs as a script. The script reads what to clear up from a pipe, one JSON value
a line, and clears it up at an empty line or when the pipe closes.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

import psutil


class Watchdog:
    """Use it with `contextlib.closing`."""

    def __init__(self) -> None:
        self._children: list[subprocess.Popen[bytes]] = []
        self._script = subprocess.Popen(
            [sys.executable, __file__], stdin=subprocess.PIPE, bufsize=0, start_new_session=True
        )

    def folder(self, parent: str | None = None) -> Path:
        """A new temporary folder, with mode 0700."""
        folder = tempfile.mkdtemp(prefix="boxseek-", dir=parent)
        self._watch(folder)
        return Path(folder)

    def popen(self, command: list[str], **options: Any) -> subprocess.Popen[bytes]:
        """Start a process in a new session, which marks its descendants and spares it Ctrl-C."""
        self._children.append(child := subprocess.Popen(command, start_new_session=True, **options))
        self._watch(child.pid)
        return child

    def close(self) -> None:
        self._script.communicate(b"\n")
        for child in self._children:
            child.kill()  # in case the script itself was killed
            child.wait()

    def _watch(self, item: int | str) -> None:
        assert self._script.stdin
        self._script.stdin.write(f"{json.dumps(item)}\n".encode())


def _kill_sessions(sessions: list[int]) -> bool:
    """Returns whether any process was still alive in them."""
    found = False
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if os.getsid(process.pid) in sessions and process.status() != psutil.STATUS_ZOMBIE:
                process.kill()
                found = True
    return found


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # Slurm and systemd signal a whole job at once
    watched = [json.loads(line) for line in takewhile(str.strip, sys.stdin)]
    while _kill_sessions([item for item in watched if isinstance(item, int)]):
        time.sleep(0.05)
    for path in (item for item in watched if isinstance(item, str)):
        shutil.rmtree(path, ignore_errors=True)
