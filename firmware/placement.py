"""Detection of a person putting a flipped vehicle back on the track, for a vehicle without a button."""

import config

MAX_STILL_ROLL_CHANGE = 1.0  # degrees
MAX_STILL_YAW_RATE = 3.0  # degrees/s
# Numbers of readings, at 50 a second.
SETTLED_COUNT = 25  # still readings that end a crash
MAX_CRASH_COUNT = 100  # later motion is a person's
PLACED_COUNT = 100  # still readings before the vehicle may drive


class PlacementDetector:
    """The vehicle must be moved after its crash has ended, and then stand upright and still.

    A derailed vehicle may stop upright, so standing still alone must not restart its motor.
    """

    def __init__(self):
        self._reference_roll = 0.0
        self._still_count = 0
        self._reading_count = 0
        self._has_been_moved = False

    def update(self, roll, yaw_rate):
        """Add a reading, and return whether the vehicle has been put back."""
        self._reading_count += 1
        if abs(roll - self._reference_roll) > MAX_STILL_ROLL_CHANGE or abs(yaw_rate) > MAX_STILL_YAW_RATE:
            if self._still_count >= SETTLED_COUNT or self._reading_count > MAX_CRASH_COUNT:
                self._has_been_moved = True
            self._reference_roll = roll
            self._still_count = 0
        self._still_count += 1
        is_upright = abs(roll) < config.CRITICAL_ROLL / 2
        return self._has_been_moved and is_upright and self._still_count >= PLACED_COUNT
