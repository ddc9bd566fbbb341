"""What labelling tools write gives the same boxes, and what is wrong is named."""

import json
import subprocess
import sys

import numpy as np
import pytest

from boxseek.common.errors import DataError
from boxseek.common.images import read_image
from boxseek.data import cleaning, parsing
from boxseek.data.check import check
from boxseek.data.formats import read_annotations
from boxseek.data.loading import load_dataset
from boxseek.data.problems import Fault
from tests.data.writers import (
    CAT,
    DOG,
    SHARED,
    coco_document,
    needs_shared,
    picture,
    scenes_of,
    voc_xml,
    write,
    write_coco,
    write_pascal,
    write_voc,
    write_yolo,
)

SCENES = {"a": [CAT, DOG], "b.rf.1": [DOG], "background": [], "猫 1": [CAT]}
WRITERS = [write_voc, write_coco, write_yolo, write_pascal]


def faults(path):
    return [(p.fault, p.file.name) for p in check(path).problems if p.fault is not Fault.RARE_CLASS]


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("windows", [False, True])
def test_every_format_gives_the_same_boxes(tmp_path, writer, windows):
    writer(tmp_path, SCENES)
    for file in list(tmp_path.rglob("*.*")) if windows else []:
        if file.suffix != ".jpg":
            write(file, b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
        else:
            file.rename(file.with_suffix(".JPG" if file.stem == "a" else ".jpeg"))
    dataset = load_dataset(tmp_path)
    assert (dataset.classes, scenes_of(dataset)) == (["cat", "dog"], SCENES)
    assert dataset[2].xyxy.shape == (0, 4)
    assert faults(tmp_path) == []


@pytest.mark.parametrize("writer", WRITERS)
def test_a_truncated_image_is_named_once_and_left_out(tmp_path, writer):
    image = next(writer(tmp_path, SCENES).rglob("a.jpg"))
    write(image, image.read_bytes()[:-300])
    dataset = load_dataset(tmp_path)
    assert "a" not in scenes_of(dataset)
    assert " ".join(dataset.notes).count("a.jpg") == 1


@pytest.mark.parametrize("writer", WRITERS)
def test_labels_without_their_image_are_named(tmp_path, writer):
    next(writer(tmp_path, SCENES).rglob("a.jpg")).unlink()
    [(fault, name)] = faults(tmp_path)
    assert (fault, name[:2]) == (Fault.MISSING_IMAGE, "a.")


def test_edits_show_in_the_next_load(tmp_path):
    load_dataset(write_voc(tmp_path, {"a": [CAT]}))
    edited = {"a": [DOG], "b": [CAT]}
    assert scenes_of(load_dataset(write_voc(tmp_path, edited))) == edited


def test_voc_decimals_zeros_missing_flags_and_other_orders(tmp_path):
    picture(tmp_path / "a.jpg")
    write(
        tmp_path / "a.xml",
        "<annotation><object><part><name>hand</name><bndbox><xmin>5</xmin></bndbox></part>"
        "<bndbox><ymax>20.5</ymax><xmax> 30 </xmax><ymin>2.25</ymin><xmin>0</xmin></bndbox>"
        "<name>&lt;b&gt;a&amp;b&lt;/b&gt;</name></object>"
        "<size><width>0</width><height>0</height></size></annotation>",
    )
    dataset = load_dataset(tmp_path)
    assert scenes_of(dataset) == {"a": [("<b>a&b</b>", 0, 1.25, 30, 20.5)]}
    assert (dataset[0].width, dataset[0].height, dataset[0].difficult.any()) == (64, 48, False)
    assert faults(tmp_path) == []


def test_voc_flags_become_fields(tmp_path):
    picture(tmp_path / "a.jpg")
    flags = "<difficult>True</difficult><truncated>1</truncated><pose>Left</pose>"
    write(tmp_path / "a.xml", voc_xml([CAT], extra=flags + "<occluded>Unspecified</occluded>"))
    [sample] = load_dataset(tmp_path)
    fields = {name: values[0] for name, values in sample.attributes.items()}
    assert fields == {"truncated": True, "occluded": False, "crowd": False, "pose": "left"}
    assert sample.difficult[0]


def test_case_and_outer_spaces_make_no_new_class(tmp_path):
    spellings = [" CAT ", "Cat", "Cat", "猫"]
    write_voc(tmp_path, {str(i): [(name, *CAT[1:])] for i, name in enumerate(spellings)})
    assert load_dataset(tmp_path).classes == ["Cat", "猫"]


@pytest.mark.parametrize(
    ("box", "fault", "kept"),
    [
        ((9, 9, 10, 10), Fault.EMPTY_BOX, []),
        ((70, 9, 90, 20), Fault.EMPTY_BOX, []),
        ((-0.9, -0.8, 0.5, 0.6), Fault.EMPTY_BOX, []),
        ((-9, 9, 90, 20), Fault.CLIPPED_BOX, [("cat", 0, 9, 64, 20)]),
        ((29, 9, 10, 20), Fault.REVERSED_BOX, [("cat", 9, 9, 30, 20)]),
        ((9, 9, "nan", 20), Fault.BAD_BOX, []),
        ((9, 9, "", 20), Fault.BAD_BOX, []),
        (CAT[1:], Fault.REPEATED_BOX, []),
    ],
)
def test_faulty_boxes_are_mended_or_skipped_and_named(tmp_path, box, fault, kept):
    dataset = load_dataset(write_voc(tmp_path, {"a": [CAT, ("cat", *box)]}))
    assert scenes_of(dataset) == {"a": [CAT, *kept]}
    assert faults(tmp_path) == [(fault, "a.xml")]
    assert "1 (a.xml)" in dataset.notes[-1]


@pytest.mark.parametrize(
    ("declared", "box", "fault", "kept"),
    [
        ((640, 480), (100, 80, 300, 240), Fault.RESIZED, CAT),
        ((128, 96), (20, 16, 60, 48), Fault.RESIZED, CAT),
        ((32, 24), (5, 4, 15, 12), Fault.RESIZED, CAT),
        ((32, 24), DOG[1:], Fault.WRONG_SIZE, ("cat", *DOG[1:])),
        ((48, 64), DOG[1:], Fault.WRONG_SIZE, ("cat", *DOG[1:])),
        ((48, 64), CAT[1:], Fault.UNKNOWN_SIZE, None),
        ((640, 640), (100, 80, 300, 240), Fault.UNKNOWN_SIZE, None),
    ],
)
def test_boxes_follow_a_resized_picture_where_that_can_be_told(
    tmp_path, declared, box, fault, kept
):
    write_voc(tmp_path, {"a": [], "b": [DOG]})
    write(tmp_path / "Annotations/a.xml", voc_xml([("cat", *box)], size=declared))
    assert scenes_of(load_dataset(tmp_path)).get("a") == (kept and [kept])
    assert faults(tmp_path) == [(fault, "a.xml")]


@pytest.mark.parametrize(
    ("declared", "scenes"),
    [((32, 24), {"a": [CAT], "b": [DOG]}), ((128, 96), {f"n{n}": [CAT] for n in range(20)})],
)
def test_the_whole_data_set_shows_that_a_declared_size_is_stale(tmp_path, declared, scenes):
    write_voc(tmp_path, scenes)
    for stem, objects in scenes.items():
        write(tmp_path / f"Annotations/{stem}.xml", voc_xml(objects, size=declared))
    assert scenes_of(load_dataset(tmp_path)) == scenes


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_drawn_on_the_unrotated_picture_are_turned(tmp_path, orientation):
    path = picture(tmp_path / "a.png")
    stored = np.asarray(read_image(path)[0])[8:24, 10:30]
    picture(path, orientation=orientation)
    write(tmp_path / "a.xml", voc_xml([CAT], size=(64, 48)))
    x1, y1, x2, y2 = load_dataset(tmp_path)[0].xyxy[0].astype(int)
    upright = np.asarray(read_image(path)[0])[y1:y2, x1:x2]
    assert np.array_equal(np.sort(upright, axis=None), np.sort(stored, axis=None))

    write(tmp_path / "a.xml", voc_xml([CAT], size=(48, 64)))
    assert scenes_of(load_dataset(tmp_path)) == {"a": [CAT]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not valid XML"),
        (voc_xml([("a&b", *CAT[1:])]), "line 4"),
        ('<!DOCTYPE a [<!ENTITY e "cat">]>' + voc_xml([("&e;", *CAT[1:])]), "not expanded"),
        ("<annotations><image/></annotations>", "<annotations>"),
    ],
)
def test_a_broken_xml_file_is_named_and_the_rest_are_read(tmp_path, text, cause):
    write(write_voc(tmp_path, SCENES) / "Annotations/a.xml", text)
    assert faults(tmp_path) == [(Fault.UNREADABLE_LABELS, "a.xml")]
    assert cause in check(tmp_path).problems[0].detail
    assert len(load_dataset(tmp_path)) == 3


@pytest.mark.parametrize(
    ("module", "limit", "cause"),
    [(cleaning, "MAX_OBJECTS", "over 1 objects"), (parsing, "MAX_JSON_BYTES", "is over")],
)
def test_limits(tmp_path, monkeypatch, module, limit, cause):
    monkeypatch.setattr(module, limit, 1)
    with pytest.raises(DataError, match=cause):
        load_dataset(write_coco(tmp_path, {"a": [CAT, DOG]}))


def test_coco_crowds_polygons_text_ids_and_unused_categories(tmp_path):
    scenes = {"a": [CAT, DOG]}
    document = coco_document(scenes, names=("pets", "dog", "cat"))
    cat, dog = document["annotations"]
    cat |= {"bbox": [], "segmentation": [[10, 8, 30, 9, 20, 24]], "image_id": "0"}
    dog |= {"iscrowd": 1, "category_id": 7.0}
    dataset = load_dataset(write_coco(tmp_path, scenes, document=document))
    assert (dataset.classes, scenes_of(dataset)) == (["dog", "cat"], scenes)
    assert dataset[0].difficult.tolist() == dataset[0].crowd.tolist() == [False, True]


@pytest.mark.parametrize("name", ["images\\a b.jpg", "C:\\old\\a b.jpg", "/upload/1/a%20b.jpg"])
def test_coco_file_names_from_other_machines(tmp_path, name):
    scenes = {"a b": [CAT]}
    document = coco_document(scenes)
    document["images"][0]["file_name"] = name
    assert scenes_of(load_dataset(write_coco(tmp_path, scenes, document=document))) == scenes


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"images": [', "not valid JSON"),
        ("[]", "not a COCO data set"),
        ("[" * 100_000, "nests too deeply"),
        ('{"images": {}}', '"images" to be a list'),
        ('{"images": [{"id": 1}]}', 'no "file_name"'),
        (json.dumps({"images": [{"id": 1, "file_name": n} for n in "ab"]}), "have the id 1"),
    ],
    ids=lambda value: value[:20],
)
def test_broken_coco_files_say_why(tmp_path, text, cause):
    with pytest.raises(DataError, match=cause):
        load_dataset(write(tmp_path / "a.json", text))


def test_a_coco_annotation_that_points_nowhere_is_skipped(tmp_path):
    document = coco_document(SCENES)
    document["annotations"][0]["category_id"] = 99
    write_coco(tmp_path, SCENES, document=document)
    assert faults(tmp_path) == [(Fault.BAD_BOX, "annotations.json")]


@pytest.mark.parametrize(
    ("line", "config"),
    [
        ("1.0\t.5  0.5 5e-1 0.5 ", ""),
        ("1 0.5 0.5 0.5 0.5 0.93", ""),
        ("1 0.5 0.5 0.5 0.5 0.93 1", ""),
        ("1 0,5 0,5 0,5 0,5", ""),
        ("1,0.5,0.5,0.5,0.5", ""),
        ("1, 0.5, 0.5, 0.5, 0.5", ""),
        ("1;0,5;0,5;0,5;0,5", ""),
        ("1 0.5 0.5 0.5 0.5 0.4 0.4 2 0 0 0", ""),
        ("1 0.5 0.5 0.5 0.5 0.4 0.4 1", ""),
        ("1 0.5 0.25 0.75 0.5 0.5 0.75 0.25 0.5", ""),
        ("1 0.25 0.25 0.75 0.3 0.5 0.75", ""),
        ("1 0.5 0.5 0.5 0.5 0.4 0.4 2", "kpt_shape: [1, 3]"),
    ],
)
def test_yolo_boxes_confidences_polygons_and_keypoints(tmp_path, line, config):
    picture(tmp_path / "images/a.jpg")
    write(tmp_path / "labels/a.txt", f"\n{line}\n\n")
    write(tmp_path / "data.yaml", f"names:\n  1: no\n  0: unused\n{config}")
    assert scenes_of(load_dataset(tmp_path)) == {"a": [("no", 16, 12, 48, 36)]}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 20 16 20 16", "in pixels"),
        ("cat 0.5 0.5 0.2 0.2\n0 .5 .5 .1 .1", "decimals"),
        ("0 0.5 0.5 0.2 0.2 1.57", "turned box"),
        ("2 0.5 0.5 0.2 0.2", "not among the 2 names"),
        ("0 0.5 0.5 0.2", "neither"),
    ],
)
def test_a_bad_yolo_line_is_named(tmp_path, line, cause):
    write(write_yolo(tmp_path, {"a": []}) / "labels/a.txt", line)
    with pytest.raises(DataError, match=rf"a\.txt: line 1.*{cause}"):
        load_dataset(tmp_path)


@pytest.mark.parametrize("points", ["0.45 0.5 0.55 0.6", "0.45 0.5 0.9 0.55 0.6 0.8"])
def test_keypoints_without_flags_or_kpt_shape(tmp_path, points):
    write(write_yolo(tmp_path, {"a": []}) / "labels/a.txt", f"0 0.5 0.5 0.25 0.25 {points}")
    assert scenes_of(load_dataset(tmp_path)) == {"a": [("cat", 24, 18, 40, 30)]}


@pytest.mark.parametrize("writer", [write_voc, write_coco, write_yolo, write_pascal])
def test_an_image_whose_boxes_are_all_unusable_is_not_background(tmp_path, writer):
    writer(tmp_path, {"a": [("cat", 70, 9, 90, 20)], "b": [CAT]})
    assert scenes_of(load_dataset(tmp_path)) == {"b": [CAT]}
    assert [fault for fault, _ in faults(tmp_path)] == [Fault.EMPTY_BOX, Fault.NO_USABLE_BOX]


@pytest.mark.parametrize("key", ["category_id", "image_id"])
def test_an_image_that_may_own_a_stray_coco_annotation_is_not_background(tmp_path, key):
    scenes = {"a": [CAT], "b": [DOG]}
    document = coco_document(scenes)
    document["annotations"][0][key] = 99
    assert scenes_of(load_dataset(write_coco(tmp_path, scenes, document=document))) == {"b": [DOG]}


@pytest.mark.parametrize("writer", [write_voc, write_coco, write_yolo])
def test_only_empty_labels_give_images_with_no_classes(tmp_path, writer):
    dataset, problems = cleaning.clean(read_annotations(writer(tmp_path, {"a": [], "b": []}))[1])
    assert (dataset.classes, scenes_of(dataset), problems) == ([], {"a": [], "b": []}, [])


@pytest.mark.parametrize(
    ("writer", "declared"),
    [(write_yolo, {0: "cat", 1: "dog"}), (write_coco, {0: "cat", 7: "dog"}), (write_voc, {})],
)
def test_the_files_own_ids_are_kept(tmp_path, writer, declared):
    dataset = load_dataset(writer(tmp_path, {"a": [DOG]}))
    assert (dataset.classes, dataset.declared_classes) == (["dog"], declared)


@pytest.mark.parametrize("writer", WRITERS)
def test_utf16_files_are_read_by_their_byte_order_mark(tmp_path, writer):
    for file in list(writer(tmp_path, SCENES).rglob("*.*")):
        if file.suffix != ".jpg":
            write(file, file.read_text("utf-8").encode("utf-16"))
    assert scenes_of(load_dataset(tmp_path)) == SCENES


@pytest.mark.parametrize("encoding", ["gb2312", "shift_jis", "utf-8"])
def test_xml_is_read_as_it_declares(tmp_path, encoding):
    scenes = {"a": [("猫", *CAT[1:])]}
    text = f'<?xml version="1.0" encoding="{encoding}"?>{voc_xml(scenes["a"])}'
    text = text.replace("<annotation>", '<annotation xmlns="urn:pets"><!-- a note -->')
    write(write_voc(tmp_path, scenes) / "Annotations/a.xml", text.encode(encoding))
    assert scenes_of(load_dataset(tmp_path)) == scenes


@pytest.mark.parametrize(("levels", "cause"), [(9, "aliases expand"), (2, "`path` must be")])
def test_yaml_aliases_are_not_expanded_without_end(tmp_path, levels, cause):
    lines = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}' if n else 'x'] * 10)}]" for n in range(levels)]
    lines += [f"path: *a{levels - 1}", "train: images", "names: [cat]"]
    with pytest.raises(DataError, match=cause):
        load_dataset(write(tmp_path / "data.yaml", "\n".join(lines)))


def test_an_empty_list_of_classes_and_a_broken_yaml_are_named(tmp_path):
    write(write_yolo(tmp_path, {"a": [CAT]}) / "classes.txt", "")
    assert faults(tmp_path) == [(Fault.NO_CLASS_NAMES, "classes.txt")]
    write(tmp_path / "pets.yaml", 'path: "C:\\Users"\nnames: [cat]')
    with pytest.raises(DataError, match=r"pets\.yaml: is not valid YAML"):
        load_dataset(tmp_path)


def test_yolo_without_names_numbers_its_classes_in_order(tmp_path):
    picture(tmp_path / "a.jpg")
    write(tmp_path / "a.txt", "10 .5 .5 .2 .2\n2 .5 .5 .2 .2")
    assert load_dataset(tmp_path).classes == ["2", "10"]


def test_an_image_with_no_label_file_is_background_only_in_yolo(tmp_path):
    picture(write_yolo(tmp_path / "yolo", {"a": [CAT]}) / "images/b.jpg")
    picture(write_voc(tmp_path / "voc", {"a": [CAT]}) / "JPEGImages/b.jpg")
    assert scenes_of(load_dataset(tmp_path / "yolo")) == {"a": [CAT], "b": []}
    assert scenes_of(load_dataset(tmp_path / "voc")) == {"a": [CAT]}
    assert faults(tmp_path / "yolo") == [(Fault.ASSUMED_BACKGROUND, "b.jpg")]
    assert faults(tmp_path / "voc") == [(Fault.UNLABELLED_IMAGE, "b.jpg")]


def test_pascal_flags_are_parted_from_the_class(tmp_path):
    names = ["cowLeftTruncDifficult", "null", "cowSide"]
    write_pascal(tmp_path, {"a": [(name, i, 8, 30, 24) for i, name in enumerate(names)]})
    dataset = load_dataset(tmp_path)
    [sample] = dataset
    assert dataset.classes == ["cow"]
    assert sample.difficult.tolist() == sample.attributes["truncated"].tolist() == [True, False]
    assert sample.attributes["pose"].tolist() == ["left", "side"]


@pytest.mark.parametrize("writer", [write_voc, write_pascal])
def test_captions_and_empty_text_files_are_not_taken_for_yolo(tmp_path, writer):
    writer(tmp_path, SCENES)
    write(tmp_path / "captions/a.txt", "2 pets on a sofa")
    write(tmp_path / "notes/background.txt", "")
    assert scenes_of(load_dataset(tmp_path)) == SCENES


@needs_shared
def test_public_data_sets():
    cows = load_dataset(SHARED / "cows")
    assert (cows.classes, len(cows), cows.object_counts().sum()) == (["cow"], 111, 111)
    cells = check(SHARED / "bccd")
    assert [cells.splits[name].images for name in ("train", "val", "test")] == [205, 87, 72]
    assert cells.problems[0].file.name == "BloodImage_00338.xml"


def test_reading_and_scoring_need_no_torch():
    modules = "data.loading data.check data.drawing data.export data.synthetic evaluation.coco"
    imports = "".join(f"import boxseek.{module}; " for module in modules.split())
    code = f"{imports}import sys; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
