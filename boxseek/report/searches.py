"""How the agent searches: figures 5 to 7 of the paper, for this run."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from boxseek.evaluation.diagnosis import HIT_IOU, Verdict
from boxseek.methods.agent.actions import ACTION_NAMES, ACTIONS, TRIGGER
from boxseek.report import paper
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


def search_section(traced: Sequence[Traced], confidence: float) -> Section:
    kept = [search for one in traced for search in one.searches if search.confidence >= confidence]
    correct = [search for search in kept if search.verdict == Verdict.CORRECT]
    moves = [len(s.iou) - 1 for s in correct if s.trajectory.action[-1] == TRIGGER]
    actions = np.bincount([a for s in kept for a in s.trajectory.action], minlength=ACTIONS)
    values = {
        "images": len(traced),
        "correct": len(correct),
        "triggered": len(moves),
        "steps": moves and _steps(moves),
        "overlap": correct and _overlap_chart(correct),
        "actions": list(zip(ACTION_NAMES, actions / max(actions.sum(), 1), strict=True)),
        "strips": _strips(traced[:MAX_IMAGES]),
    }
    return Section("searches", "Searches", "searches.html", values)


def _steps(moves: list[int]) -> dict[str, object]:
    counts = np.bincount(moves)
    y = Axis.covering("", counts, whole=True)
    x = Axis.covering("moves before the trigger", [len(counts), paper.MEDIAN_STEPS], whole=True)
    series = [
        Series(np.arange(len(counts)), counts, style="bars", name="correct detections"),
        Series([paper.MEDIAN_STEPS] * 2, [0, y.ticks[-1]], "grey", "dashed", "the paper's median"),
    ]
    return {
        "chart": Chart("Steps to a detection", replace(x, padding=0.6), y, series),
        "median": np.median(moves),
        "mean": np.mean(moves),
        "at_once": counts[0] / len(moves),
    }


def _overlap_chart(searches: list[Search]) -> Chart:
    longest = max(len(search.iou) for search in searches)
    held = [np.pad(search.iou, (0, longest - len(search.iou)), "edge") for search in searches]
    x = Axis.covering("moves", [longest - 1], whole=True)
    series = [
        *(Series(np.arange(len(s.iou)), s.iou, style="faint") for s in searches[:MAX_LINES]),
        Series(np.arange(longest), np.mean(held, axis=0), name="mean"),
        Series([0, x.ticks[-1]], [HIT_IOU] * 2, "grey", "dashed", "enough to count"),
    ]
    return Chart("IoU over time", x, Axis.share(percent=False), series)


def _strips(traced: Sequence[Traced]) -> list[Strip]:
    """Film strips of long, correct searches that gained much IoU, preferring distinct classes."""
    candidates = [
        (image, search)
        for image, one in enumerate(traced)
        for search in one.searches
        if search.verdict == Verdict.CORRECT
    ]
    candidates.sort(key=lambda pair: (pair[1].iou[0] - pair[1].iou[-1]) * len(pair[1].iou))
    names = [search.name for _, search in candidates]
    order = sorted(range(len(names)), key=lambda at: names.index(names[at]) != at)
    return [_strip(*candidates[at]) for at in order[:MAX_STRIPS]]


def _strip(image: int, search: Search) -> Strip:
    count, frames = len(search.iou), []
    for step in np.linspace(0, count - 1, min(count, MAX_FRAMES)).round().astype(int).tolist():
        box, action = search.trajectory.xyxy[step], ACTION_NAMES[search.trajectory.action[step]]
        margin = CONTEXT * (box[2:] - box[:2])
        view = box + np.concatenate([-margin, margin])
        frames.append(Frame(step + 1, view.tolist(), box.tolist(), action, search.iou[step]))
    return Strip(image, search.name, frames)
