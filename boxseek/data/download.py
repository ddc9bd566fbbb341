"""Fetching the official VOC 2007 files."""

import shutil
import sys
import tarfile
from pathlib import Path

from filelock import FileLock

from boxseek.common.errors import DataError
from boxseek.common.files import cache_home

VOC2007_URL = "https://thor.robots.ox.ac.uk/pascal/VOC/voc2007"
VOC2007_ARCHIVES = {
    "VOCtrainval_06-Nov-2007.tar": "md5:c52e279531787c972589f7e41ab4ae64",
    "VOCtest_06-Nov-2007.tar": "md5:b6e924de25625d8de591ea690078ad9f",
}


def fetch_voc2007() -> Path:
    """The folder of trainval and test. It appears only once both are verified and unpacked."""
    home = cache_home() / "datasets"
    folder, staging = home / "VOC2007", home / "VOC2007.partial"
    if folder.is_dir():
        return folder
    try:
        home.mkdir(parents=True, exist_ok=True)
        with FileLock(home / "VOC2007.lock"):
            if not folder.is_dir():
                for name, checksum in VOC2007_ARCHIVES.items():
                    _unpack(_download(name, checksum, staging), staging)
                (staging / "VOCdevkit" / "VOC2007").rename(folder)
                shutil.rmtree(staging)
    except (OSError, tarfile.TarError) as error:
        raise DataError(
            f"VOC 2007 can't be unpacked in {home} ({error}). "
            "Free 2 GB there, or set BOXSEEK_CACHE to another folder."
        ) from error
    return folder


def _unpack(file: Path, folder: Path) -> None:
    """Plain files only, and only into `folder`. Before 3.11.4, `extractall` can't promise that."""
    with tarfile.open(file) as archive:
        for member in archive:
            target = (folder / member.name).resolve()
            if not target.is_relative_to(folder.resolve()):
                raise DataError(f"{file}: holds {member.name!r}, which leads outside its folder.")
            if member.isfile() and (content := archive.extractfile(member)):
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(content.read())


def _download(name: str, checksum: str, folder: Path) -> Path:
    import pooch  # slow to import, and needed once

    url = f"{VOC2007_URL}/{name}"
    print(f"Fetching {url}", file=sys.stderr)
    pooch.get_logger().setLevel("WARNING")
    try:
        return Path(pooch.retrieve(url, checksum, name, folder, progressbar=sys.stderr.isatty()))
    except ValueError as error:
        raise DataError(f"{url}: does not match the official checksum. Try again.") from error
    except OSError as error:
        raise DataError(
            f"{url}: the download failed ({error}). Try again, or put the file in {folder}."
        ) from error
