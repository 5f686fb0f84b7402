"""The time at which each map cell was first observed and first covered, for the report's replay."""

import numpy as np

from roundsman.inventory.mapping.grid import (
    COVERED_PROXIMITY,
    PRIOR_OCCUPIED,
    MapLayers,
    get_square_slices,
    is_free,
    pad_layer,
)
from roundsman.inventory.mapping.mapper import MAP_UPDATE_RADIUS

NEVER = 0


class MapHistory:
    """`observed_times` and `covered_times` have the shape of `maps`, and hold 1 + the second, or `NEVER`."""

    def __init__(self, maps: MapLayers) -> None:
        self.maps = maps
        self.observed_times = np.full(maps.occupancy.shape, NEVER, np.uint32)
        self.covered_times = np.full(maps.occupancy.shape, NEVER, np.uint32)

    def update(self, maps: MapLayers, second: int, x: float, y: float) -> None:
        """Call once a second. Only cells within `MAP_UPDATE_RADIUS` of the robot, at (x, y), are examined."""
        if maps is not self.maps:
            self.observed_times = pad_layer(self.observed_times, self.maps, maps)
            self.covered_times = pad_layer(self.covered_times, self.maps, maps)
            self.maps = maps
        window = get_square_slices(maps, x, y, MAP_UPDATE_RADIUS)
        occupancy = maps.occupancy[window]
        is_observed = is_free(occupancy) | (occupancy > PRIOR_OCCUPIED)
        is_covered = maps.antenna_proximity[window] >= COVERED_PROXIMITY
        for times, mask in ((self.observed_times, is_observed), (self.covered_times, is_covered)):
            times[window][mask & (times[window] == NEVER)] = second + 1

    def clear_withdrawn_coverage(self) -> None:
        """Reset the time of each cell whose coverage was withdrawn, as after a reader outage."""
        self.covered_times[self.maps.antenna_proximity < COVERED_PROXIMITY] = NEVER
