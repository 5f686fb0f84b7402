"""Run directories, settings and data files."""
