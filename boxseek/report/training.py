"""Curves from the rows of metrics.jsonl."""

import math
from collections import defaultdict
from itertools import cycle
from typing import Any

import numpy as np

from boxseek.report.charts import Axis, Chart, Series
from boxseek.report.findings import Findings
from boxseek.report.section import Section

Rows = list[dict[str, Any]]

MAX_POINTS = 150
# The metrics to chart and their titles, by kind of row. Other kinds have every metric charted.
_TITLES: dict[str, dict[str, str]] = {
    "neck": {"loss": "Neck loss"},
    "agent": {"loss": "Agent loss", "epsilon_ratio": "Exploration, ε"},
    "rollout": {"episode_reward": "Reward an episode", "trigger_iou_ratio": "IoU at the trigger"},
    "restart": {},
}
_NOTES = {
    "episode_reward": "Exploration picks good moves, so reward falls with ε before it rises.",
    "final": "The last point is for every scored image. Earlier ones may be for a sample.",
}
# Fields that can be the x axis, in order of preference, and the axis label for each.
_CLOCKS = {"updates": "updates", "version": "updates", "seconds": "seconds"}


def training_section(findings: Findings) -> Section | None:
    by_kind = defaultdict(list)
    for row in findings.log:
        by_kind[row["kind"]].append(row)
    evaluations = by_kind.pop("evaluation", [])
    charts = []
    for kind, rows in by_kind.items():
        plain = {name: f"{kind}: {name}".replace("_", " ").capitalize() for name in _figures(rows)}
        for name, title in _TITLES.get(kind, plain).items():
            if name in plain:
                charts.append(_chart(title, rows, [name], share=name.endswith("_ratio")))
    if names := _figures(evaluations):
        charts.append(_chart("Held-out mAP", evaluations, names, share=True))
    if not charts:
        return None
    values = {"charts": charts, "stages": findings.record.get("stages", {})}
    return Section("training", "Training", "training.html", values)


def _figures(rows: Rows) -> list[str]:
    names = (name for row in rows for name, value in row.items() if _is_number(value))
    return [name for name in dict.fromkeys(names) if name not in _CLOCKS]


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def _chart(title: str, rows: Rows, names: list[str], *, share: bool) -> Chart:
    clock = next((c for c in _CLOCKS if any(_is_number(row.get(c)) for row in rows)), "seconds")
    series = []
    for name, tone in zip(names, cycle(("blue", "amber", "violet", "green"))):
        pairs = [(row.get(clock), row.get(name)) for row in rows]
        points = np.array([pair for pair in pairs if all(map(_is_number, pair))], float)
        if not len(points):
            continue
        points = points[np.argsort(points[:, 0], kind="stable")]
        parts = np.array_split(points, min(len(points), MAX_POINTS))
        x, y = np.array([part.mean(axis=0) for part in parts]).T
        series.append(Series(x, y, tone, name=name if len(names) > 1 else ""))
        if len(x) <= 12:
            series.append(Series(x, y, tone, "dots"))
    xs = [np.max(one.x) for one in series]
    ys = [extreme(one.y) for one in series for extreme in (np.min, np.max)]
    y_axis = Axis.share(percent=False) if share else Axis.covering("", ys)
    x_axis = Axis.covering(_CLOCKS[clock], xs, whole=True)
    return Chart(title, x_axis, y_axis, series, _NOTES.get(names[0], ""))
