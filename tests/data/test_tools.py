"""Labelling tools' own files, tables, and shapes that are not upright boxes."""

import json

import pytest

from boxseek.common.errors import DataError
from boxseek.data.loading import load_dataset
from tests.data.writers import CAT, DOG, coco_document, picture, scenes_of, write, write_voc

SCENES = {"a": [CAT, DOG], "empty": []}
# CAT is 20 × 16 about (20, 16), so each turned box below is 16 × 20 and turned by a quarter.
TRIANGLE = [[10, 8], [30, 9], [20, 24]]


@pytest.fixture
def folder(tmp_path):
    for stem in ("a", "empty", "unlabelled"):
        picture(tmp_path / f"images/{stem}.jpg")
    return tmp_path


def read(folder, name, text):
    write(folder / name, text)
    return scenes_of(load_dataset(folder))


def tags(**values):
    return "".join(f"<{tag}>{value}</{tag}>" for tag, value in values.items())


@pytest.mark.parametrize(
    "shape",
    [
        tags(polygon=tags(x1=11, y1=9, x2=30, y2=10, x3=20, y3=24)),
        tags(polygon=tags(pt=tags(x=11, y=24)) + tags(pt=tags(x=30, y=9))),
        tags(bndbox=tags(x0=11, y0=9, x1=30, y1=9, x2=30, y2=24, x3=11, y3=24)),
        tags(robndbox=tags(cx=20, cy=16, w=16, h=20, angle=1.570796)),
        tags(bndbox=tags(xmin=13, ymin=7, xmax=28, ymax=26))
        + tags(attributes=tags(attribute=tags(name="rotation", value=90))),
    ],
)
def test_voc_shapes(folder, shape):
    text = tags(annotation=tags(objects=tags(object=tags(name="cat") + shape)))
    assert read(folder, "a.xml", text) == {"a": [CAT]}


@pytest.mark.parametrize(
    "fields",
    [
        {"bbox": [12, 6, 16, 20], "attributes": {"rotation": 90}},
        {"bbox": [20, 16, 16, 20, 1.57], "segmentation": [[10, 8, 30, 9, 20, 24]]},
        {"bbox": [0, 0, 0, 0], "segmentation": [10, 8, 30, 9, 20, 24]},
    ],
)
def test_coco_shapes(folder, fields):
    document = coco_document(SCENES)
    document["annotations"][0] |= fields
    assert read(folder, "set.json", json.dumps(document)) == SCENES


def test_labelme(folder):
    shapes = [
        {"label": "cat", "shape_type": "polygon", "points": TRIANGLE[:2] * 2, "group_id": 1},
        {"label": "dog", "shape_type": "circle", "points": [[48, 32], [48, 16]]},
        {"label": "cat", "shape_type": "polygon", "points": TRIANGLE[1:] * 2, "group_id": 1},
        {"label": "nose", "shape_type": "point", "points": [[20, 20]]},
        {"label": "owl", "shape_type": "rectangle", "points": [[30, 24], [10, 8]]},
    ]
    write(folder / "images/empty.json", json.dumps({"shapes": []}))
    write(folder / "images/unlabelled.json", "{")
    text = json.dumps({"shapes": shapes, "imagePath": "..\\stale.jpg", "imageWidth": 64})
    expected = SCENES | {"a": [CAT, DOG, ("owl", *CAT[1:])]}
    assert read(folder, "images/a.json", text) == expected


@pytest.mark.parametrize(
    "shape",
    [
        'box xtl="10" ytl="8" xbr="30" ybr="24"',
        'box xtl="12" ytl="6" xbr="28" ybr="26" rotation="90"',
        'polygon points="10,8;30,9;20,24"',
        'ellipse cx="20" cy="16" rx="8" ry="10" rotation="270"',
        'mask left="10" top="8" width="20" height="16" rle="0, 320"',
    ],
)
def test_cvat_for_images(folder, shape):
    write(
        folder / "annotations.xml",
        f'<annotations><image name="a.jpg" width="64" height="48" subset="Validation">'
        f'<{shape} label="cat"/></image><image name="empty.jpg"><tag label="night"/></image>'
        "</annotations>",
    )
    assert scenes_of(load_dataset(folder)) == {"a": [CAT], "empty": []}
    assert scenes_of(load_dataset(folder / "annotations.xml", "val")) == {"a": [CAT]}


def test_cvat_for_video(folder):
    for frame in range(2):
        picture(folder / f"images/frame_00000{frame}.PNG")
    boxes = "".join(
        f'<box frame="{n}" outside="{n}" xtl="10" ytl="8" xbr="30" ybr="24"/>' for n in range(2)
    )
    text = f'<annotations><track label="cat">{boxes}</track></annotations>'
    assert read(folder, "annotations.xml", text) == {"frame_000000": [CAT]}


@pytest.mark.parametrize(
    "value",
    [
        {"x": 10 / 0.64, "y": 8 / 0.48, "width": 20 / 0.64, "height": 16 / 0.48},
        {"x": 30 / 0.64, "y": 8 / 0.48, "width": 16 / 0.64, "height": 20 / 0.48, "rotation": 90},
        {"x": 20 / 0.64, "y": 16 / 0.48, "radiusX": 10 / 0.64, "radiusY": 8 / 0.48},
        {"points": [[x / 0.64, y / 0.48] for x, y in TRIANGLE]},
    ],
)
@pytest.mark.parametrize("url", ["/data/upload/3/0a1b2c3d-{}.jpg", "/data/local-files/?d={}.jpg"])
def test_label_studio(folder, value, url):
    size = {"original_width": 64, "original_height": 48}
    results = [{"id": "r", "value": value} | size, {"id": "r", "value": {"labels": ["cat"]}}]
    answers = {
        "a": [{"result": results}, {"result": [], "was_cancelled": True}],
        "empty": [{"result": []}],
        "unlabelled": [],
    }
    tasks = [{"annotations": one, "data": {"photo": url.format(s)}} for s, one in answers.items()]
    assert read(folder, "export.json", json.dumps(tasks)) == {"a": [CAT], "empty": []}
    brief = [{"image": url.format("a"), "label": [value | size | {"rectanglelabels": ["cat"]}]}]
    assert read(folder, "export.json", json.dumps(brief)) == {"a": [CAT]}


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("filename,width,height,class,xmin,ymin,xmax,ymax", "a.jpg,64,48,cat,10,8,30,24"),
        ("filename,width,height,class,xmin,ymin,xmax,ymax", "a.jpg,128,96,cat,20,16,60,48"),
        (",image_id,x1,y1,x2,y2,label", "0,a,10,8,30,24,cat"),
        ("image,x0,y0,x1,y1,name", "a.jpg,10,8,30,24,cat"),
        ("image,x1,y1,x2,y2,x3,y3,x4,y4,class", "a.jpg,20,8,30,16,20,24,10,16,cat"),
        ("Pets, May\n\nImage;Label;X;Y;Width;Height", "a.jpg;cat;10,0;8;20;16\n;;;;;"),
        ("file\tclass\tx_center\ty_center\tw\th", "a.jpg\tcat\t20\t16\t20\t16"),
        ("ImageID,LabelName,XMin,XMax,YMin,YMax", "a,cat,0.15625,0.46875,0.166667,0.5"),
        ("", "images/a.jpg,10,8,30,24,cat"),
        ("", "a.jpg, cat, 10, 8, 30, 24"),
        ("", "cat,10,8,20,16,a.jpg,64,48"),
    ],
)
def test_csv_columns(folder, header, row):
    assert read(folder, "boxes.csv", f"{header}\n{row}\n") == {"a": [CAT]}


def test_csv_files_name_splits_and_list_backgrounds(folder):
    write(folder / "train.csv", "empty.jpg,,,,,\na.jpg,10,8,30,24,cat\na.jpg,32,16,64,48,dog\n")
    write(folder / "val.csv", "unlabelled.jpg,10,8,30,24,cat\n")
    write(folder / "cameras.csv", "filename,camera,width,height\na.jpg,north,64,48\n")
    assert scenes_of(load_dataset(folder, "train")) == SCENES


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a.jpg,30,24,20,16,cat", "not the corners"),
        ("image;xmin;ymin;xmax;ymax\na.jpg;10,5;8;1.300;24", "'1.300' may be"),
        ("image,xmin,ymin,xmax,ymax,breed\na.jpg,10,8,30,24,pug", "'breed' holds"),
        ("a.jpg,0,10,8,30,24", "unclear"),
        ("Bild,links,oben,Breite,Höhe,Art\na.jpg,10,8,20,16,cat", "unclear"),
        ("image,class,x,y,w,h\na.jpg,cat,0.5,0.5,0.2,0.2", "corner or the centre"),
        ('image,bbox\na.jpg,"[10, 8, 20, 16]"', "corner or in a size"),
        ("image,xmin,ymin,xmax,ymax\na.jpg,10,5,8,30,24", "line 2"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_cause(folder, text, cause):
    with pytest.raises(DataError, match=rf"boxes\.csv: .*{cause}"):
        read(folder, "boxes.csv", text)


def test_a_table_made_from_voc_files_is_passed_over_and_named(tmp_path):
    assert read(write_voc(tmp_path, SCENES), "made.csv", "a.jpg,1,1,9,9,cat") == SCENES
    assert "made.csv" in load_dataset(tmp_path).notes[-1]


def test_files_in_no_known_format_are_named(folder):
    with pytest.raises(DataError, match=r"Not recognised: regions\.json"):
        read(folder, "regions.json", '{"a.jpg": {"regions": []}}')
