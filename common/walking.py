"""Listing the files under a user's folder."""

import os
from collections.abc import Iterator
from pathlib import Path

from boxseek.common.errors import DataError

MAX_FOLDER_DEPTH = 32


def find_files(folder: Path, *, recursive: bool = True) -> list[Path]:
    """Every file under `folder`, sorted, without hidden ones and macOS's archive litter."""
    return list(_walk(Path(folder), (), recursive))


def _walk(folder: Path, ancestors: tuple[Path, ...], recursive: bool) -> Iterator[Path]:
    target = folder.resolve()
    if target in ancestors:  # a link back up the tree
        return
    if len(ancestors) > MAX_FOLDER_DEPTH:
        raise DataError(f"{folder}: folders nest over {MAX_FOLDER_DEPTH} deep. Flatten them.")
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise DataError(f"{folder}: can't be listed ({error.strerror}).") from error
    for entry in entries:
        if entry.name.startswith(".") or entry.name in ("__MACOSX", "lost+found"):
            continue
        if recursive and entry.is_dir():
            yield from _walk(folder / entry.name, (*ancestors, target), recursive)
        elif entry.is_file():
            yield folder / entry.name
