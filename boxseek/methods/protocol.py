"""What training, prediction and the report ask of a method."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from PIL import Image

    from boxseek.common.detections import Detections
    from boxseek.common.windows import Window
    from boxseek.compute.target import Target
    from boxseek.config.schema import Config
    from boxseek.report.tracing import Detect
    from boxseek.runs.model import StoredModel
    from boxseek.training.inputs import Inputs
    from boxseek.training.results import Outcome
    from boxseek.training.session import Session


class Pipeline(Protocol):
    """A stored model. `prepare` each picture, on any thread; then `detect` in those of a shape."""

    size: int  # a picture may come shrunk, so long as each side has this many pixels

    def prepare(self, picture: Image.Image, window: Window) -> NDArray[Any]: ...

    def detect(
        self, inputs: Sequence[NDArray[Any]], windows: Sequence[Window], confidence: float
    ) -> list[Detections]: ...


class Method(Protocol):
    def read_backbone(self, config: Config) -> bytes:
        """Its checkpoint, or nothing if it needs none. Refuses an unfit one before a run starts."""

    def train(self, session: Session, inputs: Inputs) -> Outcome:
        """Run every stage that the session's checkpoint has not finished."""

    def load_pipeline(
        self, model: StoredModel, target: Target, backbone: str | Path | None
    ) -> Pipeline: ...

    def report(self, run: Path, pipeline: Any, detect: Detect) -> Path:
        """Write the run's report, with this method's own sections. `pipeline` is its own."""
