"""Train an object detector on your own images, and see how it found each object.

import boxseek

boxseek.train("my-folder", out="run")
found = boxseek.Detector.load("run").predict("photo.jpg")
"""

from pathlib import Path

import lazy_loader

# In a clone, symlinks bring the top-level code folders in. Git for Windows makes them plain files.
if (Path(__file__).parent / "common").is_file():
    __path__.append(str(Path(__file__).parents[1]))

# Imported on first use, because torch alone takes a second and `boxseek --help` needs none of it.
_import, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    from boxseek.common.environment import environment, patient_threads

    with environment(patient_threads()):
        return _import(name)
