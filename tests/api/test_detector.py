import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

import boxseek
from boxseek.common.boxes import pairwise_iou
from boxseek.common.errors import DataError, ModelError
from boxseek.data.synthetic import write_shapes
from boxseek.methods.agent.moves import Moves


@pytest.fixture(scope="module")
def detector(tiny_run):
    return boxseek.Detector.load(tiny_run)


@pytest.fixture(scope="module")
def photo(shapes):
    return shapes / "JPEGImages" / "val_000001.jpg"


def test_every_kind_of_picture_gives_the_same_boxes(detector, photo):
    array = np.array(Image.open(photo))
    tensor = torch.from_numpy(array).permute(2, 0, 1)
    kinds = [str(photo), Image.open(photo), array, array / 255, tensor, tensor / 255, photo]
    expected, *others = detector.predict(kinds, confidence=0)
    assert len(expected) > 0
    for found in others:
        np.testing.assert_array_equal(found.xyxy, expected.xyxy)


@pytest.mark.parametrize(
    "picture",
    [np.zeros((2, 3, 8, 8)), np.zeros((0, 5, 3)), torch.randn(3, 8, 8) - 9, b"bytes", "no.jpg"],
    ids=["batch", "empty", "normalised", "bytes", "missing"],
)
def test_what_is_no_picture_is_refused(detector, picture):
    with pytest.raises(DataError):
        detector.predict(picture)


@pytest.mark.parametrize("size", [(1, 1), (4000, 60), (4000, 3000)])
def test_boxes_lie_inside_pictures_of_any_shape(detector, photo, size):
    found = detector.predict(Image.open(photo).resize(size), confidence=0)
    assert len(found) and (found.xyxy >= 0).all() and (found.xyxy <= size * 2).all()
    assert (np.diff(found.confidence) <= 0).all() and 0 <= found.confidence[-1] <= 1


def test_every_detection_traces_back_to_a_search(detector, photo):
    found, size = detector.predict(photo, confidence=0), np.float32(Image.open(photo).size * 2)
    moves = Moves(0.2, 0.02, torch.device("cpu"))
    for box, path in zip(found.xyxy, found.trajectories, strict=True):
        steps = torch.from_numpy(path.xyxy / size)
        torch.testing.assert_close(
            moves.apply(steps, torch.from_numpy(path.action))[:-1], steps[1:]
        )
        assert np.array_equal(path.q_values.argmax(axis=1), path.action)
        assert pairwise_iou(box[None], path.xyxy).max() > 0.2


def test_the_result_drops_into_supervision(detector, photo):
    import supervision as sv

    found = detector.predict(photo, confidence=0)
    theirs = sv.Detections(xyxy=found.xyxy, confidence=found.confidence, class_id=found.class_id)
    assert len(theirs) == len(found) > 0


def test_the_stored_model_scores_as_it_did_in_training(tiny_run, shapes):
    trained = json.loads((tiny_run / "eval/scores.json").read_text())["map"]
    assert boxseek.evaluate(shapes, model=tiny_run / "model").map == pytest.approx(
        trained, abs=0.001
    )
    assert boxseek.evaluate(shapes, detections=tiny_run / "eval/detections.json").map == trained


def test_a_class_that_the_model_lacks_scores_zero(tiny_run, tmp_path):
    write_shapes(tmp_path, train=1, val=12, size=128, classes=4)
    result = boxseek.evaluate(tmp_path, model=tiny_run, quiet=True)
    assert len(result.ap) == 4 and list(result.ap.values())[-1] == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 99}, "has format 99"),
        ({"classes": ["only"]}, "don't fit"),
        ({"backbone_sha256": "0"}, "not the backbone's weights"),
        ({"confidence": "high"}, "is damaged"),
    ],
)
def test_a_model_that_does_not_match_is_explained(tiny_run, tmp_path, change, message):
    card = shutil.copytree(tiny_run / "model", tmp_path / "model") / "model.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | change))
    with pytest.raises(ModelError, match=message):
        boxseek.Detector.load(card.parent)


def test_classes_keeps_only_those_names(tiny_run, shapes):
    detector, files = boxseek.Detector.load(tiny_run), sorted(shapes.glob("*/val*.jpg"))[:4]
    everything = detector.predict(files, 0)
    chosen = detector.predict(files, 0, classes=f" {detector.classes[1].upper()}")
    assert 0 < sum(map(len, chosen)) < sum(map(len, everything))
    for few, many in zip(chosen, everything, strict=True):
        assert np.array_equal(few.xyxy, many.xyxy[many.class_id == 1])
    with pytest.raises(boxseek.BoxseekError, match="no class 'unicorn'"):
        detector.predict(files[0], classes=["unicorn"])
