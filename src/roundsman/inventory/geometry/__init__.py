"""Poses, transforms and ray casting."""
