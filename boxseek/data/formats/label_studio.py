"""Label Studio's JSON and JSON-MIN: a list of tasks, with regions in percent of the image."""

from pathlib import Path
from typing import Any

from boxseek.data.labels import Annotations, ImageLabels, Label, Units
from boxseek.data.layout import Layout
from boxseek.data.naming import is_image_name, spellings
from boxseek.data.pairing import Entry, assign_splits, pair
from boxseek.data.parsing import Record, mentions, read_json, to_number, to_numbers, to_records
from boxseek.data.shapes import UNREADABLE, Corners, around_ellipse, around_points, around_turned

NAME = "Label Studio JSON"
_TASKS = r'(?s)^\s*\[.*"(annotations|completions|annotation_id|original_width)"\s*:'


def find(layout: Layout) -> list[Path]:
    return [file for file in layout.files(".json") if mentions(file, _TASKS)]


def read(layout: Layout, files: list[Path]) -> Annotations:
    entries = [
        Entry(file, _labels(file, regions), _image_name(task))
        for file in files
        for task in to_records(file, "tasks", read_json(file))
        if (regions := _regions(file, task)) is not None
    ]
    return assign_splits(layout, pair(layout, entries))


def _image_name(task: Record) -> str:
    """Its key is the project's own choice, though `image` is usual."""
    data = task["data"] if isinstance(task.get("data"), dict) else task
    urls = (str(value) for value in data.values() if any(map(is_image_name, spellings(str(value)))))
    return str(data.get("image") or next(urls, f"task {task.get('id')}"))


def _regions(file: Path, task: Record) -> list[Record] | None:
    """None for a task that was skipped, is not labelled yet, or is only classified."""
    if "data" not in task:  # JSON-MIN
        lists = [value for value in task.values() if isinstance(value, list)]
        regions = [one for value in lists for one in value if _is_region(one)]
        return regions or ([] if task.get("annotation_id") and not lists else None)

    answers = to_records(file, "annotations", task.get("annotations", task.get("completions", [])))
    answers = [answer for answer in answers if not answer.get("was_cancelled")]
    if not answers:
        return None
    answer = next((answer for answer in answers if answer.get("ground_truth")), answers[-1])
    results = to_records(file, "result", answer.get("result"))
    # A shape and its class may come as two results with one id.
    by_id: dict[str, Record] = {}
    for number, result in enumerate(results):
        if isinstance(result.get("value"), dict):
            by_id.setdefault(str(result.get("id", number)), {}).update(result | result["value"])
    regions = [region for region in by_id.values() if _is_region(region)]
    return None if results and not regions else regions


def _is_region(value: Any) -> bool:
    return isinstance(value, dict) and not value.keys().isdisjoint(("x", "points", "rle"))


def _labels(file: Path, regions: list[Record]) -> ImageLabels:
    objects = [Label(_class_name(region), _corners(region)) for region in regions]
    return ImageLabels(file, objects, Units.FRACTIONS, _size(regions[0]) if regions else None)


def _class_name(region: Record) -> str:
    """From `rectanglelabels`, `polygonlabels`, `labels` and the like."""
    lists = (value for key, value in region.items() if key.endswith("labels"))
    return next((str(names[0]) for names in lists if names and isinstance(names, list)), "")


def _size(region: Record) -> tuple[float, float]:
    return to_number(region.get("original_width")), to_number(region.get("original_height"))


def _corners(region: Record) -> Corners:
    if "points" in region:
        return around_points([value / 100 for value in to_numbers(region["points"])])
    angle = to_number(region.get("rotation") or 0)
    # Turning needs both axes in one unit, so x is stretched by the aspect ratio meanwhile.
    width, height = _size(region) if angle else (1, 1)
    if not (width > 0 and height > 0):
        return UNREADABLE
    scale = (width / height, 1) * 2
    keys = (
        ("x", "y", "radiusX", "radiusY") if "radiusX" in region else ("x", "y", "width", "height")
    )
    x, y, a, b = (to_number(region.get(key)) * s for key, s in zip(keys, scale, strict=True))
    if "radiusX" in region:
        box = around_ellipse(x, y, a, b, angle)
    else:
        box = around_turned((x, y, x + a, y + b), angle, pivot=(x, y))
    return tuple(value / s / 100 for value, s in zip(box, scale, strict=True))
