"""`boxseek report`."""

from functools import partial
from pathlib import Path
from typing import Any, cast

from boxseek.api.detector import Detector
from boxseek.common.errors import RunError
from boxseek.methods.agent.effort import images_within
from boxseek.report.page import MAX_TRACED, write_report
from boxseek.runs.folder import RunFolder

TRACING_SECONDS = 48


def report(run: str | Path, *, backbone: str | Path | None = None, device: str = "auto") -> Path:
    """Write a finished run's report.html, and return its path."""
    folder = RunFolder(Path(run))
    if folder.read_record()["status"] != "finished":
        raise RunError(f"{run}: has not finished. Go on with `boxseek train --resume` first.")
    detector = Detector.load(folder.model, backbone=backbone, device=device)
    extra = None
    if detector.card.config.method == "structured":
        from boxseek.methods.structured.sections import (
            weights_section,  # imports numba, which takes a while
        )

        extra = partial(weights_section, cast(Any, detector.pipeline))
    affordable = images_within(TRACING_SECONDS, detector.card.config, len(detector.classes))
    images = min(max(2, affordable), MAX_TRACED)
    return write_report(
        folder.path, lambda files: detector.predict(list(files), 0), images=images, extra=extra
    )
