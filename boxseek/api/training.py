"""`boxseek.train` and `boxseek.demo`."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock

from boxseek.api.reporting import report
from boxseek.cluster.launch import EngineName, Services
from boxseek.common import VERSION
from boxseek.common.errors import RunError
from boxseek.common.files import cache_home
from boxseek.common.progress import Reporter
from boxseek.compute.devices import usable_gpus
from boxseek.config.data_defaults import as_resumed, fit_size
from boxseek.config.limits import check_limits
from boxseek.config.presets import build_config
from boxseek.config.schema import Config
from boxseek.data.loading import load_for_training
from boxseek.data.synthetic import write_shapes
from boxseek.evaluation.result import Result
from boxseek.runs.documents import read_document
from boxseek.runs.folder import RunFolder
from boxseek.training.run import run_training

DEMO_IMAGES = {"train": 400, "val": 100}
DEMO_SETTINGS = {"backbone.size": 224, "neck.updates": 400, "learner.updates": 700}


def train(
    data: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    split: str | None = None,
    preset: str | None = None,
    config: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    minutes: float | None = None,
    engine: EngineName = "auto",
    address: str | None = None,
    redis: str | None = None,
    resume: bool = False,
    device: str | None = None,
    quiet: bool = False,
) -> Result:
    """Train a detector into the folder `out`, and return its scores on the held-out images.

    Args:
        data: A data set's path, `voc2007`, or several to merge by class name.
        out: The run's folder. One that holds a run is refused, unless `resume` is set.
        split: The split to train on; `train` if left out.
        preset: The settings to start from; `default`, or with `resume` the run's own.
        config: A TOML file of settings, laid over the preset.
        settings: Laid over both, such as `{"learner.gamma": 0.9}`.
        minutes: Fit the whole run to this time.
        engine: `ray`, `inline`, or `auto` to choose.
        address: A Ray cluster to run on. Left out, a private one starts on loopback.
        redis: A Redis URL. Left out, a private server starts on loopback.
        resume: Go on from the last checkpoint in `out`, if there is one.
        device: `auto`, `cpu`, `cuda` or `cuda:N`. The same as the setting `cluster.device`.
        quiet: Print no notes or progress bars.
    """
    started, reporter = time.monotonic(), Reporter(quiet=quiet)
    services = Services(engine, address, redis)
    paths = [data] if isinstance(data, str | Path) else list(data)
    overrides = dict(settings or {}) | ({} if minutes is None else {"minutes": minutes})
    overrides |= {"cluster.device": device} if device else {}
    with RunFolder.claim(Path(out), resume=resume) as folder:
        before = folder.read_record() if folder.config.exists() else None
        earlier = folder.read_config() if before else None
        chosen = build_config(
            preset or earlier or "default", Path(config) if config else None, overrides
        )
        check_limits(chosen, earlier)
        if earlier:
            chosen = as_resumed(chosen, earlier)
            folder.check_same_settings(chosen)
        split = split or (before["split"] if before else None)
        separate = before["separate_copies"] if before else True
        dataset = load_for_training(paths, split, chosen.classes, separate_copies=separate)
        if chosen.other_images is not None:
            dataset = dataset.with_fewer_negatives(chosen.other_images, chosen.seed)
        if not earlier:
            chosen = fit_size(chosen, dataset)
        for note in dataset.notes:
            reporter.note(note)
        record = {
            "preset": preset or (before["preset"] if before else "default"),
            "data": [str(Path(p).absolute() if Path(p).exists() else p) for p in paths],
            "split": split,
            "separate_copies": separate,
            "train_images": len(dataset.train),
            "held_out": dataset.held_out.split,
        }
        run_training(chosen, dataset, folder, services, reporter, started, record)
        if not folder.report.exists():
            _report(folder, chosen)
        reporter.note(f"Model: {folder.model}. Report: {folder.report}")
        return read_document(folder.scores, Result, RunError)


def _report(folder: RunFolder, config: Config) -> None:
    """On the run's device if this machine has it: a cluster's GPUs may all be elsewhere."""
    device, backbone = config.cluster.device, Path(config.backbone.name)
    is_here = device == "cpu" or device in [f"cuda:{index}" for index in usable_gpus()]
    report(
        folder.path,
        backbone=backbone if backbone.is_dir() else None,  # it may have moved before a resume
        device=device if is_here else "auto",
    )


def demo(
    out: str | Path | None = None,
    *,
    engine: EngineName = "auto",
    device: str | None = None,
    quiet: bool = False,
) -> Result:
    """Draw a small data set of shapes, and train on it. `out` defaults to a new `runs/demo-N`."""
    data = cache_home() / f"demo-{VERSION}"
    with filelock.FileLock(data / ".lock"):
        if not (data / ".whole").exists():
            write_shapes(data, DEMO_IMAGES["train"], DEMO_IMAGES["val"])
            (data / ".whole").touch()
    return train(
        data,
        out or _unused_folder(),
        settings=DEMO_SETTINGS,
        engine=engine,
        device=device,
        quiet=quiet,
    )


def _unused_folder() -> Path:
    number = 1
    while (folder := Path("runs") / f"demo-{number}").exists():
        number += 1
    return folder
