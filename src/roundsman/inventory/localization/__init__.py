"""Checks and corrections of the pose."""
