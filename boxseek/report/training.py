"""Curves from the rows of metrics.jsonl."""

import math
from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxseek.report.charts import Axis, Chart, Series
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
}
# Fields that can be the x axis, in order of preference, and the axis label for each.
_CLOCKS = {"updates": "updates", "version": "updates", "seconds": "seconds"}


def training_section(log: Rows, stages: dict[str, float]) -> Section | None:
    by_kind = defaultdict(list)
    for row in log:
        by_kind[row["kind"]].append(row)
    evaluations = by_kind.pop("evaluation", [])
    charts = [_map_chart(evaluations)] if "final" in _figures(evaluations) else []
    for kind, rows in by_kind.items():
        plain = {name: f"{kind}: {name}".replace("_", " ").capitalize() for name in _figures(rows)}
        for name, title in _TITLES.get(kind, plain).items():
            if name in plain:
                charts.append(_chart(title, rows, name))
    if not charts:
        return None
    return Section("training", "Training", "training.html", {"charts": charts, "stages": stages})


def _figures(rows: Rows) -> list[str]:
    names = (name for row in rows for name, value in row.items() if _is_number(value))
    return [name for name in dict.fromkeys(names) if name not in _CLOCKS]


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def _map_chart(rows: Rows) -> Chart:
    x_axis, points = _points(rows, "final")
    x, y = points[:, 0], 100 * points[:, 1]
    return Chart(
        "Held-out mAP",
        x_axis,
        Axis("", (0, 25, 50, 75, 100)),
        [Series(x, y), Series(x, y, style="dots", labelled=True)],
        "The last point is the mAP at the top of the page. Earlier ones may be for a sample of "
        "the images.",
        margins=(42, 22, 16, 38),
    )


def _chart(title: str, rows: Rows, name: str) -> Chart:
    x_axis, points = _points(rows, name)
    parts = np.array_split(points, min(len(points), MAX_POINTS))
    x, y = np.array([part.mean(axis=0) for part in parts]).T
    series = [Series(x, y), *([Series(x, y, style="dots")] if len(x) <= 12 else [])]
    y_axis = Axis.share(percent=False) if name.endswith("_ratio") else Axis.covering("", y)
    return Chart(title, x_axis, y_axis, series, _NOTES.get(name, ""))


def _points(rows: Rows, name: str) -> tuple[Axis, NDArray[np.float64]]:
    """The x axis, and [N, 2] of x and the metric, in order."""
    rows = [row for row in rows if _is_number(row.get(name))]
    clock = next((c for c in _CLOCKS if all(_is_number(row.get(c)) for row in rows)), "")
    points = np.array([(row.get(clock, at), row[name]) for at, row in enumerate(rows)], float)
    axis = Axis.covering(_CLOCKS.get(clock, ""), points[:, 0], whole=True)
    return axis, points[np.argsort(points[:, 0], kind="stable")]
