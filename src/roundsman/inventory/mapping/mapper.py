"""The `Mapper`, which updates the map layers from poses and scans."""

from collections.abc import Collection
from typing import NamedTuple, Self

import numpy as np

from roundsman.core.jit import kernel
from roundsman.core.typing import FloatArray, IntArray
from roundsman.inventory.geometry.footprint import compute_signed_distance
from roundsman.inventory.geometry.transforms import Pose2D, invert_pose, transform_point
from roundsman.inventory.mapping.coverage import (
    CoverageConfig,
    CoverageStencil,
    create_coverage_stencil,
    erase_coverage,
    insert_coverage,
)
from roundsman.inventory.mapping.grid import (
    FREE,
    NO_BLOCKS,
    PRIOR_FREE,
    UNKNOWN,
    CellSlices,
    MapLayers,
    OccupancyConfig,
    cell_to_world,
    create_maps,
    get_square_slices,
    grow_maps,
)
from roundsman.inventory.mapping.keepout import KeepOut
from roundsman.inventory.mapping.missing_returns import (
    MissingReturnFilter,
    remove_missing_returns,
)
from roundsman.inventory.mapping.missing_sectors import MissingReturnConfig
from roundsman.inventory.mapping.occupancy import MAX_MAPPING_RANGE, insert_scan
from roundsman.inventory.mapping.static_layer import Prior, clear_prior_cells, merge_prior_map
from roundsman.inventory.messages import Scan
from roundsman.inventory.robot import MIN_PASSAGE_CLEARANCE, KinematicLimits, Robot

MAP_UPDATE_RADIUS = MAX_MAPPING_RANGE + 2.0
"""Meters around the robot that the maps always contain, and within which a scan can change them."""


class MapperConfig(NamedTuple):
    """The defaults are those of the Pilot's maps."""

    occupancy: OccupancyConfig = OccupancyConfig()
    coverage: CoverageConfig = CoverageConfig(stencil_radius_scale=2.3)
    missing_returns: MissingReturnConfig | None = MissingReturnConfig()  # None disables the filter

    def with_assume_open(self, assume_open: bool) -> Self:
        """Return a copy whose missing-return filter, if it has one, uses `assume_open`."""
        if self.missing_returns is None:
            return self
        return self._replace(missing_returns=self.missing_returns._replace(assume_open=assume_open))


UNFILTERED_MAPPER_CONFIG = MapperConfig(coverage=CoverageConfig(), missing_returns=None)
"""The mapping that policies are trained with: a range of +inf or `range_max` marks its beam `FREE`."""


class Mapper:
    """Maintains maps that grow with the explored area, in the frame of the poses.

    `resolution` is in meters per cell. Only unfiltered scans update the block counts, so a mapper with
    `block_sizes` must use `UNFILTERED_MAPPER_CONFIG` and no method but `update`.

    Attributes:
        maps: The current layers. Growth replaces this object.
        stencil: The coverage stencil of the working antennas.
    """

    def __init__(
        self,
        robot: Robot,
        resolution: float,
        block_sizes: IntArray = NO_BLOCKS,
        keep_out: KeepOut | None = None,
        config: MapperConfig = UNFILTERED_MAPPER_CONFIG,
    ) -> None:
        lower_corner = (-MAP_UPDATE_RADIUS, -MAP_UPDATE_RADIUS)
        upper_corner = (MAP_UPDATE_RADIUS, MAP_UPDATE_RADIUS)
        self.maps = create_maps(resolution, lower_corner, upper_corner, block_sizes)
        self.stencil = create_coverage_stencil(robot, resolution, config.coverage)
        self._robot = robot
        self._limits = robot.limits
        self._keep_out = keep_out
        self._occupancy_config = config.occupancy
        self._is_origin_fixed = False
        self._missing_return_filter: MissingReturnFilter | None = None
        if config.missing_returns is not None:
            self._missing_return_filter = MissingReturnFilter(
                self._limits.footprint.inscribed_radius, config.missing_returns
            )

    def accept_scan(self, scan: Scan) -> bool:
        """Return False if `scan` shows that the lidar has failed. `update` repeats this idempotent check."""
        return self._missing_return_filter is None or self._missing_return_filter.accept_scan(scan)

    def update(self, pose: Pose2D, scan: Scan) -> Scan | None:
        """Integrate `scan`, and the antennas' coverage at `pose`.

        Return the scan with its missing returns classified: +inf for open space, and otherwise NaN. Return
        None, with the maps unchanged, if the scan is not accepted or the maps cannot grow to contain `pose`.
        """
        if not self.accept_scan(scan) or not self._grow_to_contain(pose[0], pose[1]):
            return None
        if self._missing_return_filter is not None:
            scan = remove_missing_returns(scan)
        update_maps(self.maps, self.stencil, pose, scan, self._limits, self._occupancy_config)
        if self._missing_return_filter is not None:
            self._missing_return_filter.update(self.maps, pose, scan, self._occupancy_config)
        return scan

    def insert_extra_scan(self, pose: Pose2D, scan: Scan) -> None:
        """After `update`, integrate the returns of a further lidar. Its missing returns clear nothing."""
        scan = remove_missing_returns(scan)
        update_maps(self.maps, self.stencil, pose, scan, self._limits, self._occupancy_config)

    def clear_footprint(self, pose: Pose2D) -> None:
        """Mark the unknown cells under and right around a polygon footprint `FREE`.

        Otherwise a robot could not start to move with unknown space along a side that its lidar does not see.
        """
        footprint = self._limits.footprint
        radius = footprint.circumscribed_radius + MIN_PASSAGE_CLEARANCE + 2 * self.maps.resolution
        rows, columns = get_square_slices(self.maps, pose[0], pose[1], radius)
        inverse_pose = invert_pose(pose)
        for row, column in np.argwhere(self.maps.occupancy[rows, columns] == UNKNOWN).tolist():
            cell = rows.start + row, columns.start + column
            x, y = transform_point(inverse_pose, *cell_to_world(self.maps, *cell))
            if compute_signed_distance(footprint, x, y) < MIN_PASSAGE_CLEARANCE:
                self.maps.occupancy[cell] = FREE

    def set_maps(self, maps: MapLayers) -> None:
        """Continue with `maps`, which must be in the frame of the poses, and draw the keep-out zones."""
        self.maps = maps
        self._is_origin_fixed = True
        if self._keep_out:
            self._keep_out.draw_outlines(maps)

    def merge_prior_map(self, prior: Prior, prior_origin: Pose2D) -> bool:
        """Copy `prior`, with its lower-left corner at `prior_origin`, into the unknown cells.

        Return False, with the maps unchanged, if they cannot grow to contain it.
        """
        merged = merge_prior_map(self.maps, prior, prior_origin)
        if merged is not None:
            self.set_maps(merged)
        return merged is not None

    def has_prior_cells(self) -> bool:
        """Return whether any free space is known only from the prior. This reads the whole map."""
        return bool((self.maps.occupancy == PRIOR_FREE).any())

    def clear_prior_cells(self) -> FloatArray:
        """Reset the cells known only from the prior, and return the (n, 2) centers of the free ones."""
        return clear_prior_cells(self.maps)

    def clear_occupancy(self, x: float, y: float, radius: float) -> CellSlices:
        """Reset the square that extends `radius` meters from (`x`, `y`) to `UNKNOWN`; return its cells."""
        cells = get_square_slices(self.maps, x, y, radius)
        self.maps.occupancy[cells] = UNKNOWN
        return cells

    def withdraw_coverage(self, x: float, y: float) -> None:
        """Erase all coverage that the robot can have recorded at (`x`, `y`)."""
        erase_coverage(self.maps, self.stencil, x, y)

    def set_failed_ports(self, failed_ports: Collection[int]) -> None:
        """Record no further coverage for the antennas on `failed_ports`, unless every antenna has failed."""
        mounts = self._robot.antenna_mounts
        is_working = np.array([port not in failed_ports for port in self._robot.ports])
        working_mounts = mounts[is_working] if is_working.any() else mounts
        # Costmaps share this array, so it is filled in place, with the working antennas repeated.
        self.stencil.antenna_mounts[:] = np.resize(working_mounts, mounts.shape)

    def _grow_to_contain(self, x: float, y: float) -> bool:
        """Grow the maps around (`x`, `y`), or return False. The first position becomes their center."""
        maps = self.maps
        if not self._is_origin_fixed:
            maps = maps._replace(origin_x=x - MAP_UPDATE_RADIUS, origin_y=y - MAP_UPDATE_RADIUS)
        grown = grow_maps(maps, x, y, MAP_UPDATE_RADIUS)
        if grown is None:
            return False
        if grown is not self.maps:
            self.set_maps(grown)
        return True


@kernel
def update_maps(
    maps: MapLayers,
    stencil: CoverageStencil,
    pose: Pose2D,
    scan: Scan,
    limits: KinematicLimits,
    config: OccupancyConfig = OccupancyConfig(),
) -> None:
    """Integrate `scan`, then the antennas' coverage at `pose`, without growing the maps."""
    insert_scan(maps, pose, scan, limits.footprint.inscribed_radius, config)
    insert_coverage(maps, stencil, pose)
