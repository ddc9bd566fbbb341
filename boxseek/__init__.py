"""Train an object detector on your own images, and see how it found each object.

import boxseek

boxseek.train("my-folder", out="run")
found = boxseek.Detector.load("run").predict("photo.jpg")
"""

import importlib
from typing import TYPE_CHECKING

from boxseek.common.environment import environment, patient_threads

if TYPE_CHECKING:
    from boxseek.api.detector import Detector
    from boxseek.api.evaluation import evaluate
    from boxseek.api.training import demo, train
    from boxseek.common.detections import Detections
    from boxseek.common.errors import BoxseekError
    from boxseek.data.loading import load_dataset
    from boxseek.methods.structured.subwindow import best_subwindow

__all__ = [
    "BoxseekError",
    "Detections",
    "Detector",
    "best_subwindow",
    "demo",
    "evaluate",
    "load_dataset",
    "train",
]

# Imported on first use, because torch alone takes a second and `boxseek --help` needs none of it.
_HOMES = {
    "BoxseekError": "common.errors",
    "Detections": "common.detections",
    "Detector": "api.detector",
    "best_subwindow": "methods.structured.subwindow",
    "demo": "api.training",
    "evaluate": "api.evaluation",
    "load_dataset": "data.loading",
    "train": "api.training",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'boxseek' has no attribute {name!r}")
    with environment(patient_threads()):
        return getattr(importlib.import_module(f"boxseek.{_HOMES[name]}"), name)
