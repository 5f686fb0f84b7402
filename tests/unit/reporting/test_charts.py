import re

import numpy as np
import pytest

from roundsman.reporting.charts import Axis, Mark, Series, create_level, render_chart


def get_y_ticks(html):
    """Return the position in percent from the top for each label."""
    return {label: float(y) for y, label in re.findall(r'<text x="-8" y="([\d.]+)%" dy="4">([^<]*)', html)}


def test_points_and_levels_lie_at_their_ticks():
    series = [
        Series([0, 1, 2], [0, 15, 24], "red", "<b>", Mark.DOTTED_LINE),
        create_level(5, "blue", "limit"),
    ]
    html = render_chart("title", Axis("x"), Axis("y"), series)
    assert get_y_ticks(html) == {"0": 100, "5": 80, "10": 60, "15": 40, "20": 20, "25": 0}
    assert re.findall(r' d="([^"]*)"', html) == [
        "M0 1000L500 400L1000 40",
        "M0 1000h.1M500 400h.1M1000 40h.1",
        "M0 800h1000",
    ]
    assert "&lt;b&gt;" in html


@pytest.mark.parametrize("maximum", [0.0, *10 ** np.random.default_rng(0).uniform(-3, 5, 20)])
def test_axis_has_a_few_ticks_that_span_the_data(maximum):
    html = render_chart("title", Axis("x"), Axis("y"), [Series([0], [maximum], "red"), Series([], [], "red")])
    ticks = [float(label.replace(",", "")) for label in get_y_ticks(html)]
    assert 3 <= len(ticks) <= 8
    assert ticks[0] == 0 and ticks[-1] >= maximum
