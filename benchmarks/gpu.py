"""Rollout, learner and prediction on one GPU, with generated data and random weights.

python -m benchmarks.gpu
"""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

import timm
import torch
from safetensors.torch import save

import boxseek
from benchmarks.common import CLASSES, median_seconds, show
from benchmarks.roles import learner_rate, rollout_rate
from boxseek.api.detector import GPU_BATCH
from boxseek.common.images import read_image
from boxseek.common.windows import Window
from boxseek.compute.threads import map_on_cores
from boxseek.config.presets import build_config
from boxseek.data.synthetic import write_shapes
from boxseek.methods.agent.ranking import rank

T = TypeVar("T")


def main() -> None:
    print(torch.cuda.get_device_name(), f"torch {torch.__version__}")
    for episodes in (512, 16384):
        config = build_config(overrides={"rollout.episodes": episodes})
        show(f"Rollout, {episodes} episodes", rollout_rate(config), "steps/s")
    for batch, episodes in ((512, 512), (4096, 4096)):
        config = build_config(overrides={"learner.batch": batch, "rollout.episodes": episodes})
        show(f"Learner, batch {batch}, rollouts included", learner_rate(config), "samples/s")
    with tempfile.TemporaryDirectory() as folder:
        predict(Path(folder))


def predict(folder: Path) -> None:
    """A short training on a random backbone of the real size, so that searches find objects."""
    write_shapes(folder / "data", train=1024, val=64, size=500, classes=CLASSES)
    weights = timm.create_model(build_config().backbone.name, pretrained=False).state_dict()
    (folder / "model.safetensors").write_bytes(save(weights))
    settings = {"backbone.name": str(folder), "neck.updates": 1000, "learner.updates": 3000}
    result = boxseek.train(
        folder / "data", folder / "run", settings=settings, engine="inline", quiet=True
    )
    detector = boxseek.Detector.load(folder / "run")
    files = [sample.path for sample in boxseek.load_dataset(folder / "data", "train")]
    found = sum(map(len, detector.predict(files))) / len(files)
    seconds = median_seconds(lambda: detector.predict(files), repeats=3)
    note = f"{found:.1f} detections an image, mAP {100 * result.map:.0f}"
    show("Prediction, 500 px JPEG files to boxes", len(files) / seconds, "images/s", note)
    show_stages(detector, files[:GPU_BATCH])


def show_stages(detector: boxseek.Detector, files: list[Path]) -> None:
    """Each stage of one batch with nothing beside it, to show which holds prediction back."""
    pipeline, settings, least = detector.pipeline, detector.card.config.search, detector.confidence

    def stage(name: str, work: Callable[[], T]) -> T:
        show(f"  {name} alone", len(files) / median_seconds(work), "images/s")
        return work()

    def decode(file: Path) -> object:
        picture, _ = read_image(file, at_least=pipeline.size)
        return pipeline.prepare(picture, window)

    window = Window.whole((500, 375))  # for one shape, and so one batch
    pixels = stage("Decoding and resizing", lambda: list(map_on_cores(decode, files)))
    maps = stage("Backbone and neck", lambda: pipeline.searcher.perception(pixels))
    searches = stage("Search", lambda: pipeline.searcher.agent.attend(maps))
    ranked = partial(
        rank, window=window, settings=settings, min_confidence=least, trajectories=True
    )
    stage("Ranking", lambda: list(map(ranked, searches)))


if __name__ == "__main__":
    main()
