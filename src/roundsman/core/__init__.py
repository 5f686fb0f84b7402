"""Compilation, parallelism, signals, process settings and array types."""
