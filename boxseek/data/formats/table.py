"""CSV: one row a box. A header names the columns, or else their contents show which is which."""

import csv
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from boxseek.common.errors import DataError
from boxseek.data.labels import LARGEST_FRACTION, Annotations, ImageLabels, Label, Units
from boxseek.data.layout import Layout
from boxseek.data.naming import folder_split, is_image_name
from boxseek.data.pairing import Entry, assign_splits, pair
from boxseek.data.parsing import START_BYTES, read_start, read_text, to_flag, to_number
from boxseek.data.shapes import UNREADABLE, Corners, around_points, from_centre

NAME = "CSV"
SUFFIXES = (".csv", ".tsv")

# Each column's headings, best first, in lower case and without spaces or punctuation.
_HEADINGS = {
    "image": "filename imagename imagepath filepath imagefile imgname imgpath image file path img "
    "imageid frame name id",
    "class": "classname labelname categoryname class label category classes labels name "
    "cls objectclass celltype type classid categoryid labelid",
    "xmin": "xmin minx left xtl x0 x1 bboxx",
    "ymin": "ymin miny top ytl y0 y1 bboxy",
    "xmax": "xmax maxx right xbr x2 x1",
    "ymax": "ymax maxy bottom ybr y2 y1",
    "cx": "xcenter centerx xcentre centrex cx xc",
    "cy": "ycenter centery ycentre centrey cy yc",
    "w": "bboxwidth boxwidth bboxw w",
    "h": "bboxheight boxheight bboxh h",
    "image_width": "imagewidth imgwidth",
    "image_height": "imageheight imgheight",
    "angle": "angle rotation",
    "crowd": "iscrowd isgroupof",
    "split": "split subset set",
}
# Without a header, by what the cells hold: an image's name (i), a number (n) or other text (t).
_WITHOUT_HEADER = {
    "innnnt": "image xmin ymin xmax ymax class",
    "itnnnn": "image class xmin ymin xmax ymax",
    "innnn": "image xmin ymin xmax ymax",
    "inntnnnn": "image image_width image_height class xmin ymin xmax ymax",
    "tnnnninn": "class xmin ymin w h image image_width image_height",
}
_BOXES = ("xmin ymin xmax ymax", "xmin ymin w h", "cx cy w h", "x y w h", "bbox")
_BOX_COLUMNS = set(" ".join(_BOXES).split())
_DELIMITERS = ",;\t|"
_ADD_HEADER = "Give it a header such as `filename,class,xmin,ymin,xmax,ymax`."

Row = dict[str, str]


@dataclass(frozen=True)
class _Schema:
    start: int  # the table's first line, under any title
    delimiter: str
    columns: list[str]
    header: list[str]  # empty where there is none


def find(layout: Layout) -> list[Path]:
    """Tables that seem to hold boxes. Reading says so if their columns are unclear."""
    return [
        file
        for file in layout.files(*SUFFIXES)
        if file == layout.path or _has_boxes(read_start(file))
    ]


def read(layout: Layout, files: list[Path]) -> Annotations:
    return assign_splits(layout, pair(layout, (e for file in files for e in _entries(file))))


def _has_boxes(text: str) -> bool:
    rows = [_kinds(_cells(line, mark)) for line in text.splitlines() for mark in _DELIMITERS]
    return _schema(text) is not None or any("i" in row and "nnnn" in row for row in rows)


def _entries(file: Path) -> Iterator[Entry]:
    text = read_text(file)
    if (schema := _schema(text)) is None:
        raise DataError(f"{file}: its columns for the image and the box are unclear. {_ADD_HEADER}")
    rows = list(_rows(file, text, schema))
    _check_class_column(file, schema, rows)
    _use_decimal_points(file, schema, rows)
    boxes = [_corners(row) for row in rows]
    sound = [box for box in boxes if all(map(math.isfinite, box))]
    units = Units.FRACTIONS if all(max(box) < LARGEST_FRACTION for box in sound) else Units.PIXELS
    if doubt := _doubt(schema, sound, units):
        raise DataError(f"{file}: {doubt}. {_ADD_HEADER} A size is `w,h`, and a centre `cx,cy`.")

    images = defaultdict(list)
    for row, box in zip(rows, boxes, strict=True):
        images[row["image"], folder_split(row.get("split", ""))].append((row, box))
    for (name, split), members in images.items():
        objects = [_label(row, box) for row, box in members if _has_object(row)]
        first = members[0][0]
        size = to_number(first.get("image_width")), to_number(first.get("image_height"))
        yield Entry(file, ImageLabels(file, objects, units, size), name, split=split)


def _rows(file: Path, text: str, schema: _Schema) -> Iterator[Row]:
    lines = text.splitlines(keepends=True)[schema.start :]
    reader = csv.reader(lines, delimiter=schema.delimiter, skipinitialspace=True, strict=True)
    width = len(schema.columns)
    try:
        for raw in reader:
            cells = [cell.strip() for cell in raw]
            if not any(cells) or cells == schema.header:
                continue
            row = dict(zip(schema.columns, cells + [""] * width, strict=False))
            if any(cells[width:]) or not row["image"]:
                raise csv.Error(f"a row needs an image's name and at most {width} cells")
            yield row
    except csv.Error as error:
        line = schema.start + reader.line_num
        raise DataError(f"{file}: line {line} can't be read ({error}). Mend it.") from error


def _check_class_column(file: Path, schema: _Schema, rows: list[Row]) -> None:
    """With no class column all boxes are one class, which is wrong if one was overlooked."""
    known = {*_HEADINGS, *_BOX_COLUMNS}
    for column, heading in zip(schema.columns, schema.header, strict=False):
        if "class" in schema.columns or column in known:
            continue
        if any(_kinds([row[column]]) == "t" for row in rows):
            raise DataError(
                f"{file}: has no `class` column. If {heading!r} holds the classes, call it that; "
                "or else add one."
            )


def _use_decimal_points(file: Path, schema: _Schema, rows: list[Row]) -> None:
    """`1,300` and `1.300` are decimals only if another number shows its mark to be decimal."""
    columns = _BOX_COLUMNS.intersection(schema.columns) - {"bbox"}
    cells = [row[column] for row in rows for column in columns]
    for mark in "," if schema.delimiter == "," else ",.":
        marked = [cell for cell in cells if mark in cell]
        if marked and all(re.fullmatch(r"[1-9]\d?[,.]\d{3}", cell) for cell in marked):
            raise DataError(
                f"{file}: {marked[0]!r} may be a decimal or in thousands. "
                "Save it without thousands separators."
            )
    for row, column in product(rows, columns):
        row[column] = row[column].replace(",", ".")


def _has_object(row: Row) -> bool:
    """A row with neither class nor box stands for an image that shows nothing."""
    return any(map(row.get, ("class", *_BOX_COLUMNS)))


def _schema(text: str) -> _Schema | None:
    lines = text[:START_BYTES].splitlines()
    for (number, line), delimiter in product(enumerate(lines), _DELIMITERS):
        cells = _cells(line, delimiter)
        if columns := _named_columns(cells):
            return _Schema(number, delimiter, columns, cells)
        if names := _WITHOUT_HEADER.get(_kinds(cells)):
            above = [_kinds(_cells(earlier, delimiter)) for earlier in lines[:number]]
            if any(kinds.count("t") >= 5 for kinds in above):  # a header with unknown headings
                return None
            start = next((at for at, kinds in enumerate(above) if "i" in kinds), number)
            return _Schema(start, delimiter, names.split(), [])
    return None


def _cells(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _kinds(cells: list[str]) -> str:
    """A letter for each cell that is not empty: an image's name, a number or other text."""
    return "".join(
        "i" if is_image_name(cell) else "t" if math.isnan(to_number(cell)) else "n"
        for cell in cells
        if cell
    )


def _named_columns(cells: list[str]) -> list[str] | None:
    """What each heading means, if together they give an image and a box."""
    headings = [re.sub("[^a-z0-9]", "", cell.lower()) for cell in cells]
    columns, free = list(headings), {heading: at for at, heading in enumerate(headings)}
    for column, spellings in _HEADINGS.items():
        if heading := next((one for one in spellings.split() if one in free), None):
            columns[free.pop(heading)] = column
    # A plain `width` is the box's, unless other columns give that.
    sized = not {"xmax", "w", "bbox"}.isdisjoint(columns)
    sides = {side: f"image_{side}" if sized else side[0] for side in ("width", "height")}
    columns = [sides.get(column, column) for column in columns]
    has_box = any(set(box.split()) <= set(columns) for box in _BOXES)
    return columns if has_box and "image" in columns else None


def _corners(row: Row) -> Corners:
    def numbers(*columns: str) -> Corners:
        return tuple(to_number(row.get(column)) for column in columns)

    if to_number(row.get("angle") or 0) != 0:  # tools differ on its unit, direction and pivot
        return UNREADABLE
    if "xmax" in row:
        box = numbers("xmin", "ymin", "xmax", "ymax")
        more = [column for column in row if re.fullmatch(r"[xy]\d+", column) and row[column]]
        more.sort(key=lambda column: (int(column[1:]), column))
        return around_points(box + numbers(*more)) if more else box
    if "cx" in row:
        return from_centre(*numbers("cx", "cy", "w", "h"))
    if "w" in row:
        values = numbers("xmin", "ymin", "w", "h") if "xmin" in row else numbers(*"xywh")
    else:
        values = tuple(map(to_number, row["bbox"].strip("[]()").replace(",", " ").split()))
    x, y, width, height = values if len(values) == 4 else UNREADABLE
    return x, y, x + width, y + height


def _doubt(schema: _Schema, boxes: list[Corners], units: Units) -> str | None:
    """Why the four numbers may mean something other than what they were read as."""
    columns = set(schema.columns)
    swapped = sum(x2 < x1 or y2 < y1 for x1, y1, x2, y2 in boxes)
    if not schema.header and swapped > len(boxes) / 10:
        return "its numbers are not the corners xmin, ymin, xmax, ymax"
    if not boxes or columns & {"xmin", "cx"}:
        return None
    if "x" in columns:
        return "`x` and `y` may be a corner or the centre" if units is Units.FRACTIONS else None
    if all(x2 - x1 > x1 and y2 - y1 > y1 for x1, y1, x2, y2 in boxes):
        return "`bbox` may end in a corner or in a size"
    return None


def _label(row: Row, box: Corners) -> Label:
    flags = {flag: to_flag(row.get(flag)) for flag in ("difficult", "truncated", "occluded")}
    return Label(row.get("class", "object"), box, crowd=to_flag(row.get("crowd")), pose="", **flags)
