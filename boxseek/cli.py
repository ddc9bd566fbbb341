"""The command line. Each verb imports what it needs when it runs, so that help is quick."""

import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, redirect_stdout
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

from boxseek.common import VERSION
from boxseek.common.environment import patient_threads
from boxseek.common.errors import BoxseekError, ConfigError, Interrupted

app = App(
    name="boxseek",
    version=VERSION,
    help="Train an object detector on your own images, and see how it found each object.",
    help_format="plaintext",
    suppress_keyboard_interrupt=False,  # `main` says how to resume
    default_parameter=Parameter(negative=()),
)

Engine = Literal["auto", "ray", "inline"]
Json = Annotated[bool, Parameter(name="--json", help="Print only JSON on standard output.")]
Model = Annotated[
    Path | None, Parameter(help="A run's folder or its model/. Left out, the packaged VOC model.")
]
Backbone = Annotated[
    Path | None, Parameter(help="A folder with the backbone's model.safetensors, for use offline.")
]
_DEVICES = "auto, cpu, cuda or cuda:N. auto takes a GPU if one can be used."
Device = Annotated[str, Parameter(help=_DEVICES)]
TrainingDevice = Annotated[
    str | None, Parameter(help=f"{_DEVICES} Left out, the setting cluster.device.")
]


@app.command(sort_key=0)
def demo(
    *,
    out: Path | None = None,
    engine: Engine = "auto",
    device: TrainingDevice = None,
    as_json: Json = False,
) -> None:
    """Make a small data set, train, evaluate and write the report.

    Args:
        out: The run's folder. Left out, a new runs/demo-N.
        engine: Run in several Ray processes, or inline in this one.
    """
    from boxseek import terminal
    from boxseek.api import training

    with redirect_stdout(sys.stderr):  # Ray prints its warnings on standard output
        result = training.demo(out, engine=engine, device=device)
    terminal.show_result(result, as_json)


@app.command(sort_key=1)
def check(data: str, /, *, sheet: Path | None = None, as_json: Json = False) -> None:
    """Show what a data set holds, and what is wrong with it.

    Args:
        data: A data set's path, or voc2007.
        sheet: Draw some of the labelled images into this picture file.
    """
    from boxseek import terminal
    from boxseek.data.check import check
    from boxseek.data.drawing import claim_sheet, contact_sheet

    if sheet:
        claim_sheet(sheet)
    report = check(data)
    if sheet:
        contact_sheet(report.dataset, sheet)
    terminal.show_check(report, as_json)


@app.command(sort_key=2)
def train(
    data: list[str],
    /,
    *,
    out: Path,
    split: str | None = None,
    preset: str | None = None,
    config: Path | None = None,
    assignments: Annotated[list[str] | None, Parameter(name="--set")] = None,
    minutes: float | None = None,
    engine: Engine = "auto",
    address: str | None = None,
    redis: str | None = None,
    resume: bool = False,
    device: TrainingDevice = None,
    backbone: Backbone = None,
    as_json: Json = False,
) -> None:
    """Train a detector, as in: boxseek train my-folder --out run

    Args:
        data: A data set's path, or voc2007. Several are merged by class name.
        out: The folder for the run.
        split: The split to train on. Left out, train.
        preset: default, fast, large, paper, paper-fast, structured or structured-paper.
        config: A TOML file of settings, which override the preset's.
        assignments: One setting, such as learner.gamma=0.9. Overrides --config. Repeatable.
        minutes: Fit the whole run to this time.
        engine: Run in several Ray processes, or inline in this one.
        address: A Ray cluster. Left out, a private one starts on loopback.
        redis: A Redis URL. Left out, BOXSEEK_REDIS_URL, or else a private server.
        resume: Go on from the last checkpoint in --out.
    """
    from boxseek import terminal
    from boxseek.api import training
    from boxseek.config.presets import parse_assignments

    settings = parse_assignments(assignments or ())
    with redirect_stdout(sys.stderr):  # Ray prints its warnings on standard output
        result = training.train(
            data,
            out,
            split=split,
            preset=preset,
            config=config,
            settings=settings | ({"backbone.name": str(backbone.absolute())} if backbone else {}),
            minutes=minutes,
            engine=engine,
            address=address,
            redis=redis,
            resume=resume,
            device=device,
        )
    terminal.show_result(result, as_json)


@app.command(sort_key=3)
def evaluate(
    data: str,
    /,
    *,
    split: str | None = None,
    model: Model = None,
    detections: Path | None = None,
    report: Path | None = None,
    device: Device = "auto",
    backbone: Backbone = None,
    as_json: Json = False,
) -> None:
    """Score a model or a file of detections.

    Args:
        data: A data set's path, or voc2007.
        split: The split to score. Left out, test if it is labelled, and val if not.
        detections: Score this file in place of a model: COCO results, or the output of
            predict --json --confidence 0.
    """
    from boxseek import terminal
    from boxseek.api import evaluation

    result = evaluation.evaluate(
        data,
        split=split,
        model=model,
        detections=detections,
        report=report,
        backbone=backbone,
        device=device,
    )
    terminal.show_result(result, as_json)


@app.command(sort_key=4)
def predict(
    files: list[Path],
    /,
    *,
    model: Model = None,
    classes: list[str] | None = None,
    confidence: float | None = None,
    draw: Path | None = None,
    gif: bool = False,
    export: Path | None = None,
    format: Literal["coco", "voc", "yolo"] = "coco",
    ids_from: Path | None = None,
    device: Device = "auto",
    backbone: Backbone = None,
    as_json: Json = False,
) -> None:
    """Find objects, as in: boxseek predict photo.jpg --draw out

    Args:
        files: Images, videos, and folders of them.
        classes: Keep only the objects of this class. Repeatable.
        confidence: The least confidence to keep, from 0 to 1. Left out, the model's own.
        draw: Write labelled pictures and videos to this folder.
        gif: With --draw, also write an animation of each image's searches.
        export: Write label files for the images to this folder.
        format: The format for --export.
        ids_from: A COCO file whose image and category ids --export should use.
    """
    from boxseek import terminal
    from boxseek.api.detector import Detector
    from boxseek.api.drawn import DrawnFolder
    from boxseek.api.folders import FilePredictor, list_inputs
    from boxseek.common.progress import Reporter
    from boxseek.common.video import is_video
    from boxseek.data.export import open_export

    if gif and not draw:
        raise ConfigError("--gif needs --draw, the folder to write to.")
    if confidence is not None and not 0 <= confidence <= 1:  # before an earlier export is replaced
        raise ConfigError(f"--confidence runs from 0 to 1, so it can't be {confidence}.")
    reporter = Reporter()
    files = list_inputs(files, [folder for folder in (draw, export) if folder])
    images = [file for file in files if not is_video(file)]
    has_videos = len(images) < len(files)
    if has_videos and (export or gif):
        option = "--export" if export else "--gif"
        limit = f"{option} is for images, and leaves out videos. For those, use --json or --draw."
        if not images:
            raise ConfigError(limit)
        reporter.note(limit)
    detector = Detector.load(model, device=device, backbone=backbone)
    faint = export is not None and format == "coco"
    predictor = FilePredictor(detector, confidence, classes, reporter.note, faint=faint)
    drawn = DrawnFolder(draw, files, detector.classes, gif=gif) if draw else None
    # Printing on the bar's terminal would break the bar, so there results go above it, as notes do.
    show = reporter.note if has_videos and sys.stdout.isatty() and sys.stderr.isatty() else None
    with _deferred_signals() as signals, ExitStack() as stack:
        exporter = None
        if export:
            ids = detector.card.declared_classes
            exporting = open_export(export, format, images, detector.classes, ids, ids_from)
            exporter = stack.enter_context(exporting)
        printer = stack.enter_context(terminal.showing_predictions(detector.classes, as_json, show))
        # Results for images show the progress themselves.
        quiet = sys.stdout.isatty() and not has_videos
        advance = stack.enter_context((Reporter(quiet=True) if quiet else reporter).bar("Detect"))
        steps = stack.enter_context(closing(predictor.run(files, printer, exporter, drawn)))
        for share, done in steps:
            advance(share, done)
            if signals:
                reporter.note(f"Stopped after {done}.")
                sys.exit(128 + signals[0])
    if predictor.failed:
        sys.exit(1)


@app.command(sort_key=5)
def report(run: Path, /, *, device: Device = "auto", backbone: Backbone = None) -> None:
    """Write a run's report.html again.

    Args:
        run: The folder of a finished run.
    """
    from boxseek.api import reporting

    print(reporting.report(run, backbone=backbone, device=device))


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Collects a signal to stop, so that the block can finish its write. A second Ctrl-C exits."""
    received: list[int] = []

    def receive(number: int, _: object) -> None:
        if number == signal.SIGINT and received:
            raise KeyboardInterrupt
        received.append(number)

    stops = [one for one in signal.Signals if one.name in ("SIGINT", "SIGTERM", "SIGHUP")]
    with ExitStack() as stack:
        for stop in stops:
            if signal.getsignal(stop) is not signal.SIG_IGN:  # as under nohup
                stack.callback(signal.signal, stop, signal.signal(stop, receive))
        yield received


def main() -> None:
    os.environ.update(patient_threads())
    # Importing torch makes a million long-lived objects. Collect rarely, and not at all on exit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    if (given := sys.__stdout__) and sys.stdout is given:
        # Buffered by line even under PYTHONUNBUFFERED, where a signal can drop part of a write.
        sys.stdout = os.fdopen(given.fileno(), "w", 1, given.encoding, closefd=False)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(sys.argv[1:])
    except BoxseekError as error:
        sys.exit(f"boxseek: {error}")
    except BrokenPipeError:
        sys.exit(141)
    except OSError as error:
        sys.exit(f"boxseek: {error.filename or 'a file'}: {error.strerror or error}.")
    except MemoryError:
        sys.exit("boxseek: ran out of memory. Close other programs, or raise the limit.")
    except Interrupted as stop:
        print("boxseek: stopped at a checkpoint. Pass --resume to go on.", file=sys.stderr)
        sys.exit(128 + stop.signal)
    except KeyboardInterrupt:
        sys.exit(130)
