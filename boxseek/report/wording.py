"""What the report calls things, the colours that go with them, and how it writes numbers."""

from typing import NamedTuple

from boxseek.common.detections import Trajectory
from boxseek.evaluation.diagnosis import Fate, Verdict
from boxseek.methods.agent.actions import ACTION_NAMES, TRIGGER


class Term(NamedTuple):
    name: str
    tone: str = "grey"  # a colour in report.css
    meaning: str = ""


VERDICTS: dict[int, Term] = {
    Verdict.IGNORED: Term("Not scored", "grey", "on a difficult object, or in a crowd"),
    Verdict.CORRECT: Term("Correct", "green", "the right class, at an IoU of 0.5 or more"),
    Verdict.DUPLICATE: Term("Duplicate", "violet", "a second box on an object already found"),
    Verdict.MISPLACED: Term("Misplaced", "cyan", "the right class, at an IoU of 0.1 to 0.5"),
    Verdict.CONFUSED: Term("Wrong class", "red", "on an object of another class"),
    Verdict.BACKGROUND: Term("Background", "blue", "on nothing that is labelled"),
}
DROPPED = Term("Dropped", "grey", "under the threshold, so it is not a detection")
FATES: dict[int, Term] = {
    Fate.UNSURE: Term("Unsure", "violet", "found, but under the threshold"),
    Fate.MISPLACED: Term("Misplaced", "cyan", "a box is near, but fits too badly to count"),
    Fate.CROWDED: Term("Crowded", "grey", "the only box near went to a neighbour"),
    Fate.CONFUSED: Term("Wrong class", "red", "boxed, but as something else"),
    Fate.UNSEEN: Term("Unseen", "blue", "no confident box comes near"),
}
BOXES = {
    "final": Term("Final", meaning="what predict gives, and the rest of this page describes"),
    "attended": Term("Attended", meaning="every box that the agent looked at, as it left it"),
    "triggered": Term("Triggered", meaning="only the boxes where it pulled the trigger"),
    "binary": Term("Binary", meaning="from the same features, trained as a classifier"),
}


def action_names(search: Trajectory) -> list[str]:
    """What happened at each step. A move chosen at the step limit is never made."""
    *moves, last = search.action.tolist()
    return [*(ACTION_NAMES[move] for move in moves), "trigger" if last == TRIGGER else "stopped"]


def percent(share: float) -> str:
    """Only none is 0%, and only all is 100%."""
    if 0 < share < 0.01:
        return "<1%"
    return ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def fixed(value: float) -> str:
    """A confidence or an IoU. A miss is never rounded up to the IoU of a hit."""
    if 0 < value < 0.005:
        return "<0.01"
    return "0.49" if 0.49 < value < 0.5 else f"{value:.2f}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
