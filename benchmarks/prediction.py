"""File to boxes, beside torchvision's Faster R-CNN and SSD300.

python -m benchmarks.prediction PHOTOS [--fast RUN] [--count 1000]

PHOTOS is a folder of JPEGs of about 500 px, such as VOC's.
"""

import argparse
import itertools
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from PIL import Image

import boxseek
from benchmarks.common import median_seconds, show, wall_seconds
from benchmarks.peer_detectors import PEERS, load_peer
from boxseek.common.images import find_images
from boxseek.compute.threads import map_on_cores

FEW = 20  # photographs timed one by one; a peer's rate over a folder is taken from them too


def median_each(detect: Callable[[Path], object], files: Sequence[Path]) -> float:
    turn = itertools.cycle(files)
    return median_seconds(lambda: detect(next(turn)), repeats=len(files))


def make_folders(photos: Path, folder: Path, count: int) -> dict[str, list[Path]]:
    small, large = find_images(photos)[-count:], []
    for index, photo in enumerate(small[:FEW]):
        large.append(folder / f"{index}.jpg")
        Image.open(photo).resize((4000, 3000), Image.Resampling.BILINEAR).save(
            large[-1], quality=92
        )
    folders = {}
    for size, sources in {"500 px": small, "12 MP": large}.items():
        (folder / size).mkdir()
        folders[size] = [folder / size / f"{index:05}.jpg" for index in range(count)]
        for link, source in zip(folders[size], itertools.cycle(sources)):
            link.symlink_to(source.absolute())
    return folders


def compare(preset: str, model: Path | None, folders: dict[str, list[Path]]) -> None:
    detector, cores = boxseek.Detector.load(model, device="cpu"), torch.get_num_threads()
    predict = ("-m", "boxseek", "predict", "--json", *(("--model", model) if model else ()))
    first = folders["500 px"][0]
    torch.set_num_threads(1)
    tries = {bf16: load_peer(preset, bf16) for bf16 in (False, True)}
    bf16 = min(tries, key=lambda key: median_each(tries[key], [first]))
    peer = tries[bf16]
    print(f"\n{preset}, beside {PEERS[preset][0]} in {'bf16' if bf16 else 'fp32'}")

    def row(name: str, ours: float, theirs: float) -> None:
        show(name, ours, "s", f"peer {theirs:.3g} s: {theirs / ours:.1f} times as fast")

    for size, files in folders.items():
        torch.set_num_threads(1)
        few = files[:FEW]
        ours = median_each(detector.predict, few)
        row(f"{size}, one image, API, one thread", ours, median_each(peer, few))
        torch.set_num_threads(cores)
        theirs = median_seconds(lambda: list(map_on_cores(peer, few)), 1)  # noqa: B023
        theirs *= len(files) / len(few)
        ours = median_seconds(lambda: detector.predict(files), 1, 0)  # noqa: B023
        row(f"{size}, {len(files):,} images, API, {cores} cores", ours, theirs)
        start = wall_seconds("-m", "benchmarks.peer_detectors", preset, int(bf16), files[0])
        row(
            f"{size}, one image, command line, from start-up",
            wall_seconds(*predict, files[0]),
            start,
        )
        ours = wall_seconds(*predict, files[0].parent)
        row(f"{size}, {len(files):,} images, command line", ours, start + theirs)


def main(photos: Path, fast: Path | None, count: int) -> None:
    show("boxseek --help", median_seconds(lambda: wall_seconds("-m", "boxseek", "--help")), "s")
    with tempfile.TemporaryDirectory() as folder:
        folders = make_folders(photos, Path(folder), count)
        compare("default", None, folders)
        if fast:
            compare("fast", fast, folders)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--fast", type=Path, help="a run of the fast preset")
    parser.add_argument("--count", type=int, default=1000, help="images in a folder")
    return parser.parse_args()


if __name__ == "__main__":
    main(**vars(parse_arguments()))
