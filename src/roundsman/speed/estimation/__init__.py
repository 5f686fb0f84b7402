"""Estimation of a vehicle's model, state and sensor faults from the readings of the vehicle protocol.

Lengths are in laps, speeds in laps per second, and roll in degrees. The track's geometry is unknown here.
"""
