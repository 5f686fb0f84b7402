import pytest

from roundsman.reporting.plotting import render_figure


@pytest.mark.parametrize("line_count", [1, 6, 9])
def test_legend_fits_in_figure_above_axes(line_count):
    drawn_axes = []

    def draw_lines(axes):
        drawn_axes.append(axes)
        for index in range(line_count):
            axes.plot([0, index], label=f"A method with a long name, {index}")

    render_figure(draw_lines)
    [axes] = drawn_axes
    [legend] = axes.figure.legends
    extent = legend.get_window_extent()
    assert 0 <= extent.x0 < extent.x1 <= axes.figure.bbox.x1
    assert extent.y0 >= axes.bbox.y1 - 1
