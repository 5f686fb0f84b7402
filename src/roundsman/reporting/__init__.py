"""HTML rendering and plots."""
