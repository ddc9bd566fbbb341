import shutil

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from boxseek.common.errors import DataError
from boxseek.data.check import check
from boxseek.data.loading import load_dataset, load_for_evaluation, load_for_training
from tests.data.writers import (
    CAT,
    DOG,
    scenes_of,
    voc_xml,
    write,
    write_coco,
    write_voc,
    write_yolo,
)

TWENTY = {f"{i:02d}": [CAT, DOG] if i % 7 == 0 else [CAT] for i in range(20)}
STEMS = list(TWENTY)


def stems(dataset):
    return list(scenes_of(dataset))


def test_a_made_up_split_is_the_same_everywhere_and_keeps_rare_classes(tmp_path):
    voc, coco = write_voc(tmp_path / "voc", TWENTY), write_coco(tmp_path / "coco", TWENTY)
    data = load_for_training([voc])
    assert sorted(stems(data.train) + stems(data.held_out)) == STEMS
    assert data.train.object_counts().tolist() == [16, 3]
    assert any("seeded" in note for note in data.notes)
    assert stems(data.train) == stems(load_dataset(coco, "train"))
    assert stems(data.held_out) == stems(load_dataset(coco, "val"))
    assert stems(data.held_out) == stems(load_for_evaluation(voc))
    assert stems(data.held_out) == stems(load_for_training([voc], "trainval").held_out)


@pytest.mark.parametrize(
    ("lists", "split", "train", "held_out"),
    [
        ({"train": (0, 10), "val": (10, 15), "test": (15, 20)}, None, (0, 10), (10, 15)),
        ({"train": (0, 10), "val": (10, 15), "test": (15, 20)}, "trainval", (0, 15), (15, 20)),
        ({"trainval": (0, 15), "test": (15, 20)}, None, (0, 15), (15, 20)),
        ({"trainval": (0, 15), "val": (10, 15)}, None, (0, 10), (10, 15)),
        ({"train": (0, 15), "val": (10, 15), "test": (15, 20)}, None, (0, 15), (15, 20)),
        ({"valid": (15, 20)}, None, (0, 15), (15, 20)),
    ],
)
def test_what_is_trained_on_and_held_out(tmp_path, lists, split, train, held_out):
    write_voc(tmp_path, TWENTY, **{name: STEMS[slice(*ends)] for name, ends in lists.items()})
    data = load_for_training([tmp_path], split)
    assert stems(data.train) == STEMS[slice(*train)]
    assert stems(data.held_out) == STEMS[slice(*held_out)]


def test_a_val_that_repeats_train_is_replaced(tmp_path):
    data = load_for_training([write_voc(tmp_path, TWENTY, train=STEMS, val=STEMS)])
    assert (len(data.train), len(data.held_out)) == (16, 4)
    assert stems(load_for_evaluation(tmp_path)) == stems(data.held_out)


def test_images_that_no_split_lists_are_named(tmp_path):
    data = load_for_training([write_voc(tmp_path, TWENTY, train=STEMS[1:15], val=STEMS[15:])])
    assert any("in no split: 1 (00.jpg)" in note for note in data.notes)


def test_data_sets_merge_by_class_name(tmp_path):
    old = write_voc(tmp_path / "old", {"a": [DOG], "t": [DOG]}, trainval="a", test="t")
    new = write_coco(tmp_path / "new", {"b": [CAT], "c": [CAT, DOG]})
    data = load_for_training([old, new, old], "trainval")
    assert data.train.classes == data.held_out.classes == ["dog", "cat"]
    assert scenes_of(data.train) == {"a": [DOG], "b": [CAT], "c": [CAT, DOG]}
    assert stems(data.held_out) == ["t"]


def test_the_files_own_class_ids_survive_merging_and_splitting(tmp_path):
    dogs = write_yolo(tmp_path / "dogs", {stem: [DOG] for stem in STEMS})
    birds = write_voc(tmp_path / "birds", {"a": [("bird", *CAT[1:]), DOG]})
    assert load_for_training([dogs], "all").train.declared_classes == {0: "cat", 1: "dog"}
    merged = load_for_training([dogs, birds]).train
    assert merged.classes == ["dog", "bird"]
    assert merged.declared_classes == {0: "cat", 1: "dog", 2: "bird"}


def test_a_subset_of_classes_keeps_every_image(tmp_path):
    data = load_for_training([write_voc(tmp_path, TWENTY)], classes=[" DOG"])
    assert (data.train.classes, len(data.train)) == (["dog"], 16)
    assert scenes_of(data.train)["07"] == [DOG]
    assert len(data.train[0].attributes["pose"]) == len(data.train[0].xyxy)
    with pytest.raises(DataError, match=r"'dgo'.*cat, dog"):
        load_for_training([tmp_path], classes=["cat", "dgo"])


def test_an_unknown_split_lists_the_real_ones(tmp_path):
    with pytest.raises(DataError, match=r"'test'.*train, val"):
        load_dataset(write_voc(tmp_path, TWENTY), "test")


def test_two_images_can_be_split_but_one_cannot(tmp_path):
    with pytest.raises(DataError, match="too few"):
        load_for_training([write_voc(tmp_path, {"a": [CAT]})])
    data = load_for_training([write_voc(tmp_path, {"b": [CAT]})])
    assert len(data.train) == len(data.held_out) == 1


def photo(seed):
    blotches = np.random.default_rng(seed).integers(256, size=(6, 8, 3), dtype=np.uint8)
    return Image.fromarray(blotches).resize((320, 240))


def add(folder, name, picture, objects=(("cat", 50, 40, 150, 120),), scale=1, **options):
    """One labelled picture. With `scale`, it is resized and its boxes are rounded."""
    picture = picture.resize([round(side * scale) for side in picture.size])
    objects = [(name, *(round(edge * scale) for edge in box)) for name, *box in objects]
    write((folder / name).with_suffix(".xml"), voc_xml(objects, picture.size, name))
    picture.save(folder / name, **options)


def faults(path):
    problems = check(path).problems
    return {p.file.stem: p.fault.name for p in problems if p.fault.name in ("LEAKED", "DUPLICATE")}


def test_held_out_copies_are_named_and_not_scored(tmp_path):
    train, val = tmp_path / "train", tmp_path / "val"
    for index in range(6):
        add(train, f"{index}.jpg", photo(index))
    add(train, "twice.jpg", photo(5))
    add(val, "new.jpg", photo(9))
    add(val, "relabelled.jpg", photo(0), [("dog", 0, 0, 90, 90)])
    add(val, "compressed.jpg", photo(1), quality=25)
    add(val, "smaller.png", photo(2), scale=0.37)
    add(val, "larger.webp", photo(3), scale=2.5)

    data = load_for_training([tmp_path])
    assert (len(data.train), stems(data.held_out)) == (7, ["new"])
    assert any("4 of the 5 images in val are copies" in note for note in data.notes)
    leaked = dict.fromkeys(["relabelled", "compressed", "smaller", "larger"], "LEAKED")
    assert faults(tmp_path) == leaked | {"twice": "DUPLICATE"}
    assert len(load_for_training([tmp_path], separate_copies=False).held_out) == 5


def test_copies_across_merged_sets_are_not_scored(tmp_path):
    for folder, seeds in {"a/train": [0, 1], "a/val": [2, 3], "b": [3]}.items():
        for seed in seeds:
            add(tmp_path / folder, f"{seed}.jpg", photo(seed), quality=50 + len(folder))
    assert stems(load_for_training([tmp_path / "a", tmp_path / "b"]).held_out) == ["2"]


@pytest.mark.parametrize("kind", ["copy", "resized", "roboflow"])
def test_the_seeded_split_keeps_a_pictures_versions_on_one_side(tmp_path, kind):
    for index, version in np.ndindex(15, 3):
        name, picture = f"{index}_{version}.jpg", photo(index)
        if kind == "roboflow":
            name = f"{index}_jpg.rf.{version:032x}.jpg"
            picture = ImageOps.mirror(picture).rotate(10 * version)
        add(tmp_path, name, picture, scale=1 - version / 4 if kind == "resized" else 1)

    def shared(data):
        sides = ({stem.split("_")[0] for stem in stems(one)} for one in (data.train, data.held_out))
        return set.intersection(*sides)

    data = load_for_training([tmp_path])
    assert (len(data.train), len(data.held_out), shared(data)) == (36, 9, set())
    assert stems(load_dataset(tmp_path, "val")) == stems(data.held_out)
    assert shared(load_for_training([tmp_path], separate_copies=False))


def test_different_pictures_may_share_a_roboflow_name(tmp_path):
    for index in range(10):
        folder = tmp_path / ("train" if index < 8 else "valid")
        add(folder, f"image_jpg.rf.{index:032x}.jpg", photo(index))
    assert len(load_for_training([tmp_path]).held_out) == 2
    assert faults(tmp_path) == {}
    alone = shutil.copytree(tmp_path / "train", tmp_path / "alone")
    assert len(load_for_training([alone]).held_out) == 2


def test_frames_of_a_fixed_camera_are_not_copies(tmp_path):
    for index in range(20):
        frame, box = photo(0), (100 + index // 2, 50, 104 + index // 2, 54)
        name, colour = [("go", "green"), ("stop", "red")][index % 2]
        ImageDraw.Draw(frame).rectangle(box, colour)
        add(
            tmp_path / ("val" if index % 5 == 0 else "train"), f"{index}.png", frame, [(name, *box)]
        )
    assert faults(tmp_path) == {}
    assert len(load_for_training([tmp_path]).held_out) == 4


def test_a_val_of_nothing_but_copies_gives_way_to_a_seeded_split(tmp_path):
    for index in range(10):
        add(tmp_path / "train", f"{index}.jpg", photo(index))
    shutil.copytree(tmp_path / "train", tmp_path / "val")
    data = load_for_training([tmp_path])
    assert (len(data.train), len(data.held_out)) == (8, 2)
    assert set(stems(data.train)).isdisjoint(stems(data.held_out))
    assert any("a seeded split takes its place" in note for note in data.notes)


def test_one_picture_many_times_still_trains_with_a_warning(tmp_path):
    for index in range(120):
        add(tmp_path, f"{index}.jpg", photo(0), scale=0.25)
    data = load_for_training([tmp_path])
    assert len(data.held_out) == 24
    assert any("scores will be too high" in note for note in data.notes)


@pytest.mark.parametrize("split", [None, "trainval"])
def test_backgrounds_merge_but_are_refused_alone(tmp_path, split):
    pets = write_voc(tmp_path / "pets", TWENTY)
    backgrounds = write_yolo(tmp_path / "backgrounds", {"x": [], "y": []})
    alone = load_for_training([pets], split)
    for paths in ([pets, backgrounds], [backgrounds, pets]):
        data = load_for_training(paths, split)
        assert data.train.classes == ["cat", "dog"]
        assert {"x", "y"} < set(stems(data.train) + stems(data.held_out))
        assert data.held_out.object_counts().tolist() == alone.held_out.object_counts().tolist()
    for read in (lambda path: load_for_training([path]), load_dataset, load_for_evaluation, check):
        with pytest.raises(DataError, match="no usable labelled object"):
            read(backgrounds)
