"""Track geometry, and the readers of track files."""
