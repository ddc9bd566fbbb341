"""The backbone's tokens on disk, one file an image, in a cache of bounded size.

A file is an .npy array followed by its checksum. A run that trains on some files holds a lease:
a list of them, and a file lock, which the system drops when the process dies.
"""

import errno
import io
import json
import os
import shutil
import time
import uuid
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import filelock
import numpy as np
import xxhash
from numpy.typing import NDArray

from boxseek.common.errors import ConfigError, RunError
from boxseek.common.files import cache_home, check_writable, write_atomically

GB = 10**9
DEFAULT_LIMIT_GB = 20
CHECKSUM_BYTES = 8
BLOCK_BYTES = 4096  # allowed for each file's header, checksum and rounding on disk
ABANDONED_SECONDS = 3600  # a half-written file this old has no writer


class FeatureCache:
    """Arrays by key, where a key is the digest of an image's file.

    Call `reserve`, store what is `missing`, then read. Reads are memory-mapped, so a cache larger
    than memory streams from disk.
    """

    def __init__(self, name: str) -> None:
        self._root = cache_home() / "features"
        self._name = name
        self._leases: list[filelock.BaseFileLock] = []

    def __contains__(self, key: str) -> bool:
        """Reads the whole file, since a damaged one does not count."""
        try:
            content = memoryview(self._path(key).read_bytes())
        except OSError:
            return False
        return content[-CHECKSUM_BYTES:] == xxhash.xxh3_64_digest(content[:-CHECKSUM_BYTES])

    def __getitem__(self, key: str) -> NDArray[np.int8]:
        return np.asarray(np.load(self._path(key), mmap_mode="r"))

    def __setitem__(self, key: str, tokens: NDArray[np.int8]) -> None:
        array = io.BytesIO()
        np.save(array, tokens)
        content = array.getvalue()
        try:
            write_atomically(
                self._path(key), content + xxhash.xxh3_64_digest(content), durable=False
            )
        except OSError as error:
            raise self._unwritable(error) from error

    def missing(self, keys: Iterable[str]) -> list[str]:
        """The keys whose files are absent or damaged, in their order."""
        keys = list(keys)
        with ThreadPoolExecutor(4) as readers:
            found = readers.map(self.__contains__, keys)
            return [key for key, is_whole in zip(keys, found, strict=True) if not is_whole]

    def reserve(self, keys: Iterable[str], bytes_each: int) -> None:
        """Make room for `keys`, and keep them from eviction for as long as this object lives."""
        keys, limit = list(keys), _limit_bytes()
        try:
            check_writable(self._root / self._name)
            with filelock.FileLock(self._root / ".lock"):  # one process evicts at a time
                self._take_lease(keys, bytes_each)
                _make_room(self._root, limit)
        except OSError as error:
            if self.missing(keys):  # a read-only cache that holds everything will do
                self._leases.clear()
                raise self._unwritable(error) from error

    def _take_lease(self, keys: list[str], bytes_each: int) -> None:
        paths = [self._path(key) for key in keys]
        sizes = {str(path.relative_to(self._root)): bytes_each + BLOCK_BYTES for path in paths}
        lease = self._root / ".leases" / f"{uuid.uuid4().hex}.json"
        write_atomically(lease, json.dumps(sizes), durable=False)
        self._leases.append(_lock_of(lease))
        self._leases[-1].acquire()
        for path in paths:
            with suppress(OSError):
                os.utime(path)  # eviction goes by this time

    def _path(self, key: str) -> Path:
        return self._root / self._name / key[:2] / f"{key}.npy"

    def _unwritable(self, error: OSError) -> RunError:
        return RunError(
            f"{self._root}: the feature cache can't be written ({error.strerror}). Make room, or "
            "set BOXSEEK_CACHE to a folder on another disk."
        )


def _limit_bytes() -> float:
    text = os.environ.get("BOXSEEK_CACHE_GB") or DEFAULT_LIMIT_GB
    with suppress(ValueError):
        if float(text) >= 0:
            return float(text) * GB
    raise ConfigError(f"BOXSEEK_CACHE_GB should be a number of gigabytes, not {text!r}.")


def _make_room(root: Path, limit: float) -> None:
    """Evict the least recently used files until those that live runs need will fit.

    Leased files stay even if they alone pass `limit`. If the disk is too small, nothing goes.
    """
    leased, stored = _leased_files(root), dict(_stored_files(root))
    to_come = sum(size for path, size in leased.items() if path not in stored)
    spare = sorted(stored.keys() - leased.keys(), key=lambda path: stored[path].st_mtime)
    free = shutil.disk_usage(root).free
    if to_come > (room := free + sum(stored[path].st_size for path in spare)):
        shortfall = f"it needs {to_come / GB:.3g} GB more, and the disk has {room / GB:.3g} GB"
        raise OSError(errno.ENOSPC, shortfall)
    total = to_come + sum(status.st_size for status in stored.values())
    excess = max(total - limit, to_come - free)
    for path in spare:
        if excess <= 0:
            break
        with suppress(OSError):  # in a shared cache, it may be another user's
            path.unlink()
            excess -= stored[path].st_size


def _leased_files(root: Path) -> dict[Path, int]:
    """What live runs need, with each file's expected size. Deletes the leases of dead ones."""
    sizes: dict[Path, int] = {}
    for lease in (root / ".leases").glob("*.json"):
        lock = _lock_of(lease)
        try:
            with lock:
                lease.unlink()
            Path(lock.lock_file).unlink(missing_ok=True)
        except (filelock.Timeout, PermissionError):
            sizes |= {root / name: size for name, size in json.loads(lease.read_bytes()).items()}
    return sizes


def _lock_of(lease: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(lease.with_suffix(".lock"), timeout=0, thread_local=False)


def _stored_files(root: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """Only files named as the cache names them, since any of these may be deleted."""
    for path in root.glob("*/??/*"):
        with suppress(FileNotFoundError):
            status = path.stat()
            is_array = path.suffix == ".npy" and path.name.startswith(path.parent.name)
            is_old = time.time() - status.st_mtime > ABANDONED_SECONDS
            if is_array or (path.suffix == ".partial" and is_old):
                yield path, status
