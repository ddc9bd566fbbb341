"""How the agent comes to its detections. What a search does after that step is left out."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from boxseek.evaluation.diagnosis import HIT_IOU
from boxseek.methods.agent.actions import ACTION_NAMES, ACTIONS
from boxseek.report.charts import Axis, Chart, Series
from boxseek.report.player import MAX_IMAGES
from boxseek.report.section import Section
from boxseek.report.tracing import Search, Traced

MAX_LINES = 60
MAX_STRIPS = 4
MAX_FRAMES = 8
CONTEXT = 0.12  # the margin around the box in a frame, as a share of its side


class Frame(NamedTuple):
    step: int
    view: list[float]
    xyxy: list[float]
    action: str
    iou: float


class Strip(NamedTuple):
    image: int  # an index into the player's images
    name: str
    frames: list[Frame]


def search_section(traced: Sequence[Traced]) -> Section:
    kept = [search for one in traced for search in one.searches if search.kept]
    correct = [search for search in kept if search.correct]
    taken = [action for s in kept for action in s.trajectory.action[: s.step + s.triggered]]
    shares = np.bincount(taken, minlength=ACTIONS) / max(len(taken), 1)
    values = {
        "images": len(traced),
        "correct": len(correct),
        "triggered": sum(search.triggered for search in correct),
        "steps": correct and _steps([search.step for search in correct]),
        "overlap": correct and _overlap_chart([_way_there(search) for search in correct]),
        "actions": taken and list(zip(ACTION_NAMES, shares, strict=True)),
        "strips": _strips(traced[:MAX_IMAGES]),
    }
    return Section("searches", "Searches", "searches.html", values)


def _way_there(search: Search) -> NDArray[np.float32]:
    """The IoU at each step, up to the one that gave the detection."""
    return search.step_ious[: search.step + 1]


def _steps(moves: list[int]) -> dict[str, object]:
    counts = np.bincount(moves)
    y = Axis.covering("", counts, whole=True)
    x = Axis.covering("moves before the detection", [len(counts)], whole=True)
    series = [Series(np.arange(len(counts)), counts, style="bars", name="correct detections")]
    return {
        "chart": Chart("Steps to a detection", replace(x, padding=0.6), y, series),
        "median": np.median(moves),
        "mean": np.mean(moves),
        "at_once": counts[0] / len(moves),
    }


def _overlap_chart(ious: list[NDArray[np.float32]]) -> Chart:
    longest = max(map(len, ious))
    mean = np.mean([np.pad(one, (0, longest - len(one)), "edge") for one in ious], axis=0)
    x = Axis.covering("moves", [longest - 1], whole=True)
    series = [
        *(Series(np.arange(len(one)), one, style="faint") for one in ious[:MAX_LINES]),
        Series(np.arange(longest), mean, style="line" if longest > 1 else "dots", name="mean"),
        Series([0, x.ticks[-1]], [HIT_IOU] * 2, "grey", "dashed", "enough to count"),
    ]
    return Chart("IoU over time", x, Axis.share(percent=False), series)


def _strips(traced: Sequence[Traced]) -> list[Strip]:
    """Film strips of long, correct searches that gained much IoU, preferring distinct classes."""
    candidates = [
        (image, search)
        for image, one in enumerate(traced)
        for search in one.searches
        if search.correct and search.step
    ]
    candidates.sort(key=lambda pair: -_progress(pair[1]))
    names = [search.name for _, search in candidates]
    order = sorted(range(len(names)), key=lambda at: names.index(names[at]) != at)
    return [_strip(*candidates[at]) for at in order[:MAX_STRIPS]]


def _progress(search: Search) -> float:
    ious = _way_there(search)
    return float(ious[-1] - ious[0]) * len(ious)


def _strip(image: int, search: Search) -> Strip:
    count, frames = search.step + 1, []
    for step in np.linspace(0, count - 1, min(count, MAX_FRAMES)).round().astype(int).tolist():
        box, action = search.trajectory.xyxy[step], ACTION_NAMES[search.trajectory.action[step]]
        if step == search.step and not search.triggered:
            action = "best box"
        margin = CONTEXT * (box[2:] - box[:2])
        view = box + np.concatenate([-margin, margin])
        frames.append(Frame(step + 1, view.tolist(), box.tolist(), action, search.step_ious[step]))
    return Strip(image, search.name, frames)
