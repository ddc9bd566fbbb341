"""`evaluate` says when it scores pictures that the model was trained on."""

import shutil

import pytest
from PIL import Image

import boxseek
from boxseek.runs.model import StoredModel
from tests.data.writers import voc_xml, write


@pytest.fixture
def mixed(shapes, tmp_path):
    """A training file, a training picture at twice the size, and a new picture."""
    train, val = (boxseek.load_dataset(shapes, split) for split in ("train", "val"))
    for name, sample, scale in (("same", train[0], 1), ("large", train[1], 2), ("new", val[0], 1)):
        size = sample.width * scale, sample.height * scale
        rows = zip(sample.class_id, sample.xyxy * scale, strict=True)
        labels = voc_xml([(train.classes[class_id], *box) for class_id, box in rows], size)
        file = write(tmp_path / "data" / f"{name}.xml", labels).with_suffix(".jpg")
        shutil.copy(sample.path, file)
        if scale != 1:
            Image.open(sample.path).resize(size).save(file)
    return tmp_path / "data"


def test_exact_and_resized_copies_are_named(tiny_run, mixed, capsys):
    result = boxseek.evaluate(mixed, split="all", model=tiny_run, device="cpu")
    assert (result.images, result.trained_on) == (3, 2)
    assert "trained on 2 of these 3 pictures (large.jpg, same.jpg)" in capsys.readouterr().err


def test_a_model_without_fingerprints_knows_exact_copies(tiny_run, mixed, tmp_path):
    model = StoredModel.load(tiny_run)
    del model.arrays["data"]["thumbnails"], model.arrays["data"]["layouts"]
    model.save(tmp_path / "model")
    assert boxseek.evaluate(mixed, split="all", model=tmp_path / "model").trained_on == 1
