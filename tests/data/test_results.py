import json
import shutil

import numpy as np
import pytest

from boxseek.common.detections import Detections
from boxseek.common.errors import DataError
from boxseek.data.loading import load_dataset
from boxseek.data.results import read_detections, to_records
from tests.data.writers import CAT, DOG, picture, write, write_coco, write_voc

CLASSES = ["<b>a&b</b>", "猫"]
FOUND = Detections(
    np.array([CAT[1:], DOG[1:]], np.float32), np.array([0.9, 1 / 3], np.float32), np.array([1, 0])
)


@pytest.fixture
def dataset(tmp_path):
    return load_dataset(write_voc(tmp_path, {"x/a": [CAT], "y/a": [DOG], "y/b": [CAT]}))


def saved(folder, images, classes=("cat", "dog")):
    records = [record for image in images for record in to_records(image, FOUND, classes)]
    return write(folder / "found.json", json.dumps(records))


def test_records_read_back_exactly(tmp_path, dataset):
    first, second, _ = read_detections(saved(tmp_path, [dataset[1].path]), dataset)
    assert len(first) == 0
    for field in ("xyxy", "confidence", "class_id"):
        assert np.array_equal(getattr(second, field), getattr(FOUND, field))
    record = {"image": "a.jpg", "class": "猫", "confidence": 0.9, "xyxy": [10, 8, 30, 24]}
    assert to_records("a.jpg", FOUND, CLASSES)[0] == record


def test_paths_from_elsewhere_match_by_their_ends(tmp_path, dataset):
    file = saved(tmp_path, ["D:\\old\\y\\a.jpg", "b"], classes=[" Cat", "DOG"])
    assert [len(found) for found in read_detections(file, dataset)] == [0, 2, 2]
    with pytest.raises(DataError, match=r"x/a\.jpg.*y/a\.jpg"):
        read_detections(saved(tmp_path, ["a.jpg"]), dataset)


def test_a_copy_matches_but_a_namesake_does_not(tmp_path, dataset):
    namesake = picture(tmp_path / "other/b.jpg")
    with pytest.raises(DataError, match=r"other/b\.jpg"):
        read_detections(saved(tmp_path, [namesake]), dataset)
    shutil.copy(dataset[2].path, namesake)
    assert len(read_detections(saved(tmp_path, [namesake]), dataset)[2]) == 2


def test_images_of_other_splits_are_passed_over(tmp_path, dataset):
    neighbour = picture(tmp_path / "JPEGImages/y/c.jpg")
    found = read_detections(saved(tmp_path, [neighbour, dataset[0].path]), dataset)
    assert [len(one) for one in found] == [2, 0, 0]


def test_what_matches_nothing_is_named(tmp_path, dataset):
    file = saved(tmp_path, ["b.jpg", "z.jpg"], classes=["cat", "cow"])
    with pytest.raises(DataError, match=r"'z\.jpg'.*'cow'"):
        read_detections(file, dataset)
    warnings = []
    assert len(read_detections(file, dataset, warn=warnings.append)[2]) == 1
    assert "'cow'" in warnings[0]


@pytest.mark.parametrize(
    "change", [{"xyxy": [1, 2]}, {"xyxy": [9, 9, 3, 3]}, {"confidence": None}, {"image": []}]
)
def test_a_bad_record_is_numbered(tmp_path, dataset, change):
    first, second = to_records("b.jpg", FOUND, dataset.classes)
    with pytest.raises(DataError, match="detection 2"):
        read_detections(write(tmp_path / "f.json", json.dumps([first, second | change])), dataset)


def coco_results(folder, *rows):
    records = [
        {"image_id": image, "category_id": category, "bbox": box, "score": 0.5}
        for image, category, box in rows
    ]
    return write(folder / "results.json", json.dumps(records))


def test_coco_results_are_read_by_the_ids_of_their_split(tmp_path):
    data = tmp_path / "data"
    write_coco(data / "train", {"a": [CAT], "b": [DOG]}, images="")
    write_coco(data / "valid", {"b": [DOG], "a": [CAT]}, images="")
    file = coco_results(tmp_path, (0, 7, [10, 8, 20, 16]), ("1", 0.0, [1, 2, 3, 4]))
    val = load_dataset(data, "val")
    found = read_detections(file, val, data=data)
    boxes = {
        sample.path.stem: (val.classes[one.class_id[0]], *one.xyxy[0])
        for sample, one in zip(val, found, strict=True)
    }
    assert boxes == {"b": ("dog", 10, 8, 30, 24), "a": ("cat", 1, 2, 4, 6)}


@pytest.mark.parametrize(("image", "category"), [(99, 7), (0, 99)])
def test_ids_from_another_file_are_refused(tmp_path, image, category):
    data = write_coco(tmp_path / "data", {"a": [CAT], "b": [DOG]})
    file = coco_results(tmp_path, (0, 7, [1, 2, 3, 4]), (image, category, [1, 2, 3, 4]))
    with pytest.raises(DataError, match="id 99"):
        read_detections(file, load_dataset(data), data=data, warn=print)


def test_ids_need_a_coco_file(tmp_path, dataset):
    with pytest.raises(DataError, match="the data set has none"):
        read_detections(coco_results(tmp_path, (0, 7, [1, 2, 3, 4])), dataset, data=tmp_path)


@pytest.mark.parametrize(
    "box",
    [{"xyxy": [0.1, 0.2, 0.5, 1.01], "confidence": 1}, {"bbox": [0.5, 0.5, 1, 1], "score": 1}],
)
def test_fractions_are_refused(tmp_path, dataset, box):
    file = write(tmp_path / "f.json", json.dumps([{"image": "b.jpg", "class": "cat", **box}]))
    with pytest.raises(DataError, match="fractions"):
        read_detections(file, dataset)
