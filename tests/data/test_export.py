import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import yaml
from pycocotools.coco import COCO

from boxseek.common.detections import Detections
from boxseek.common.errors import DataError
from boxseek.data.export import open_export
from boxseek.data.loading import load_dataset
from boxseek.data.outputs import OutputFolder, output_names
from boxseek.data.results import Prediction, read_detections
from tests.data.writers import CAT, DOG, picture, write, write_coco

CLASSES = ["<b>a&b</b>", "猫"]
FOUND = Detections(
    np.array([CAT[1:], DOG[1:]], np.float32), np.array([0.9, 1 / 3], np.float32), np.array([1, 0])
)
FORMATS = ["coco", "voc", "yolo"]


def export(found, folder, format, classes=CLASSES, declared=None, ids_from=None):
    with open_export(folder, format, list(found), classes, declared or {}, ids_from) as add:
        for image, detections in found.items():
            add(Prediction(image, (64, 48), detections))
    return folder


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture
def found(tmp_path):
    """Detections in pictures whose stems collide."""
    names = ["a.jpg", "a.png", "classes.jpg", "sub/a.jpg"]
    images = [picture(tmp_path / "images" / name) for name in names]
    return dict(zip(images, [FOUND, FOUND[1:], FOUND[:0], FOUND[:1]], strict=True))


def assert_reads_back(folder, found):
    dataset = load_dataset(folder)
    assert dataset.classes == CLASSES
    by_picture = {image.read_bytes(): detections for image, detections in found.items()}
    for sample in dataset:
        detections = by_picture.pop(sample.path.read_bytes())
        assert sample.xyxy == pytest.approx(detections.xyxy, abs=1e-3)
        assert np.array_equal(sample.class_id, detections.class_id)
    assert not by_picture


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("out", ["images", "labels", "."])
def test_exports_beside_the_pictures_read_back(tmp_path, found, format, out):
    export(found, tmp_path / out, format)
    assert_reads_back(tmp_path, found)


def test_a_yolo_export_is_a_whole_data_set(tmp_path, found):
    out = export(found, tmp_path / "out", "yolo")
    assert_reads_back(out, found)
    # Label Studio and Ultralytics pair by stem, and the first looks in no subfolder.
    stems = [sorted(file.stem for file in (out / part).iterdir()) for part in ("images", "labels")]
    assert stems == [["a.jpg", "a.png", "classes.jpg", "sub__a"]] * 2
    config = yaml.safe_load((out / "data.yaml").read_bytes())
    assert config == {"train": "images", "val": "images", "names": dict(enumerate(CLASSES))}
    with zipfile.ZipFile(out / "cvat.zip") as archive:
        assert yaml.safe_load(archive.read("data.yaml"))["train"] == "train.txt"
        assert b"images/train/sub/a.jpg" in archive.read("train.txt").splitlines()
        assert archive.read("labels/train/sub/a.txt") == (out / "labels/sub__a.txt").read_bytes()


@pytest.mark.parametrize(
    ("declared", "names"),
    [
        ({0: "cat", 1: "Dog "}, ["cat", "dog"]),
        ({1: "no", 3: "dog"}, ["unused_0", "no", "unused_2", "dog"]),
        ({0: "dog", 1: "dog"}, ["unused_0", "dog"]),
        ({0: "cat"}, ["cat", "dog"]),
    ],
)
def test_exports_keep_the_data_sets_ids(tmp_path, declared, names):
    found, dog = {picture(tmp_path / "photos/a.jpg"): FOUND[1:]}, names.index("dog")
    out = export(found, tmp_path / "yolo", "yolo", ["dog"], declared)
    assert (out / "labels/a.txt").read_text().split()[0] == str(dog)
    assert (out / "classes.txt").read_text().splitlines() == names
    assert yaml.safe_load((out / "data.yaml").read_bytes())["names"] == dict(enumerate(names))
    assert load_dataset(out).classes == ["dog"]
    coco = COCO(export(found, tmp_path / "coco", "coco", ["dog"], declared) / "annotations.json")
    assert (coco.anns[1]["category_id"], coco.cats[dog]["name"]) == (dog, "dog")
    assert coco.anns[1]["segmentation"] == coco.dataset["licenses"] == []


def test_cvat_gets_no_category_0(tmp_path, found):
    out = export(found, tmp_path / "out", "coco", declared=dict(enumerate(CLASSES)))
    with zipfile.ZipFile(out / "cvat.zip") as archive:
        document = json.loads(archive.read("annotations/instances_default.json"))
    assert {one["id"]: one["name"] for one in document["categories"]} == dict(enumerate(CLASSES, 1))
    assert [one["category_id"] for one in document["annotations"]] == [2, 1, 1, 2]


def test_coco_results_use_the_ids_of_the_labels(tmp_path):
    dataset = load_dataset(write_coco(tmp_path, {"a": [CAT], "b": [DOG]}))
    labels = tmp_path / "annotations.json"
    out = export({dataset[0].path: FOUND}, tmp_path / "out", "coco", dataset.classes, {}, labels)
    best = COCO(labels).loadRes(str(out / "results.json")).anns[1]
    assert (best["image_id"], best["category_id"], best["bbox"]) == (0, 7, [10, 8, 20, 16])
    assert np.array_equal(read_detections(out / "results.json", dataset)[0].xyxy, FOUND.xyxy)


@pytest.mark.parametrize("names", [["z.jpg"], ["x/a.jpg", "y/a.jpg"]])
def test_images_without_an_id_of_their_own_are_refused(tmp_path, names):
    labels = write_coco(tmp_path, {"a": [CAT]}) / "annotations.json"
    found = {picture(tmp_path / name): FOUND for name in names}
    with pytest.raises(DataError, match=names[-1]):
        export(found, tmp_path / "out", "coco", ["cat", "dog"], {}, labels)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("format", FORMATS)
def test_an_export_is_valid_as_it_grows_and_after_an_error(tmp_path, found, format):
    first, second, *_ = found
    with (
        pytest.raises(KeyboardInterrupt),
        open_export(tmp_path / "labels", format, list(found), CLASSES, {}) as add,
    ):
        add(Prediction(first, (64, 48), FOUND))
        assert load_dataset(tmp_path).object_counts().sum() == 2
        add(Prediction(second, (64, 48), FOUND))
        raise KeyboardInterrupt
    assert load_dataset(tmp_path).object_counts().sum() == 4


@pytest.mark.parametrize(
    ("format", "label"),
    [("coco", "annotations.json"), ("voc", "sub/a.xml"), ("yolo", "labels/sub__a.txt")],
)
def test_labels_are_replaced_until_someone_corrects_one(tmp_path, found, format, label):
    out = export(dict.fromkeys(found, FOUND[:0]), tmp_path / "out", format)
    empty = (out / label).read_bytes()
    assert (export(found, out, format) / label).read_bytes() != empty
    write(out / label, empty)
    before = contents(out)
    with pytest.raises(DataError, match=label):
        export(dict.fromkeys(found, FOUND), out, format)
    assert contents(out) == before


def test_other_classes_are_not_given_to_earlier_labels(tmp_path, found):
    out = export(found, tmp_path / "out", "yolo")
    later = {picture(tmp_path / "later/z.jpg"): FOUND}
    with pytest.raises(DataError, match="labels for other classes"):
        export(later, out, "yolo", ["cat", "dog"])
    assert len(load_dataset(export(later, out, "yolo"))) == 5


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    out = OutputFolder(tmp_path)
    out.claim([Path("a.txt")])
    mine = write(tmp_path / "a.txt", "mine")
    with pytest.raises(DataError, match="won't be replaced"):
        out.write(Path("a.txt"), b"new")
    assert contents(tmp_path) == {mine: b"mine"}


def test_a_place_that_cant_take_the_files_is_named_first(tmp_path):
    with pytest.raises(DataError, match=r"file.*can't be written"):
        OutputFolder(write(tmp_path / "file", "")).claim([Path("a.txt")])
    with pytest.raises(DataError, match="MB free"):
        OutputFolder(tmp_path).claim([Path("a.txt")], 2 * shutil.disk_usage(tmp_path).total)


def test_output_names_keep_folders_apart(tmp_path):
    names = output_names([tmp_path / "x/a.jpg", tmp_path / "y/a.jpg"], ".png")
    assert [name.as_posix() for name in names.values()] == ["x/a.png", "y/a.png"]
