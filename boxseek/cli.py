"""The command line. Each verb imports what it needs when it runs, so that help is quick."""

import atexit
import gc
import io
import os
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

from boxseek.common import VERSION
from boxseek.common.environment import patient_threads
from boxseek.common.errors import BoxseekError, Interrupted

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


@app.command(sort_key=0)
def demo(*, out: Path | None = None, engine: Engine = "auto", as_json: Json = False) -> None:
    """Make a small data set, train, evaluate and write the report.

    Args:
        out: The run's folder. Left out, a new runs/demo-N.
        engine: Where to run.
    """
    from boxseek import terminal
    from boxseek.api import training

    with redirect_stdout(sys.stderr):  # where Ray prints that it lost a worker
        result = training.demo(out, engine=engine)
    terminal.show_result(result, as_json)


@app.command(sort_key=1)
def check(data: str, /, *, sheet: Path | None = None, as_json: Json = False) -> None:
    """Show what was read, and what is wrong with it.

    Args:
        data: A data set's path, or voc2007.
        sheet: Draw some of the labelled images into this picture file.
    """
    from boxseek import terminal
    from boxseek.data.check import check
    from boxseek.data.drawing import contact_sheet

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
    backbone: Backbone = None,
    as_json: Json = False,
) -> None:
    """Train a detector, as in: boxseek train my-folder --out run

    Args:
        data: A data set's path, or voc2007. Several are merged by class name.
        out: The folder for the run.
        split: The split to train on. Left out, train.
        preset: default, fast, large, paper, paper-fast, structured or structured-paper.
        config: A TOML file of settings, laid over the preset.
        assignments: KEY=VALUE, laid over both, such as learner.gamma=0.9. Repeatable.
        minutes: Fit the whole run to this time.
        engine: Where to run.
        address: A Ray cluster. Left out, a private one starts on loopback.
        redis: A Redis URL. Left out, BOXSEEK_REDIS_URL, or else a private server.
        resume: Go on from the last checkpoint in --out.
    """
    from boxseek import terminal
    from boxseek.api import training
    from boxseek.config.presets import parse_assignments

    settings = parse_assignments(assignments or ())
    with redirect_stdout(sys.stderr):  # where Ray prints that it lost a worker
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
    backbone: Backbone = None,
    as_json: Json = False,
) -> None:
    """Score a model or a file of detections.

    Args:
        data: A data set's path, or voc2007.
        split: The split to score. Left out, test if it is labelled, and val if not.
        detections: A file from predict --json --confidence 0, in place of a model.
    """
    from boxseek import terminal
    from boxseek.api import evaluation

    result = evaluation.evaluate(
        data, split=split, model=model, detections=detections, backbone=backbone
    )
    terminal.show_result(result, as_json)


@app.command(sort_key=4)
def predict(
    images: list[Path],
    /,
    *,
    model: Model = None,
    confidence: float | None = None,
    draw: Path | None = None,
    gif: bool = False,
    export: Path | None = None,
    format: Literal["coco", "voc", "yolo"] = "coco",
    ids_from: Path | None = None,
    backbone: Backbone = None,
    as_json: Json = False,
) -> None:
    """Find objects, as in: boxseek predict photo.jpg --draw out

    Args:
        images: Image files, and folders of them.
        confidence: Keep detections from this up. Left out, the model's own threshold.
        draw: Write labelled pictures to this folder.
        gif: With --draw, also write an animation of each image's searches.
        export: Write label files to this folder.
        format: The format for --export.
        ids_from: A COCO file whose image and category ids --export should use.
    """
    from boxseek import terminal
    from boxseek.api.detector import Detector
    from boxseek.api.folders import list_images, predict_files
    from boxseek.data import export as labels

    files = list_images(images)
    detector = Detector.load(model, backbone=backbone)
    predictions = predict_files(detector, files, confidence, draw, gif=gif)
    terminal.show_predictions(predictions, detector.classes, as_json)
    if export:
        labels.export(predictions, detector.classes, export, format, ids_from=ids_from)
    if len(predictions) < len(files):
        sys.exit(1)


@app.command(sort_key=5)
def report(run: Path, /, *, backbone: Backbone = None) -> None:
    """Write a run's report.html again.

    Args:
        run: The folder of a finished run.
    """
    from boxseek.api import reporting

    print(reporting.report(run, backbone=backbone))


def main() -> None:
    os.environ.update(patient_threads())
    # Importing torch makes a million lasting objects, which the collector would walk many times.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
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
    except Interrupted as stop:
        print("boxseek: stopped at a checkpoint. Pass --resume to go on.", file=sys.stderr)
        sys.exit(128 + stop.signal)
    except KeyboardInterrupt:
        sys.exit(130)
