"""Line and scatter charts as inline SVG, which needs no script and is legible at any width."""

import math
from collections.abc import Sequence
from enum import Flag, auto
from typing import NamedTuple

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from roundsman.core.typing import FloatArray
from roundsman.reporting.html import render_page

PLOT_SIZE = 1000  # units of the view box along each axis
MAX_TICK_INTERVAL_COUNT = 6


class Mark(Flag):
    LINE = auto()
    DOT = auto()
    CROSS = auto()
    LEVEL = auto()  # a dashed line across the chart at each `y`
    DOTTED_LINE = LINE | DOT


class Series(NamedTuple):
    """A series with a `label` is in the legend. Values beyond an axis's limits are drawn at the limit."""

    x: ArrayLike
    y: ArrayLike
    color: str
    label: str = ""
    mark: Mark = Mark.LINE
    opacity: float = 1.0


class Axis(NamedTuple):
    """A `maximum` of None fits the data."""

    label: str
    minimum: float = 0.0
    maximum: float | None = None
    is_integer: bool = False


class _Scale(NamedTuple):
    minimum: float
    maximum: float
    ticks: FloatArray

    def normalize_values(self, values: ArrayLike) -> FloatArray:
        """Return `values` as fractions of the axis, from 0 to 1."""
        fractions = (np.asarray(values, float) - self.minimum) / (self.maximum - self.minimum)
        return np.asarray(np.clip(fractions, 0.0, 1.0))

    def format_ticks(self) -> list[tuple[float, str]]:
        """Return each tick's position in percent, and its label."""
        positions = (100 * self.normalize_values(self.ticks)).round(1).tolist()
        return [(position, f"{tick:,g}") for position, tick in zip(positions, self.ticks, strict=True)]


def create_level(y: float, color: str, label: str) -> Series:
    return Series([], [y], color, label, Mark.LEVEL)


def render_chart(title: str, x_axis: Axis, y_axis: Axis, series: Sequence[Series]) -> Markup:
    """Return a `<figure>` with a legend. Empty series are omitted, and later ones are drawn on top."""
    series = [item for item in series if np.size(item.y)]
    x_scale = _fit_scale(x_axis, [item.x for item in series], round_up=False)
    y_scale = _fit_scale(y_axis, [item.y for item in series], round_up=True)
    layers = [
        (
            item,
            _format_geometry(item.mark, x_scale.normalize_values(item.x), y_scale.normalize_values(item.y)),
        )
        for item in series
    ]
    html = render_page(
        "chart.html",
        title=title,
        x_axis=x_axis,
        y_axis=y_axis,
        x_ticks=x_scale.format_ticks(),
        y_ticks=y_scale.format_ticks(),
        layers=layers,
        size=PLOT_SIZE,
    )
    return Markup(html)


def format_points(points: FloatArray) -> list[str]:
    """Return "x y" for each row of `points`, rounded to integers and without consecutive duplicates."""
    rounded = points.round().astype(int)
    is_new = np.diff(rounded, axis=0, prepend=rounded[:1] - 1).any(axis=1)
    return [f"{x} {y}" for x, y in rounded[is_new].tolist()]


def _fit_scale(axis: Axis, columns: Sequence[ArrayLike], round_up: bool) -> _Scale:
    """Ticks are multiples of 1, 2 or 5 times a power of ten. `round_up` ends a fitted axis on a tick."""
    arrays = [np.asarray(column, float) for column in columns]
    maximum = axis.maximum or max((float(array.max()) for array in arrays if array.size), default=0)
    if maximum <= axis.minimum:
        maximum = axis.minimum + 1
    min_step = max((maximum - axis.minimum) / MAX_TICK_INTERVAL_COUNT, float(axis.is_integer))
    magnitude = 10.0 ** math.floor(math.log10(min_step))
    step = next(factor * magnitude for factor in (1, 2, 5, 10) if factor * magnitude >= min_step)
    if round_up and axis.maximum is None:
        maximum = step * math.ceil(maximum / step)
    ticks = step * np.arange(math.ceil(axis.minimum / step), math.floor(maximum / step + 1e-9) + 1.0)
    return _Scale(axis.minimum, maximum, ticks)


def _format_geometry(mark: Mark, x: FloatArray, y: FloatArray) -> dict[str, object]:
    """Return path data by kind of mark, from fractions of the axes. Crosses are positions in percent."""
    if mark is Mark.LEVEL:
        return {"level": "".join(f"M0 {PLOT_SIZE * (1 - value):.0f}h{PLOT_SIZE}" for value in y)}
    fractions = np.column_stack([x, 1 - y])
    if mark is Mark.CROSS:
        return {"crosses": (100 * fractions).round(1).tolist()}
    points = format_points(PLOT_SIZE * fractions)
    geometry: dict[str, object] = {}
    if Mark.LINE in mark:
        geometry["line"] = "M" + "L".join(points)
    if Mark.DOT in mark:
        geometry["dots"] = "".join(f"M{point}h.1" for point in dict.fromkeys(points))
    return geometry
