"""Folders as tools and people arrange them."""

import pytest

from boxseek.common.errors import DataError
from boxseek.data.check import check
from boxseek.data.loading import load_dataset, load_for_evaluation, load_for_training
from boxseek.data.problems import Fault
from tests.data.writers import (
    CAT,
    DOG,
    HEIC,
    picture,
    scenes_of,
    write,
    write_coco,
    write_voc,
    write_yolo,
)

TRAIN, VAL = {"a": [CAT], "b": [DOG]}, {"c": [DOG]}
SAME_STEM = {"a": [DOG]}
NAMES = "names: [cat, dog]\n"


def assert_splits(path, val=VAL):
    assert scenes_of(load_dataset(path, "train")) == TRAIN
    assert scenes_of(load_dataset(path, "validation")) == val
    assert load_dataset(path, "valid").classes == ["cat", "dog"]
    assert {problem.fault for problem in check(path).problems} <= {Fault.RARE_CLASS}


@pytest.mark.parametrize("given", ["", "kit", "kit/VOC2007", "kit/VOC2007/Annotations"])
def test_voc_opens_from_above_and_within(tmp_path, given):
    root = tmp_path / "kit/VOC2007"
    write_voc(root, TRAIN | VAL, train=TRAIN, val=VAL, cat_train=["a 1", "b -1"])
    picture(root / "SegmentationClass/a.png")
    write(root / "ImageSets/Layout/train.txt", "c 1")
    assert_splits(tmp_path / given)


@pytest.mark.parametrize(
    ("images", "labels"),
    [("{}", "{}"), ("{}/images", "{}/annots"), ("images/{}", "annotations/{}"), ("{}_images",) * 2],
)
def test_voc_split_folders_may_share_stems(tmp_path, images, labels):
    for split, scenes in {"train": TRAIN, "Valid": SAME_STEM}.items():
        write_voc(tmp_path, scenes, images.format(split), labels.format(split))
    assert_splits(tmp_path, SAME_STEM)


def test_subfolders_pair_with_their_mirror(tmp_path):
    write_voc(tmp_path, {"day1/a": [CAT], "day2/a": [DOG]})
    assert [s.class_id[0] for s in load_dataset(tmp_path)] == [0, 1]
    (tmp_path / "JPEGImages/day1/a.jpg").unlink()
    assert scenes_of(load_dataset(tmp_path)) == {"a": [DOG]}


@pytest.mark.parametrize(
    ("file", "images"),
    [
        ("{}/_annotations.coco.json", "{}"),
        ("annotations/instances_{}2017.json", "{}2017"),
        ("annotations/instances_{}.json", "images/{}"),
        ("{}.json", "{}"),
    ],
)
def test_coco_layouts(tmp_path, file, images):
    for split, scenes in {"train": TRAIN, "valid": SAME_STEM}.items():
        write_coco(tmp_path, scenes, file.format(split), images.format(split))
    write(tmp_path / "run/run.json", '{"images": 2, "info": "not labels"}')
    assert_splits(tmp_path, SAME_STEM)
    assert scenes_of(load_for_evaluation(tmp_path / file.format("valid"))) == SAME_STEM


@pytest.mark.parametrize(
    ("config", "folders"),
    [
        ("train: ../train/images\nval: ../valid/images\ntest:", "{split}/{kind}"),
        ("path: ../datasets/x\ntrain: [images/train]\nval: images/valid", "{kind}/{split}"),
        ("train: /content/x/train/images\nval: C:\\x\\valid\\images", "{split}/{kind}"),
        ("path: x\ntrain: train\nval: valid", "x/{split}/{kind}"),
        ("", "{split}/{kind}"),
    ],
)
@pytest.mark.parametrize("given", [".", "set", "set/data.yaml"])
def test_yolo_paths_start_from_the_yaml(tmp_path, monkeypatch, config, folders, given):
    for split, scenes in {"train": TRAIN, "valid": SAME_STEM}.items():
        images, labels = (folders.format(split=split, kind=kind) for kind in ("images", "labels"))
        write_yolo(tmp_path / "set", scenes, images, labels, names_file=None)
    write(tmp_path / "set/data.yaml", NAMES + config)
    monkeypatch.chdir(tmp_path)
    assert_splits(given, SAME_STEM)


@pytest.mark.parametrize("with_yaml", [False, True])
def test_cvat_yolo_exports_with_lists(tmp_path, with_yaml):
    for split, scenes in {"train": TRAIN, "valid": VAL}.items():
        folder = f"obj_{split}_data"
        write_yolo(tmp_path, scenes, folder, folder, names_file="obj.names")
        write(tmp_path / f"{split}.txt", "\n".join(f"data/{folder}/{s}.jpg" for s in scenes))
    if with_yaml:
        write(tmp_path / "data.yaml", NAMES + "train: train.txt\nval: valid.txt")
    assert_splits(tmp_path)


def test_a_yolo_path_that_is_not_found_lists_those_tried(tmp_path):
    write(tmp_path / "data.yaml", NAMES + "train: ../train/images")
    with pytest.raises(DataError, match=f"Tried {tmp_path}/train/images, {tmp_path.parent}/train"):
        load_dataset(tmp_path)


def test_a_missing_or_unlabelled_yolo_test_split_is_passed_over(tmp_path):
    for split, scenes in {"train": TRAIN, "val": VAL}.items():
        write_yolo(tmp_path, scenes, f"{split}/images", f"{split}/labels", names_file=None)
    write(tmp_path / "data.yaml", NAMES + "train: train\nval: val\ntest: test")
    assert scenes_of(load_for_evaluation(tmp_path)) == VAL
    picture(tmp_path / "test/images/z.jpg")
    assert scenes_of(load_for_evaluation(tmp_path)) == VAL
    assert scenes_of(load_for_evaluation(tmp_path / "val")) == VAL
    with pytest.raises(DataError, match="no train split, only val"):
        load_for_training([tmp_path / "val"])


def test_folders_that_only_sound_like_splits(tmp_path):
    scenes = {"train_station/a": [CAT], "test_tubes/b": [CAT]}
    assert check(write_voc(tmp_path / "test", scenes, "", "")).seeded_split


@pytest.fixture(params=["plain", "yaml"])
def yolo(tmp_path, request):
    """One data set, whose files must pair alike with and without a YAML."""
    write_yolo(tmp_path, TRAIN)
    if request.param == "yaml":
        write(tmp_path / "data.yaml", NAMES + "train: images")
    return tmp_path


@pytest.mark.parametrize("name", ["été.TXT", "ÉTÉ.txt", "%C3%A9t%C3%A9.txt", "été.jpg.txt"])
def test_a_label_file_pairs_however_its_name_is_spelt(yolo, name):
    (yolo / "images/a.jpg").rename(yolo / "images/été.jpg")
    (yolo / "labels/a.txt").rename(yolo / "labels" / name)
    assert scenes_of(load_dataset(yolo)) == {"été": [CAT], "b": [DOG]}


def test_a_misnamed_label_file_is_named_and_makes_no_background(yolo):
    (yolo / "labels/a.txt").rename(yolo / "labels/a copy.txt")
    assert scenes_of(load_dataset(yolo)) == {"b": [DOG]}
    assert "a copy.txt" in load_dataset(yolo).notes[-1]


def test_a_broken_label_file_makes_no_background(yolo):
    write(yolo / "labels/a.txt", "cat on the left")
    picture(yolo / "images/empty.jpg")
    assert scenes_of(load_dataset(yolo)) == {"b": [DOG], "empty": []}


def test_an_image_labelled_only_in_another_format_is_no_background(yolo):
    write(yolo / "boxes.csv", "c.jpg,10,8,30,24,cat")
    picture(yolo / "images/c.jpg")
    picture(yolo / "images/empty.jpg")
    assert scenes_of(load_dataset(yolo)) == TRAIN | {"empty": []}
    assert scenes_of(load_dataset(yolo / "boxes.csv")) == {"c": [CAT]}


def test_one_label_file_takes_a_jpeg_over_its_original_but_not_over_a_png(yolo):
    write(yolo / "images/a.HEIC", HEIC.read_bytes())
    assert [sample.path.name for sample in load_dataset(yolo)] == ["a.jpg", "b.jpg"]
    picture(yolo / "images/a.png")
    with pytest.raises(DataError, match=r"a\.jpg.*a\.png"):
        load_dataset(yolo)


def test_a_split_list_may_be_utf16_and_hold_backgrounds(tmp_path):
    picture(write_yolo(tmp_path, TRAIN | VAL) / "images/empty.jpg")
    write(tmp_path / "train.txt", "images\\a.jpg\r\nb\r\nempty.jpg".encode("utf-16"))
    write(tmp_path / "val.txt", "c.jpg")
    assert scenes_of(load_dataset(tmp_path, "train")) == TRAIN | {"empty": []}


@pytest.mark.parametrize(
    ("config", "images", "labels"),
    [
        (
            "train: [train/images/a.jpg, train/images/b.jpg]\nval: valid/images",
            "{}/images",
            "{}/labels",
        ),
        ("train: train/Imgs\nval: val/Imgs", "{}/Imgs", "{}/Annotations"),
        ("train: train_images\nval: val_images", "{}_images", "{}_labels"),
    ],
)
def test_a_yaml_may_list_images_and_use_other_folder_names(tmp_path, config, images, labels):
    for split, scenes in {"train": TRAIN, "val": SAME_STEM}.items():
        write_yolo(tmp_path, scenes, images.format(split), labels.format(split), names_file=None)
    write(tmp_path / "runs/predict/labels/a.txt", "1 .5 .5 .1 .1")
    assert_splits(write(tmp_path / "data.yaml", NAMES + config), SAME_STEM)


def test_labels_never_bind_to_a_namesake_in_another_folder(tmp_path):
    write_voc(tmp_path, {"day1/a": [CAT], "day1/b": [DOG]})
    (tmp_path / "JPEGImages/day1/a.jpg").unlink()
    picture(tmp_path / "JPEGImages/day2/a.jpg")
    assert scenes_of(load_dataset(tmp_path)) == {"b": [DOG]}


@pytest.mark.parametrize("file", ["subset_val.json", "person_keypoints_val.json"])
def test_a_coco_name_never_binds_to_a_mask(tmp_path, file):
    write_coco(tmp_path, TRAIN, f"annotations/{file}", "val2017")
    picture(tmp_path / "annotations/outlines/a.png")
    assert [sample.path.name for sample in load_dataset(tmp_path)] == ["a.jpg", "b.jpg"]
    (tmp_path / "val2017/a.jpg").unlink()
    assert scenes_of(load_dataset(tmp_path)) == {"b": [DOG]}


def test_two_data_sets_are_both_named(tmp_path):
    write_voc(tmp_path / "VOC2007", TRAIN)
    write_voc(tmp_path / "VOC2012", VAL)
    with pytest.raises(DataError, match=r"several data sets.*VOC2007.*VOC2012"):
        load_dataset(tmp_path)


def test_two_formats_are_both_named_and_each_opens(tmp_path):
    write_coco(write_voc(tmp_path, TRAIN, "images", "xml"), TRAIN)
    with pytest.raises(DataError, match=r"VOC XML in .*xml and COCO JSON in .*annotations\.json"):
        load_dataset(tmp_path)
    for path in ("xml", "annotations.json"):
        assert scenes_of(load_dataset(tmp_path / path)) == TRAIN


def test_two_images_for_one_label_file_are_both_named(tmp_path):
    picture(write_voc(tmp_path, TRAIN) / "JPEGImages/a.png")
    with pytest.raises(DataError, match=r"a\.jpg.*a\.png"):
        load_dataset(tmp_path)


def test_paths_that_hold_no_data_set(tmp_path):
    picture(tmp_path / "photos/a.jpg")
    write_voc(tmp_path / "blank", {"a": []})
    causes = {
        "gone": "no such file",
        "photos": "1 images and no labels",
        "photos/a.jpg": "not a data set",
        "blank": "no usable labelled object",
    }
    for path, cause in causes.items():
        with pytest.raises(DataError, match=cause):
            load_dataset(tmp_path / path)
