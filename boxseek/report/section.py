"""One section of the report: a template and its values."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Section:
    anchor: str
    title: str
    template: str  # a file in assets/
    values: dict[str, Any]  # what the template sees, as `it`
