"""A policy, a goal selector and a store of your own. docs/research.md shows how to run them."""

import numpy as np

from roundsman.inventory import create_store


class WallFollower:
    """A policy that keeps the nearest obstacle on its right."""

    def compute_action(self, observation):
        proximities = observation["sensors"][:64]  # counterclockwise from straight ahead
        if proximities[np.r_[-6:7]].max() > 0.75:
            return 0.0, 0.6
        return 0.8, float(np.clip(3 * (proximities[46:58].max() - 0.7), -0.6, 0.6))


class RandomGoals:
    """A goal selector that visits five random cells that are free and not yet covered."""

    def __init__(self):
        self.rng = np.random.default_rng(0)
        self.remaining_count = 5

    def select_goal(self, pose, maps):
        cells = np.argwhere((maps["occupancy"] < 0) & ~maps["covered"])
        if self.remaining_count == 0 or not len(cells):
            return None
        self.remaining_count -= 1
        return maps["origin"] + maps["resolution"] * (self.rng.choice(cells)[::-1] + 0.5)


def build_corridor(rng):
    """A corridor of random length, with tags along one wall."""
    length = rng.uniform(8, 12)
    walls = [(0, 0, length, 0), (length, 0, length, 2), (length, 2, 0, 2), (0, 2, 0, 0)]
    return create_store(walls, tags=[(x, 0.05) for x in np.arange(1, length, 0.5)], start=(0.8, 1.0, 0.0))
