"""A run's checkpoint: one file, replaced whole, so that a kill or a full disk leaves the last."""

import zlib
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, InstanceOf
from torch import Tensor

from boxseek.common.errors import RunError
from boxseek.common.files import write_atomically
from boxseek.compute.packing import pack, unpack

FORMAT_VERSION = 2
FILE_NAME = "state.msgpack"
Array = Annotated[Any, InstanceOf[np.ndarray]]
Moments = dict[int, dict[str, Tensor | None]]  # an optimiser's state, by parameter


class _Part(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True)


class LearnerState(_Part):
    updates: int
    progress: float  # from 0 to 1
    network: dict[str, Tensor]

    def on_cpu(self) -> Self:
        """A copy that later updates leave alone, and that a node with no GPU can read."""
        return self.model_validate(unpack(pack(self.model_dump())))


class NeckState(LearnerState):
    auxiliary_heads: dict[str, Tensor]
    optimisers: list[Moments]


class RingState(_Part):
    inserts: int
    columns: dict[str, Tensor]


class ReplayState(_Part):
    ring: RingState
    samples: int
    latest: dict[int, tuple[int, int]]  # the last (incarnation, sequence) from each producer

    def totals(self) -> dict[str, int]:
        """By the name of their metric."""
        return {"learner_samples": self.samples, "replay_inserts": self.ring.inserts}


class AgentState(LearnerState):
    target: dict[str, Tensor]
    optimiser: Moments
    replay: ReplayState


class Checkpoint(_Part):
    """Everything that a run needs to go on, but its data and its settings."""

    run_id: str | None = None  # as in run.json; format 1 has none
    seconds: float = 0
    stage_seconds: dict[str, float] = {}
    deadlines: dict[str, float] = {}  # with --minutes: the run's time at which each stage ends
    logged: int = 0  # bytes of metrics.jsonl
    incarnations: int = 0  # rollout actors started so far
    head_start: bool | None = None  # None until the run has chosen
    left_out: list[str] = []  # keys of the images that were not encoded
    neck: NeckState | None = None
    agent: AgentState | None = None
    codebook: Array | None = None
    svm: dict[int, Array] = {}  # the weights of each solved class
    svm_rounds: int = 0

    def save(self, folder: Path) -> None:
        state = pack(self.model_dump())
        content = pack({"format": FORMAT_VERSION, "crc32": zlib.crc32(state), "state": state})
        try:
            write_atomically(folder / FILE_NAME, content)
        except OSError as error:
            raise RunError(
                f"{folder}: the checkpoint could not be written ({error.strerror}). The one "
                "before is whole: make room, then pass --resume."
            ) from error

    @classmethod
    def load(cls, folder: Path, run_id: str | None = None) -> Self:
        """A blank one if there is no file. With `run_id`, another run's is refused."""
        path = folder / FILE_NAME
        if not path.exists():
            return cls(run_id=run_id)
        remedy = "Remove it to train from the start, or choose another --out."
        try:
            checkpoint = cls.model_validate(_read(path))
        except (ValueError, TypeError, LookupError, AttributeError, RuntimeError) as error:
            reason = " ".join(str(error).split())[:200]
            raise RunError(f"{path}: is damaged ({reason}). {remedy}") from error
        checkpoint.run_id = checkpoint.run_id or run_id
        if run_id and checkpoint.run_id != run_id:
            raise RunError(f"{path}: is the checkpoint of another run. {remedy}")
        return checkpoint


def _read(path: Path) -> Any:
    stored = unpack(path.read_bytes())
    if stored["format"] == 1:
        return _from_format_1(stored)
    if stored["format"] != FORMAT_VERSION:
        raise RunError(f"{path}: format {stored['format']} is from a newer boxseek. Upgrade.")
    if zlib.crc32(stored["state"]) != stored["crc32"]:
        raise ValueError("its checksum is wrong")
    return unpack(stored["state"])


def _from_format_1(state: dict[str, Any]) -> dict[str, Any]:
    if "neck" in state:
        state["neck"]["auxiliary_heads"] = state["neck"].pop("probes")
        state.setdefault("head_start", False)
    return state | {
        "incarnations": state["hires"],
        "left_out": list(state.get("left_out", ())),
        "deadlines": {s: state[f"{s}_ends"] for s in ("neck", "agent") if f"{s}_ends" in state},
    }
