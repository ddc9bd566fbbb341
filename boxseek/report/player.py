"""The data for player.js, which replays the agent's searches step by step."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxseek.common.images import read_image
from boxseek.compute.threads import map_on_cores
from boxseek.methods.agent.actions import ACTION_NAMES
from boxseek.report.pictures import embed
from boxseek.report.section import Section
from boxseek.report.tracing import Search, Traced
from boxseek.report.wording import DROPPED, VERDICTS, action_names, fixed

# Together these bound the player's part of the file at about 4.5 MB.
MAX_IMAGES = 48
MAX_SEARCHES = 16  # in an image
MAX_STEPS = 240  # in an image
PICTURE_BYTES = 40_000
PICTURE_SIDE = 720


def player_section(traced: Sequence[Traced]) -> Section:
    shown = traced[:MAX_IMAGES]
    values = {
        "images": list(zip(shown, map_on_cores(_picture, shown), strict=True)),
        "actions": ACTION_NAMES,
        "data": [_image(one) for one in shown],
    }
    return Section("player", "Player", "player.html", values)


def _picture(traced: Traced) -> str:
    picture, _ = read_image(traced.sample.path, at_least=PICTURE_SIDE)
    return embed(picture, PICTURE_SIDE, PICTURE_BYTES)


def _image(traced: Traced) -> dict[str, Any]:
    searches = traced.searches[:MAX_SEARCHES]
    steps = np.cumsum([len(search.step_ious) for search in searches])
    return {
        "file": traced.sample.path.name,
        "size": [traced.sample.width, traced.sample.height],
        "labels": _rounded(traced.sample.xyxy, 0),
        "total": len(traced.searches),
        "searches": [_search(one) for one in searches[: max(1, int((steps <= MAX_STEPS).sum()))]],
    }


def _search(search: Search) -> dict[str, Any]:
    term = VERDICTS[search.verdict] if search.kept else DROPPED
    return {
        "name": search.name,
        "confidence": fixed(search.confidence),
        "verdict": term.name,
        "meaning": term.meaning,
        "tone": term.tone,
        "kept": search.kept,
        "step": search.step,
        "iou": fixed(search.iou),
        "detection": _rounded(search.xyxy, 1),
        "truth": None if search.truth is None else _rounded(search.truth, 1),
        "truthName": search.truth_name,
        "boxes": _rounded(search.trajectory.xyxy, 1),
        "actions": action_names(search.trajectory),
        "q": _rounded(search.trajectory.q_values, 2),
        "stepIous": _rounded(search.step_ious, 2),
    }


def _rounded(values: NDArray[np.floating], digits: int) -> Any:
    return np.nan_to_num(values).astype(float).round(digits).tolist()
