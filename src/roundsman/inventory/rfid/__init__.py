"""Antennas, EPCs and read statistics."""
