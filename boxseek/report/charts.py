"""The geometry of charts. The `chart` macro turns it into SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

LABEL_WIDTH = 40  # in pixels


@dataclass(frozen=True)
class Axis:
    """An axis that spans from its first tick to its last."""

    label: str
    ticks: Sequence[float]
    logarithmic: bool = False
    percent: bool = False
    padding: float = 0  # before the first tick, to make room for a bar on it

    @classmethod
    def covering(cls, label: str, values: ArrayLike, *, whole: bool = False) -> Self:
        """An axis that spans zero and `values`, with round ticks: integers, if `whole`."""
        low, high = float(np.min(values, initial=0)), float(np.max(values, initial=0))
        least_step = max((high - low or 1) / 5, float(whole))
        power = 10.0 ** math.floor(math.log10(least_step))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least_step)
        first = math.floor(low / step)
        last = max(math.ceil(high / step), first + 1)
        return cls(label, [index * step for index in range(first, last + 1)])

    @classmethod
    def powers_of_ten(cls, label: str, highest: float) -> Self:
        decades = max(1, math.ceil(math.log10(highest)))
        return cls(label, [10**power for power in range(decades + 1)], logarithmic=True)

    @classmethod
    def share(cls, label: str = "", *, percent: bool = True) -> Self:
        return cls(label, (0, 0.25, 0.5, 0.75, 1), percent=percent)

    def fraction(self, values: ArrayLike) -> NDArray[np.float64]:
        """Each value's position along the axis, from 0 to 1."""
        scale = np.log if self.logarithmic else np.asarray
        ends = self.ticks[0] - self.padding, self.ticks[-1]
        return np.asarray(np.interp(scale(values), scale(ends), (0, 1)))

    def text(self, tick: float) -> str:
        if self.percent:
            return f"{tick:.0%}"
        for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
            if abs(tick) >= size:
                return f"{tick / size:g}{suffix}"
        return f"{tick:g}"


@dataclass(frozen=True)
class Series:
    x: ArrayLike
    y: ArrayLike
    tone: str = "blue"  # a colour in report.css
    style: Literal["line", "faint", "dashed", "dots", "area", "bars"] = "line"
    name: str = ""  # for the legend
    labelled: bool = False  # whether its points have their values beside them


@dataclass(frozen=True)
class Chart:
    title: str
    x: Axis
    y: Axis
    series: Sequence[Series]
    note: str = ""
    size: tuple[int, int] = (380, 230)
    margins: tuple[int, int, int, int] = (42, 10, 16, 38)  # left, top, right, bottom

    @property
    def frame(self) -> tuple[int, int, int, int]:
        """The plotting area's left, top, right and bottom, in pixels."""
        left, top, right, bottom = self.margins
        return left, top, self.size[0] - right, self.size[1] - bottom

    def across(self, values: ArrayLike) -> NDArray[np.float64]:
        left, _, right, _ = self.frame
        return np.round(left + (right - left) * self.x.fraction(values), 1)

    def down(self, values: ArrayLike) -> NDArray[np.float64]:
        _, top, _, bottom = self.frame
        return np.round(bottom - (bottom - top) * self.y.fraction(values), 1)

    def labels(self, series: Series) -> list[tuple[float, float, float]]:
        """The place and value of the last point, and of each earlier one that there is room for."""
        labels: list[tuple[float, float, float]] = []
        points = zip(self.across(series.x), self.down(series.y), np.asarray(series.y), strict=True)
        for point in reversed(list(points)):
            if not labels or labels[-1][0] - point[0] >= LABEL_WIDTH:
                labels.append(point)
        return labels

    def path(self, series: Series) -> str:
        """The `d` of an SVG path. Bars are a little under one unit wide."""
        xs, ys, floor = self.across(series.x), self.down(series.y), self.down(0)
        points = [f"{x:g} {y:g}" for x, y in zip(xs, ys, strict=True)]
        if series.style == "bars":
            lefts, rights = (self.across(np.add(series.x, edge)) for edge in (-0.42, 0.42))
            bars = zip(lefts, ys, rights, strict=True)
            return "".join(f"M{x1:g} {floor:g}V{y:g}H{x2:g}V{floor:g}Z" for x1, y, x2 in bars)
        if series.style == "dots" or len(points) < 2:
            return "".join(f"M{point}h0" for point in points)
        line = "M" + "L".join(points)
        return f"{line}V{floor:g}H{xs[0]:g}Z" if series.style == "area" else line
