"""Writing files so that a reader sees the old contents or the new, never a part."""

import hashlib
import os
import tempfile
import uuid
from pathlib import Path


def cache_home() -> Path:
    """Where features and downloaded data sets are kept."""
    if chosen := os.environ.get("BOXSEEK_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "boxseek"


def check_writable(folder: Path) -> None:
    """Make `folder`, and raise OSError if it is read-only or its disk is full."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=folder) as file:
        file.write(bytes(4096))


def write_atomically(path: Path, content: bytes | str, *, durable: bool = True) -> None:
    """Replace `path`. With `durable`, the new contents also outlast a power cut."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
