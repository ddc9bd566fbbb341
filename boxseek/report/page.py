"""A run's report: one HTML file that needs nothing else."""

from collections.abc import Callable
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from boxseek.common.files import write_atomically
from boxseek.data.dataset import Dataset
from boxseek.report import paper
from boxseek.report.accuracy import class_section, headline, recall_section
from boxseek.report.errors import error_section, sensitivity_section
from boxseek.report.findings import Findings
from boxseek.report.galleries import gallery_section
from boxseek.report.player import player_section
from boxseek.report.searches import search_section
from boxseek.report.section import Section
from boxseek.report.tracing import Detect, trace
from boxseek.report.training import training_section
from boxseek.runs.folder import RunFolder

MAX_TRACED = 48


def write_report(
    run: Path,
    detect: Detect,
    *,
    images: int = MAX_TRACED,
    extra: Callable[[Dataset], Section] | None = None,
) -> Path:
    """Write `run/report.html`, and return its path.

    Args:
        run: The folder of a run that has been scored.
        detect: Runs the model on image files at confidence 0. If what it returns has no
            trajectories, the sections about searches are left out.
        images: The most images to call `detect` on. All else comes from the stored detections.
        extra: Makes a method's own section from the held-out images.
    """
    folder = RunFolder(run)
    findings = Findings.read(folder)
    traced = trace(findings, detect, images)
    sections = [
        player_section(traced) if traced else None,
        class_section(findings),
        search_section(traced, findings.card.confidence) if traced else None,
        extra(findings.dataset) if extra else None,
        recall_section(findings),
        error_section(findings),
        sensitivity_section(findings),
        gallery_section(findings),
        training_section(findings),
    ]
    page = (
        _templates()
        .get_template("page.html")
        .render(
            name=run.resolve().name,
            data_names=[Path(path).name for path in findings.record["data"]],
            run=findings,
            headline=headline(findings),
            sections=[section for section in sections if section],
            paper=paper,
        )
    )
    # A file's name need not be valid Unicode.
    write_atomically(folder.report, page.encode(errors="replace"))
    return folder.report


def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("boxseek.report", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    assets = files("boxseek.report") / "assets"
    environment.globals["asset"] = lambda name: (assets / name).read_text(encoding="utf-8")
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {
        "points": lambda share: f"{100 * share:.1f}",
        "percent": "{:.0%}".format,
        "fixed": "{:.2f}".format,
        "commas": "{:,}".format,
        "duration": _duration,
    }
    return environment


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
