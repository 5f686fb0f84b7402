"""The colors of the reports, as in page.css."""

BLUE = "#1c4fd8"
GREEN = "#0b7a5c"
ORANGE = "#f07413"
RED = "#c92a2a"
GRAY = "#5b6875"
PURPLE = "#7048e8"
