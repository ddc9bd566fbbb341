"""Results as the command line prints them: tables for people, or JSON."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table

from boxseek.data.results import Prediction

if TYPE_CHECKING:
    from boxseek.data.check import CheckReport
    from boxseek.evaluation.result import Result

# Markup is off because class and file names are users' text.
_console = Console(markup=False, emoji=False, highlight=False)


def show_result(result: "Result", as_json: bool) -> None:
    if as_json:
        print(json.dumps(result.to_json()))
        return
    kinds = list(result.boxes.values())
    columns = [result.ap, result.ap_all_points, *(kind["ap"] for kind in kinds)]
    means = [result.map, result.map_all_points, *(kind["map"] for kind in kinds)]
    rows = [[name, *(_percent(column[name]) for column in columns)] for name in result.ap]
    table = _table(["Class", "AP", "All-point", *map(str.capitalize, result.boxes)], rows)
    table.add_section()
    table.add_row("mean", *map(_percent, means), style="bold")
    _console.print(table)
    _say(
        f"mAP {_percent(result.map)} on {result.images:,} images in {result.split}, by VOC 2007's "
        f"11 points at IoU 0.5. COCO AP from 0.5 to 0.95: {_percent(result.coco['ap'])}."
    )


def show_check(report: "CheckReport", as_json: bool) -> None:
    if as_json:
        print(json.dumps(report.to_json()))
        return
    dataset, splits = report.dataset, report.splits.values()
    _say(f"{report.path}: {report.format}, {len(dataset):,} images.")
    if report.seeded_split:
        _say("It names no held-out split, so a seeded one is made.")
    counts = zip(dataset.classes, dataset.object_counts(), strict=True)
    rows = [[name, f"{n:,}", *(f"{s.objects[name]:,}" for s in splits)] for name, n in counts]
    table = _table(["Objects", "all", *report.splits], rows)
    table.add_section()
    table.add_row("images", f"{len(dataset):,}", *(f"{split.images:,}" for split in splits))
    _console.print(table)
    for unit, quantiles in report.box_sizes.items():
        sizes = ", ".join(f"{name} {value:g}" for name, value in quantiles.items())
        _say(f"Box size (√area), {unit}: {sizes}")
    for fault in dict.fromkeys(problem.fault for problem in report.problems):
        _say(f"\n{fault.heading}. {fault.remedy}")
        for problem in report.problems:
            if problem.fault is fault:
                _say(f"  {problem.file}: {problem.detail}")
    if not report.problems:
        _say("No problems.")


@contextmanager
def showing_predictions(
    classes: Sequence[str], as_json: bool, show: Callable[[str], None] | None = None
) -> Iterator[Callable[[Prediction], None]]:
    """Gives a function that prints one prediction. However the block ends, JSON is closed.

    `show` takes the lines in place of standard output.
    """
    show, opened = show or partial(print, flush=True), False

    def show_text(one: Prediction) -> None:
        when = f", frame {one.frame.number} at {one.frame.seconds:.3f} s" if one.frame else ""
        lines = [f"{one.image}{when}: {len(one.detections) or 'nothing'} found"]
        for row in one.records(classes):
            corners = ", ".join(f"{value:.0f}" for value in row["xyxy"])
            lines.append(f"  {row['confidence']:.2f}  {row['class']}  [{corners}]")
        show("\n".join(lines))

    def show_json(one: Prediction) -> None:
        nonlocal opened
        if records := one.records(classes):
            # The comma leads, so that each image's line is whole before the next is known.
            show(("," if opened else "[") + json.dumps(records)[1:-1])
            opened = True

    try:
        yield show_json if as_json else show_text
    finally:
        if as_json:
            show("]" if opened else "[]")


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    table = Table(headings[0], box=box.SIMPLE_HEAD)
    for heading in headings[1:]:
        table.add_column(heading, justify="right")
    for row in rows:
        table.add_row(*row)
    return table


def _percent(value: float | None) -> str:
    return "undefined" if value is None else f"{100 * value:.1f}"


def _say(text: str) -> None:
    _console.print(text, soft_wrap=True)
