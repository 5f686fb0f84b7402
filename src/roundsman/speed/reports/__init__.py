"""Summaries and HTML reports of speed runs and comparisons."""
