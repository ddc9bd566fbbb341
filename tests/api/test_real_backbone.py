"""With DINOv2 itself, which is downloaded once."""

import numpy as np
import pytest
import skimage.data

import boxseek
from boxseek.common.boxes import iou
from boxseek.runs.model import PACKAGED_MODEL


@pytest.fixture(scope="module")
def detector():
    return boxseek.Detector.load()


def names(detector, picture):
    return [detector.classes[index] for index in detector.predict(picture).class_id]


def test_the_packaged_model_finds_what_a_person_would(detector):
    assert names(detector, skimage.data.astronaut()) == ["person"]
    assert names(detector, skimage.data.chelsea()) == ["cat"]
    assert names(detector, np.full((300, 400, 3), 128, np.uint8)) == []


def test_the_packaged_model_is_under_ten_megabytes():
    assert sum(path.stat().st_size for path in PACKAGED_MODEL.iterdir()) < 10**7


def test_fp32_and_bf16_find_the_same():
    pictures = [skimage.data.astronaut(), skimage.data.chelsea()]
    fine, coarse = (boxseek.Detector.load(precision=p).predict(pictures) for p in ("fp32", "bf16"))
    for a, b in zip(fine, coarse, strict=True):
        assert a.class_id.tolist() == b.class_id.tolist() != []
        assert iou(a.xyxy, b.xyxy).min() > 0.95
        assert a.confidence == pytest.approx(b.confidence, abs=0.05)
