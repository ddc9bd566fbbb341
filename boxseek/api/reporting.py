"""`boxseek report`."""

from functools import partial
from pathlib import Path
from typing import Any, cast

from boxseek.api.detector import Detector
from boxseek.cluster.run_folder import RunFolder
from boxseek.common.errors import RunError
from boxseek.report.page import MOST_TRACED, write_report


def report(run: str | Path, *, backbone: str | Path | None = None) -> Path:
    """Write a finished run's report.html, and return its path."""
    folder = RunFolder(Path(run))
    if folder.read_record()["status"] != "finished":
        raise RunError(f"{run}: has not finished. Go on with `boxseek train --resume` first.")
    detector = Detector.load(folder.model, backbone=backbone)
    extra = None
    if folder.read_config().method == "structured":
        from boxseek.report.weights import weights_section  # imports numba, which takes a while

        extra = partial(weights_section, cast(Any, detector.pipeline))
    # The crop observer takes two seconds for each class in each image.
    is_slow = detector.card.config.agent.observer == "crop"
    images = max(2, 24 // len(detector.classes)) if is_slow else MOST_TRACED
    return write_report(
        folder.path, lambda files: detector.predict(list(files), 0), images=images, extra=extra
    )
