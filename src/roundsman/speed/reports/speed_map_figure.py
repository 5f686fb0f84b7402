"""The track colored by speed, with a vehicle that drives the lap in real time."""

import numpy as np
from markupsafe import Markup

from roundsman.core.typing import FloatArray
from roundsman.reporting.charts import Axis, Series, format_points, render_chart
from roundsman.reporting.colors import BLUE
from roundsman.reporting.html import render_page
from roundsman.speed.reports.track_map import SpeedMap

VIEW_SIZE = 1000  # units along the track's longer side
LEGEND_COLORS = ("#313695", "#2c7fc8", "#41c4b4", "#fad63c", "#f06419")  # from slowest to fastest
MIN_SPEED_FRACTION = 0.05  # of the highest speed; bounds the animation's time at a standstill


def compute_speed_colors(speeds: FloatArray) -> list[str]:
    """Return a CSS color for each of `speeds`, on a scale from their minimum to their maximum."""
    stop_speeds = np.linspace(speeds.min(), speeds.max(), len(LEGEND_COLORS))
    stop_channels = np.array([list(bytes.fromhex(color[1:])) for color in LEGEND_COLORS]).T
    channels = np.column_stack([np.interp(speeds, stop_speeds, channel) for channel in stop_channels])
    return [f"#{bytes(color).hex()}" for color in channels.round().astype(int).tolist()]


def render_speed_map(title: str, speed_map: SpeedMap, lap_time: float) -> Markup:
    """Return a `<figure>`. Its vehicle takes `lap_time` seconds for a lap."""
    lower = speed_map.points.min(axis=0)
    upper = speed_map.points.max(axis=0)
    scale = VIEW_SIZE / max(float((upper - lower).max()), 1e-9)
    points, markers = (
        (values - (lower[0], upper[1])) * (scale, -scale)
        for values in (speed_map.points, speed_map.marker_points)
    )
    speeds = speed_map.speeds
    min_speed = MIN_SPEED_FRACTION * max(float(speeds.max()), 1e-9)
    times = np.append(0, np.cumsum(1 / np.maximum(speeds, min_speed)))
    positions = [f"{x:.1f},{y:.1f}" for x, y in points.tolist()]
    html = render_page(
        "speed_map.html",
        title=title,
        speed_map=speed_map,
        size=(scale * (upper - lower)).round().tolist(),
        outline="M" + "L".join(format_points(points)),
        edges=zip(positions, positions[1:], compute_speed_colors(speeds), strict=False),
        markers=markers.round().tolist(),
        legend_colors=LEGEND_COLORS,
        positions=positions,
        key_times=[f"{fraction:.4f}" for fraction in times / times[-1]],
        lap_time=lap_time,
    )
    return Markup(html)


def render_speed_chart(title: str, speed_map: SpeedMap) -> Markup:
    """Plot the speed against the position along the lap."""
    series = Series(np.linspace(0, 100, len(speed_map.speeds)), speed_map.speeds, BLUE)
    return render_chart(title, Axis("% of the lap", maximum=100), Axis(speed_map.speed_unit), [series])
