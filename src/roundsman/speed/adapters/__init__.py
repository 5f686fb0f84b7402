"""Transports that connect the host to a vehicle."""
