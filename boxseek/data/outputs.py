"""Writing into a user's folder without replacing any file that boxseek did not write."""

import json
import os
import shutil
import tempfile
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, BinaryIO

from boxseek.common.errors import DataError
from boxseek.common.files import check_writable, file_digest
from boxseek.data.layout import absolute
from boxseek.data.problems import some

MANIFEST = ".boxseek-outputs"
_DISK_BLOCK = 4096


class OutputFolder:
    """`claim` every name before the work, and then `write` or `create` each.

    A hidden manifest lists the SHA-256 of what was written. A file that no longer matches it,
    such as a label that someone has corrected, belongs to the user.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._digests: dict[str, str] = {}
        with suppress(FileNotFoundError, NotADirectoryError):
            for line in (path / MANIFEST).read_bytes().splitlines():
                with suppress(ValueError, TypeError):  # a line that a crash cut short
                    name, digest = json.loads(line)
                    self._digests[name] = digest

    def wrote(self, name: Path) -> bool:
        """Whether this file is just as boxseek left it."""
        path, digest = self.path / name, self._digests.get(name.as_posix())
        return (
            bool(digest)
            and path.is_file()
            and not path.is_symlink()
            and file_digest(path) == digest
        )

    def claim(self, names: Sequence[Path], extra_bytes: int = 0) -> None:
        """Raise DataError unless all these files can be written, with `extra_bytes` to spare."""
        try:
            present = [name for name in names if _exists(self.path / name)]
            self._refuse_foreign(present)
            subfolders = {(self.path / name).parent for name in names}
            for folder in {self.path, *filter(Path.is_dir, subfolders)}:
                with _blaming(folder):
                    check_writable(folder)
            if (self.path / MANIFEST).exists():
                (self.path / MANIFEST).open("ab").close()
            free = shutil.disk_usage(self.path).free
        except OSError as error:
            raise DataError(
                f"{error.filename}: can't be written ({error.strerror}). Choose another place."
            ) from error
        if free < (needed := extra_bytes + _DISK_BLOCK * (len(names) - len(present))):
            raise DataError(
                f"{self.path}: its disk has {free / 1e6:,.1f} MB free, and this needs at least "
                f"{needed / 1e6:,.1f} MB. Make room, or choose another place."
            )

    def write(self, name: Path, content: bytes) -> None:
        with self.create(name) as file:
            file.write(content)

    @contextmanager
    def create(self, name: Path) -> Iterator[BinaryIO]:
        """A file that takes its name only once it is whole."""
        path = self.path / name
        partial = path.with_name(f".{uuid.uuid4().hex}.partial")
        with _blaming(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with partial.open("wb") as file:
                    yield file
                digest = file_digest(partial)
                if _exists(path):  # it may have been edited since it was claimed
                    self._refuse_foreign([name])
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
            if self._digests.get(key := name.as_posix()) != digest:
                self._digests[key] = digest
                with (self.path / MANIFEST).open("a") as manifest:
                    manifest.write("\n" + json.dumps([key, digest]))

    @contextmanager
    def scratch(self) -> Iterator[IO[bytes]]:
        """A temporary file on the same disk, since /tmp may be in memory."""
        file = tempfile.TemporaryFile(dir=self.path)  # noqa: SIM115
        try:
            yield file
        finally:
            with _blaming(self.path):  # a write that found the disk full fails again here
                file.close()

    def _refuse_foreign(self, present: Iterable[Path]) -> None:
        if foreign := [self.path / name for name in present if not self.wrote(name)]:
            raise DataError(
                f"{some(foreign)}: not written by boxseek, or changed since, so it won't be "
                "replaced. Choose another place, or move what is there."
            )


def common_folder(images: Sequence[Path]) -> Path:
    """The deepest folder that holds them all, as an absolute path."""
    return Path(os.path.commonpath({absolute(image).parent for image in images}))


def relative_paths(images: Sequence[Path], top: Path | None = None) -> list[Path]:
    top = top or common_folder(images)
    return [absolute(image).relative_to(top) for image in images]


def output_names(
    images: Sequence[Path], suffix: str, *, reserved: str = "", top: Path | None = None
) -> dict[Path, Path]:
    """A relative path for each image's output, and never one for two images.

    Subfolders of `top`, or else of the images' common folder, are kept. Where `a.jpg` lies beside
    `a.png`, they get `a.jpg.xml` and `a.png.xml`.
    """
    relative = relative_paths(images, top)
    names = [path.with_suffix(suffix) for path in relative]
    crowded = Counter(str(name).casefold() for name in names)
    for index, (path, name) in enumerate(zip(relative, names, strict=True)):
        if crowded[str(name).casefold()] > 1 or name.name == reserved:
            names[index] = path.with_name(path.name + suffix)
    refuse_clashes(names)
    return dict(zip(images, names, strict=True))


def refuse_clashes(names: Iterable[Path]) -> None:
    if clashes := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(f"Two images would both be written to {some(clashes)}. Rename one.")


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """Name `path` in an OSError, which would name a temporary file or none."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def _exists(path: Path) -> bool:
    """True for a broken link too. Raises where no file could have this path."""
    try:
        path.lstat()
    except FileNotFoundError:
        return False
    return True
