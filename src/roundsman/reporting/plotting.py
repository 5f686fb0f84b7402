"""Matplotlib figures as SVG data URLs."""

import io
import threading
from collections.abc import Callable

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from roundsman.reporting.html import encode_data_url

FIGURE_SIZE = (6.4, 3.9)  # inches
AXES_RECTANGLE = (0.11, 0.13, 0.86, 0.78)  # left, bottom, width and height, as fractions of the figure
MAX_LEGEND_COLUMN_COUNT = 6

_MATPLOTLIB_LOCK = threading.Lock()  # Matplotlib is not thread-safe


def render_figure(draw: Callable[[Axes], None]) -> str:
    """Call `draw` on new axes, add a legend of its labeled artists, and return an SVG data URL."""
    buffer = io.BytesIO()
    with _MATPLOTLIB_LOCK:
        _create_figure(draw).savefig(buffer, format="svg")
    return encode_data_url("image/svg+xml", buffer.getvalue())


def _create_figure(draw: Callable[[Axes], None]) -> Figure:
    figure = Figure(figsize=FIGURE_SIZE)
    axes = figure.add_axes(AXES_RECTANGLE)
    axes.spines[["top", "right"]].set_visible(False)
    draw(axes)
    legend_handles, _ = axes.get_legend_handles_labels()
    if legend_handles:
        _add_legend(figure, axes)
    return figure


def _add_legend(figure: Figure, axes: Axes) -> None:
    """Use as many columns as fit in `figure`, and end `axes` below the legend."""
    for column_count in range(MAX_LEGEND_COLUMN_COUNT, 0, -1):
        figure.legends.clear()
        legend = figure.legend(
            frameon=False,
            loc="upper center",
            ncols=column_count,
            fontsize="small",
            columnspacing=1.0,
            handlelength=1.4,
        )
        extent = legend.get_window_extent().transformed(figure.transFigure.inverted())
        if extent.width <= 1:
            break
    left, bottom, width, height = AXES_RECTANGLE
    axes.set_position((left, bottom, width, min(max(extent.y0 - bottom, height / 2), height)))
