from pathlib import Path

import numpy as np
import pytest

import boxseek
from boxseek.config import data_defaults
from boxseek.data.dataset import Dataset, Sample


def images_with(side, count):
    """Each has a large object, and one of another class with this side."""
    boxes = np.array([[0, 0, 900, 900], [0, 0, side, side]], np.float32)
    sample = Sample(Path("a.jpg"), 1000, 1000, boxes, np.arange(2), np.zeros(2, bool))
    return Dataset(["large", "other"], [sample] * count, "train")


@pytest.mark.parametrize(
    ("side", "count", "size"),
    [(50, 20, 560), (150, 20, 448), (200, 20, 364), (50, 3, 364), (50, 5000, 364)],
)
def test_a_class_of_small_objects_gets_a_closer_look(side, count, size):
    assert data_defaults.size_for(images_with(side, count)) == size


def test_the_size_is_chosen_once_and_only_if_it_is_unset(
    shapes, tiny_settings, tmp_path, monkeypatch
):
    def size_of(name, settings):
        options = {"preset": "default", "settings": settings, "resume": True, "quiet": True}
        boxseek.train(shapes, tmp_path / name, **options)
        return boxseek.Detector.load(tmp_path / name).pipeline.size

    brief = tiny_settings | {"neck.updates": 1, "learner.updates": 1}
    unset = {key: value for key, value in brief.items() if key != "backbone.size"}
    monkeypatch.setattr(data_defaults, "LARGER_SIZES", {70: 1})
    assert size_of("chosen", unset) == 70
    assert size_of("set", brief) == brief["backbone.size"]
    monkeypatch.setattr(data_defaults, "LARGER_SIZES", {84: 1})
    assert size_of("chosen", unset) == 70
