"""The upright box around a polygon, a turned box or an ellipse. Angles are clockwise degrees."""

import math
from collections.abc import Sequence

Corners = tuple[float, ...]  # x1, y1, x2, y2
UNREADABLE: Corners = (math.nan,) * 4


def around_points(values: Sequence[float]) -> Corners:
    """`values` are x, y, x, y and so on."""
    if len(values) < 4 or len(values) % 2 or not all(map(math.isfinite, values)):
        return UNREADABLE
    return min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])


def from_centre(x: float, y: float, width: float, height: float) -> Corners:
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def around_turned(box: Corners, angle: float, pivot: tuple[float, float] | None = None) -> Corners:
    """`box` is turned about `pivot`, by default its centre."""
    if not angle:
        return box
    x1, y1, x2, y2 = box
    x0, y0 = pivot or ((x1 + x2) / 2, (y1 + y2) / 2)
    cos, sin = _cos_sin(angle)
    offsets = [(x - x0, y - y0) for x in (x1, x2) for y in (y1, y2)]
    points = [(x0 + x * cos - y * sin, y0 + x * sin + y * cos) for x, y in offsets]
    return around_points([value for point in points for value in point])


def around_ellipse(x: float, y: float, rx: float, ry: float, angle: float = 0) -> Corners:
    cos, sin = _cos_sin(angle)
    return from_centre(x, y, 2 * math.hypot(rx * cos, ry * sin), 2 * math.hypot(rx * sin, ry * cos))


def _cos_sin(angle: float) -> tuple[float, float]:
    radians = math.radians(angle) if math.isfinite(angle) else math.nan
    return math.cos(radians), math.sin(radians)
