"""File to boxes, and accuracy, beside YOLO11n.

python -m benchmarks.prediction VOC2007 YOLO [--model RUN]... [--count 200] [--accuracy]

YOLO is the folder of the peer's OpenVINO model. Times are on VOC's test pictures. With no
--model, it is the packaged one.
"""

import argparse
import statistics
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import boxseek
from benchmarks.common import median_seconds, show, wall_seconds
from benchmarks.yolo import Yolo
from boxseek.data.dataset import Dataset
from boxseek.evaluation.result import Result
from boxseek.runs.model import PACKAGED_MODEL

FEW = 20  # pictures that are timed one by one


def make_pictures(dataset: Dataset, folder: Path, count: int) -> dict[str, list[Path]]:
    """Each kind has a folder of its own."""
    by_crowd = sorted(dataset, key=lambda sample: len(sample.xyxy))
    usual = [sample.path for sample in dataset.samples[-count:]]
    kinds = {
        "500 px": usual,
        "Crowded": [one.path for one in by_crowd[-FEW:]],
        "12 MP": usual[:FEW],
    }
    pictures = {}
    for kind, sources in (kinds | {"Empty": usual[:FEW]}).items():
        (folder / kind).mkdir()
        pictures[kind] = [folder / kind / f"{index:05}.jpg" for index in range(len(sources))]
        for file, source in zip(pictures[kind], sources, strict=True):
            if kind == "12 MP":
                Image.open(source).resize((4000, 3000), Image.Resampling.BILINEAR).save(
                    file, quality=92
                )
            elif kind == "Empty":
                Image.open(source).resize((1, 1)).resize((500, 375)).save(file)
            else:
                file.symlink_to(source.absolute())
    return pictures


def row(name: str, ours: float, theirs: float) -> None:
    show(
        name, 1000 * ours, "ms", f"YOLO11n {1000 * theirs:,.0f}: {ours / theirs:.2f} times its time"
    )


def compare_speed(model: Path, yolo: Path, pictures: dict[str, list[Path]]) -> None:
    cores = torch.get_num_threads()
    torch.set_num_threads(1)
    detectors = boxseek.Detector.load(model, device="cpu").predict, Yolo(yolo)
    for kind, files in pictures.items():
        seconds: tuple[list[float], ...] = ([], [])
        for file in files[:FEW]:  # in turns, so that both meet the same machine
            for detect, times in zip(detectors, seconds, strict=True):
                started = time.perf_counter()
                detect(file)
                times.append(time.perf_counter() - started)
        row(f"{kind}, one thread, API", *map(statistics.median, seconds))

    torch.set_num_threads(cores)
    detectors = boxseek.Detector.load(model, device="cpu").predict, Yolo(yolo, cores).predict
    ours = ("-m", "boxseek", "predict", "--json", "--device=cpu", "--model", model)
    commands = ours, ("-m", "benchmarks.yolo", yolo)
    for kind in ("500 px", "12 MP"):
        files = pictures[kind]
        for detect in detectors:
            detect(files[: 2 * cores])
        each = (median_seconds(partial(one, files), 1, 0) / len(files) for one in detectors)
        row(f"{kind}, each of {len(files)}, {cores} cores, API", *each)
        each = (wall_seconds(*one, files[0].parent) / len(files) for one in commands)
        row(f"{kind}, each of {len(files)}, {cores} cores, command line", *each)
        first = (median_seconds(partial(wall_seconds, *one, files[0]), 3, 0) for one in commands)
        row(f"{kind}, start-up to the first box, command line", *first)


def show_accuracy(name: str, result: Result) -> None:
    note = f"COCO's AP50 {100 * result.coco['ap50']:.1f} and AP {100 * result.coco['ap']:.1f}"
    show(f"{name} on {result.images:,} test images", 100 * result.map, "mAP", note)


def score_yolo(yolo: Path, dataset: Dataset) -> Result:
    peer = Yolo(yolo, torch.get_num_threads())
    ids = np.array([dataset.classes.index(n) if n in dataset.classes else -1 for n in peer.classes])
    found = peer.predict([sample.path for sample in dataset], confidence=0.001)
    renamed = (replace(one, class_id=ids[one.class_id]) for one in found)
    return Result.of(dataset, [one[one.class_id >= 0] for one in renamed])


def main(voc: Path, yolo: Path, models: list[Path] | None, count: int, accuracy: bool) -> None:
    dataset = boxseek.load_dataset(voc, "test")
    show("boxseek --help", median_seconds(lambda: wall_seconds("-m", "boxseek", "--help")), "s")
    with tempfile.TemporaryDirectory() as folder:
        pictures = make_pictures(dataset, Path(folder), count)
        for model in models or [PACKAGED_MODEL]:
            print(f"\n{model}")
            compare_speed(model, yolo, pictures)
            if accuracy:
                show_accuracy(model.name, boxseek.evaluate(voc, model=model, quiet=True))
    if accuracy:
        show_accuracy("YOLO11n, trained on COCO,", score_yolo(yolo, dataset))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voc", type=Path)
    parser.add_argument("yolo", type=Path)
    parser.add_argument("--model", dest="models", type=Path, action="append")
    parser.add_argument("--count", type=int, default=200, help="pictures in the timed folder")
    parser.add_argument("--accuracy", action="store_true", help="also score all on the test split")
    return parser.parse_args()


if __name__ == "__main__":
    main(**vars(parse_arguments()))
