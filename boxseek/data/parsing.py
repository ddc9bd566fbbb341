"""Text, JSON, YAML and XML from files that may be anything. Every failure is a DataError."""

import json
import math
import re
from collections.abc import Callable
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import yaml
from lxml import etree

from boxseek.common.errors import DataError

MAX_JSON_BYTES = 2 * 2**30
MAX_TEXT_BYTES = 64 * 2**20
START_BYTES = 4096  # what is read of a file to recognise its format
_DECIMAL_COMMA = re.compile(r"-?(?![1-9]\d{0,2},\d{3}$)\d+,\d+([eE][-+]?\d+)?")

Element = etree._Element
Record = dict[str, Any]
Parsed = TypeVar("Parsed")


def read_text(path: Path) -> str:
    return _parse(path, "UTF-8 text", _decode)


def read_lines(path: Path) -> list[str]:
    """Every line, without outer spaces."""
    return [line.strip() for line in read_text(path).splitlines()]


def read_json(path: Path) -> Any:
    return _parse(path, "JSON", json.loads, MAX_JSON_BYTES)


def read_yaml(path: Path) -> Any:
    """Every scalar stays text, so that classes called `no` or `010` keep their names."""
    return _parse(path, "YAML", _yaml_tree)


def read_xml(path: Path) -> Element:
    return _parse(path, "XML", _xml_tree)


def read_start(path: Path) -> str:
    """The first lines, as far as they are text. Nothing if the file can't be read."""
    try:
        with path.open("rb") as file:
            return _decode(file.read(START_BYTES), errors="replace")
    except OSError:
        return ""


def mentions(path: Path, pattern: str) -> bool:
    """Whether a regular expression matches near the start of the file."""
    return re.search(pattern, read_start(path)) is not None


def to_number(value: Any) -> float:
    """NaN for what is missing or is no number. `0,25` is one, but `1,234` is ambiguous."""
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        comma = isinstance(value, str) and _DECIMAL_COMMA.fullmatch(value.strip())
        return float(value.replace(",", ".")) if comma else math.nan


def to_numbers(value: Any) -> list[float]:
    """The numbers in a list, or in a list of lists."""
    parts = value if isinstance(value, list) else []
    return [to_number(v) for part in parts for v in (part if isinstance(part, list) else [part])]


def to_records(file: Path, name: str, value: Any) -> list[Record]:
    if not isinstance(value, list) or not all(isinstance(entry, dict) for entry in value):
        raise DataError(f'{file}: its format needs "{name}" to be a list of objects.')
    return value


def to_flag(value: object) -> bool:
    """Tools write 1, 1.0, true or yes. Anything else, "Unspecified" too, is false."""
    return bool(value) and str(value).strip().lower() in ("1", "1.0", "true", "yes")


def _parse(
    path: Path, kind: str, parser: Callable[[bytes], Parsed], limit: int = MAX_TEXT_BYTES
) -> Parsed:
    try:
        if path.stat().st_size > limit:
            raise DataError(f"{path}: is over {limit // 2**20:,} MiB. Split it.")
        return parser(path.read_bytes())
    except OSError as error:
        raise DataError(f"{path}: can't be read ({error.strerror}).") from error
    except RecursionError as error:
        raise DataError(f"{path}: nests too deeply to be a label file.") from error
    except (ValueError, LookupError, etree.XMLSyntaxError, yaml.YAMLError) as error:
        cause = " ".join(str(error).split())
        raise DataError(f"{path}: is not valid {kind} ({cause}).") from error


def _decode(content: bytes, errors: str = "strict") -> str:
    """UTF-8, or what a byte-order mark says."""
    return content.decode(json.detect_encoding(content), errors)


def _xml_tree(content: bytes) -> Element:
    parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
    root = etree.fromstring(content, parser)
    dtd = root.getroottree().docinfo.internalDTD
    if dtd is not None and dtd.entities():
        raise ValueError("it declares entities, which are not expanded")
    if None in root.nsmap:  # a default namespace would be part of every tag
        for node in root.iter("{*}*"):
            node.tag = etree.QName(node).localname
    return root


def _yaml_tree(content: bytes) -> Any:
    @cache
    def expanded_size(node: yaml.Node) -> int:
        if isinstance(node, yaml.ScalarNode):
            return len(node.value) + 1
        children = chain(*node.value) if isinstance(node, yaml.MappingNode) else node.value
        return sum(map(expanded_size, children)) + 1

    loader = yaml.BaseLoader(content)
    if (root := loader.get_single_node()) is None:
        return None
    if expanded_size(root) > MAX_TEXT_BYTES:
        raise ValueError(f"its aliases expand to over {MAX_TEXT_BYTES // 2**20} MiB")
    return loader.construct_document(root)
