"""Small data sets written as other tools write them, with none of boxseek's own code."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

SHARED = Path(__file__).parents[3] / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared is absent")

# 64 × 32, red on the left and blue on the right, as a phone stores a photo to show turned right.
HEIC = Path(__file__).with_name("turned.heic")

CAT = ("cat", 10, 8, 30, 24)
DOG = ("dog", 32, 16, 64, 48)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return path


def picture(path, size=(64, 48), orientation=None):
    """Noise that differs from path to path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(list(str(path).encode()))
    exif = Image.Exif()
    if orientation:
        exif[0x0112] = orientation
    Image.fromarray(rng.integers(256, size=(*size[::-1], 3), dtype=np.uint8)).save(path, exif=exif)
    return path


def voc_xml(objects, size=(64, 48), filename="stale.jpg", extra=""):
    nodes = "".join(
        f"<object><name>{name}</name>{extra}<bndbox><xmin>{x1 + 1}</xmin><ymin>{y1 + 1}</ymin>"
        f"<xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>\n"
        for name, x1, y1, x2, y2 in objects
    )
    return (
        f"<annotation>\n<filename>{filename}</filename>\n"
        f"<size><width>{size[0]}</width><height>{size[1]}</height></size>\n{nodes}</annotation>\n"
    )


def write_voc(root, scenes, images="JPEGImages", labels="Annotations", **splits):
    for stem, objects in scenes.items():
        picture(root / images / f"{stem}.jpg")
        write(root / labels / f"{stem}.xml", voc_xml(objects))
    for split, stems in splits.items():
        write(root / "ImageSets/Main" / f"{split}.txt", "\n".join(stems))
    return root


def coco_document(scenes, names=("cat", "dog")):
    rows = [(image, row) for image, objects in enumerate(scenes.values()) for row in objects]
    return {
        "images": [
            {"id": index, "file_name": f"{stem}.jpg", "width": 64, "height": 48}
            for index, stem in enumerate(scenes)
        ],
        "categories": [{"id": 7 * index, "name": name} for index, name in enumerate(names)],
        "annotations": [
            {
                "id": index + 1,
                "image_id": image,
                "category_id": 7 * names.index(name),
                "bbox": [x1, y1, x2 - x1, y2 - y1],
            }
            for index, (image, (name, x1, y1, x2, y2)) in enumerate(rows)
        ],
    }


def write_coco(root, scenes, file="annotations.json", images="images", document=None):
    for stem in scenes:
        picture(root / images / f"{stem}.jpg")
    write(root / file, json.dumps(document or coco_document(scenes)))
    return root


def write_yolo(root, scenes, images="images", labels="labels", names_file="classes.txt"):
    for stem, objects in scenes.items():
        picture(root / images / f"{stem}.jpg")
        lines = [
            f"{['cat', 'dog'].index(name)} {(x1 + x2) / 128} {(y1 + y2) / 96} "
            f"{(x2 - x1) / 64} {(y2 - y1) / 48}\n"
            for name, x1, y1, x2, y2 in objects
        ]
        write(root / labels / f"{stem}.txt", "".join(lines))
    if names_file:
        write(root / names_file, "cat\ndog\n")
    return root


def write_pascal(root, scenes):
    for stem, objects in scenes.items():
        picture(root / "pictures" / f"{stem}.jpg")
        lines = ["# PASCAL Annotation Version 1.00", 'Image filename : "Old/stale.png"']
        lines += [
            f'Bounding box for object {number} "PAS{name}" (Xmin, Ymin) - (Xmax, Ymax) : '
            f"({x1 + 1}, {y1 + 1}) - ({x2}, {y2})"
            for number, (name, x1, y1, x2, y2) in enumerate(objects, start=1)
        ]
        write(root / "notes" / f"{stem}.txt", "\n".join(lines))
    return root


def scenes_of(dataset):
    """A data set in the form that the writers take."""
    return {
        sample.path.stem: [
            (dataset.classes[class_id], *box)
            for class_id, box in zip(sample.class_id, sample.xyxy.round(2).tolist(), strict=True)
        ]
        for sample in dataset
    }
