"""The map layers and their writers."""
