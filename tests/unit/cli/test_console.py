import pytest

from roundsman.cli.console import format_percent


@pytest.mark.parametrize(("fraction", "expected"), [(0.99999, "99.9%"), (1.0, "100.0%"), (0.29, "29.0%")])
def test_format_percent_rounds_down(fraction, expected):
    assert format_percent(fraction) == expected
