"""The geometry of the page's plots. The template draws them as SVG."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil

from kfc_bench.report.figures import Curve

WIDTH, HEIGHT = 520, 270
LEFT, RIGHT, TOP, BOTTOM = 48, 504, 12, 226
_TICKS = 10
_INSET = 14
_MOST_MARKS = 12
_SIDE_STEP = 5


@dataclass(frozen=True)
class Mark:
    x: float
    y: float
    low: float
    high: float


@dataclass(frozen=True)
class Line:
    arm: str
    marks: list[Mark]

    @property
    def points(self) -> str:
        return " ".join(f"{mark.x},{mark.y}" for mark in self.marks)

    @property
    def band(self) -> str:
        outline = [(mark.x, mark.high) for mark in self.marks] + [(mark.x, mark.low) for mark in reversed(self.marks)]
        return " ".join(f"{x},{y}" for x, y in outline)


@dataclass(frozen=True)
class Plot:
    lines: list[Line]
    x_ticks: dict[int, float]
    y_ticks: dict[str, float]
    has_marks: bool
    """A few points get a bar each. Many get a band."""


def plot(curves: Mapping[str, Curve]) -> Plot:
    """Rates against 1, 2, 3 and so on."""
    length = max(map(len, curves.values()), default=0)
    has_marks = length <= _MOST_MARKS

    def x_of(position: int) -> float:
        share = (position - 1) / (length - 1) if length > 1 else 0.5
        return round(LEFT + _INSET + share * (RIGHT - LEFT - 2 * _INSET), 1)

    lines = []
    for number, (arm, curve) in enumerate(curves.items()):
        # Side by side, or arms that agree would hide each other.
        shift = (number - (len(curves) - 1) / 2) * _SIDE_STEP * has_marks
        marks = [
            Mark(x_of(position) + shift, _y_of(point.value), _y_of(point.low or 0), _y_of(point.high or 0))
            for position, point in enumerate(curve, 1)
            if point
        ]
        lines.append(Line(arm, marks))
    stride = max(ceil(length / _TICKS), 1)
    x_ticks = {position: x_of(position) for position in range(stride, length + 1, stride)}
    return Plot(lines, x_ticks, {f"{percent}%": _y_of(percent / 100) for percent in range(0, 101, 25)}, has_marks)


def _y_of(rate: float) -> float:
    return round(BOTTOM - rate * (BOTTOM - TOP), 1)
