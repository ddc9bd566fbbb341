"""`boxseek report`."""

from pathlib import Path

from boxseek.api.detector import Detector
from boxseek.common.errors import RunError
from boxseek.methods import method_for
from boxseek.runs.folder import RunFolder


def report(run: str | Path, *, backbone: str | Path | None = None, device: str = "auto") -> Path:
    """Write a finished run's report.html, and return its path."""
    folder = RunFolder(Path(run))
    if folder.read_record()["status"] != "finished":
        raise RunError(f"{run}: has not finished. Go on with `boxseek train --resume` first.")
    detector = Detector.load(folder.model, backbone=backbone, device=device)
    method = method_for(detector.card.config)
    return method.report(
        folder.path, detector.pipeline, lambda files: detector.predict([*files], 0)
    )
