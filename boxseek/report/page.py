"""A report: one HTML file that needs nothing else."""

from collections.abc import Callable, Sequence
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from boxseek.common import VERSION
from boxseek.common.detections import Detections
from boxseek.common.files import write_atomically
from boxseek.data.dataset import Dataset
from boxseek.evaluation.average_precision import best_confidence
from boxseek.evaluation.diagnosis import diagnose
from boxseek.evaluation.result import Result
from boxseek.report import wording
from boxseek.report.accuracy import headline, recall_section
from boxseek.report.classes import class_section
from boxseek.report.errors import error_section, sensitivity_section
from boxseek.report.findings import Findings, count_set_aside
from boxseek.report.galleries import gallery_section
from boxseek.report.player import player_section
from boxseek.report.searches import search_section
from boxseek.report.section import Section
from boxseek.report.tracing import Detect, Traced, trace
from boxseek.report.training import training_section
from boxseek.runs.folder import RunFolder

MAX_TRACED = 48


def write_report(
    run: Path,
    detect: Detect,
    *,
    images: int = MAX_TRACED,
    extra: Callable[[Dataset], Section] | None = None,
    comparison: Callable[[Findings, Sequence[Traced]], Section] | None = None,
) -> Path:
    """Write `run/report.html`, and return its path.

    Args:
        run: The folder of a run that has been scored.
        detect: Runs the model on image files at confidence 0. If what it returns has no
            trajectories, the sections about searches are left out.
        images: The most images to call `detect` on. All else comes from the stored detections.
        extra: Makes a method's own section from the held-out images.
        comparison: Makes a section that sets the run's figures beside published ones.
    """
    folder = RunFolder(run)
    findings, record = Findings.read(folder), folder.read_record()
    traced = trace(findings, detect, images)
    origin = {
        "record": record,
        "data": [Path(path).name for path in record["data"]],
        "set_aside": count_set_aside(findings.dataset, record["data"]),
    }
    sections = [
        *_common_sections(findings, traced),
        extra(findings.dataset) if extra else None,
        comparison(findings, traced) if comparison else None,
        training_section(folder.read_log(), record.get("stages", {})),
    ]
    header = Section("top", run.resolve().name, "run.html", origin)
    write_atomically(folder.report, _render(header, findings, sections))
    return folder.report


def evaluation_report(
    result: Result,
    dataset: Dataset,
    found: Sequence[Detections],
    *,
    data: str | Path,
    detector: str,
    threshold: float | None,
) -> bytes:
    """The page for what `evaluate` scored.

    `detector` names the model or the file that `found` came from. A file has no `threshold`, so
    it gets the one with the best F1.
    """
    origin = {
        "detector": detector,
        "set_aside": count_set_aside(dataset, [data]),
        "tuned": threshold is None,
    }
    if threshold is None:
        threshold = round(best_confidence(dataset, found), 3)
    findings = Findings(result.to_json(), dataset, diagnose(dataset, found, threshold))
    by_path = {sample.path: one for sample, one in zip(dataset, found, strict=True)}
    traced = trace(findings, lambda paths: [by_path[path] for path in paths], MAX_TRACED)
    header = Section("top", Path(data).resolve().name, "evaluation.html", origin)
    return _render(header, findings, _common_sections(findings, traced))


def _common_sections(findings: Findings, traced: Sequence[Traced]) -> list[Section | None]:
    return [
        player_section(traced) if traced else None,
        class_section(findings),
        search_section(traced) if traced else None,
        recall_section(findings),
        error_section(findings),
        sensitivity_section(findings),
        gallery_section(findings),
    ]


def _render(header: Section, findings: Findings, sections: Sequence[Section | None]) -> bytes:
    template = _templates().get_template("page.html")
    page = template.render(
        header=header,
        sections=[section for section in sections if section],
        scores=findings.scores,
        dataset=findings.dataset,
        threshold=f"{findings.diagnosis.threshold:g}",
        headline=headline(findings),
        version=VERSION,
    )
    return page.encode(errors="replace")  # a file's name need not be valid Unicode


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
        "commas": "{:,}".format,
        "percent": wording.percent,
        "fixed": wording.fixed,
        "counted": wording.counted,
        "duration": wording.duration,
    }
    return environment
