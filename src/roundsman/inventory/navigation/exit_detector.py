"""Detection that the robot has left the store: it has found a large area without tags."""

import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from roundsman.core.typing import BoolArray, FloatArray, IntArray
from roundsman.inventory.geometry.transforms import Pose2D
from roundsman.inventory.mapping.barriers import fill_barrier
from roundsman.inventory.mapping.grid import EXTERIOR_BARRIER, MapLayers, is_free

BLOCK_SIZE = 4  # map cells on each side of a cell of the analysis grid
PATH_SPACING = 0.5  # meters between the recorded poses


class ExitDetectorConfig(NamedTuple):
    """Distances are in meters and areas in square meters."""

    check_period: float = 5.0  # seconds
    stock_radius: float = 10.0  # free space farther than this from every first read is bare
    max_door_width: float = 5.0
    max_area_behind_door: float = 1500.0  # of bare space that is reached through a door and has no tags
    max_area: float = 5000.0  # of any connected bare space
    max_distance: float = 100.0  # from the nearest first read


class Exit(NamedTuple):
    """`position` is where the robot left the store, and `return_pose` is on its path before that."""

    position: tuple[float, float]
    return_pose: Pose2D


class ExitDetector:
    """The robot is outside once it stands in a large bare area, sooner if it came there through a door."""

    def __init__(self, config: ExitDetectorConfig = ExitDetectorConfig()) -> None:
        self._config = config
        self._stocked_cells: set[tuple[int, int]] = set()  # square meters from which new tags were read
        self._path: list[Pose2D] = []
        self._time_since_check = 0.0
        self._outside_position = (0.0, 0.0)
        self.exits: list[Exit] = []

    def record(self, pose: Pose2D, new_tag_count: int) -> None:
        if new_tag_count:
            self._stocked_cells.add((round(pose[0]), round(pose[1])))
        if not self._path or math.dist(pose[:2], self._path[-1][:2]) >= PATH_SPACING:
            self._path.append(pose)

    def detect_exit(self, maps: MapLayers, pose: Pose2D, dt: float) -> Exit | None:
        """Return the exit if the robot is found to be outside. Call `close_exit` once it has returned."""
        self._time_since_check += dt
        if self._time_since_check < self._config.check_period:
            return None
        self._time_since_check = 0.0
        exterior = self._find_exterior(maps, pose[:2])
        if exterior is None:
            return None
        is_outside = exterior[_get_blocks(maps, np.array(self._path))]
        if not is_outside.any():
            return None
        last_inside = max(int(np.argmax(is_outside)) - 1, 0)
        # The exterior is known only to within the radius of a door.
        return_index = max(last_inside - round(self._config.max_door_width / 2 / PATH_SPACING), 0)
        self._outside_position = pose[:2]
        self.exits.append(Exit(self._path[last_inside][:2], self._path[return_index]))
        return self.exits[-1]

    def close_exit(self, maps: MapLayers) -> None:
        """Mark the space outside the latest exit as a barrier."""
        exterior = self._find_exterior(maps, self._outside_position, is_confirmed=True)
        if exterior is not None:
            fill_barrier(maps, exterior.repeat(BLOCK_SIZE, 0).repeat(BLOCK_SIZE, 1), EXTERIOR_BARRIER)

    def _find_exterior(
        self, maps: MapLayers, position: tuple[float, float], is_confirmed: bool = False
    ) -> BoolArray | None:
        """The blocks outside the store, if `position` is among them."""
        config = self._config
        anchors = np.array([*self._stocked_cells, self._path[0][:2]])
        distance = np.hypot(*(anchors - position).T).min()
        if distance <= config.stock_radius + 1.0 and not is_confirmed:
            return None
        resolution = BLOCK_SIZE * maps.resolution
        is_occupied = _reduce_blocks((maps.occupancy > 0) | (maps.barriers > 0))
        is_open = _reduce_blocks(is_free(maps.occupancy)) & ~is_occupied
        if is_open.sum() * resolution**2 < config.max_area_behind_door and distance < config.max_distance:
            return None
        anchor_blocks = _get_blocks(maps, anchors)
        is_anchor = np.zeros_like(is_open)
        is_anchor[anchor_blocks] = True
        seed = _get_blocks(maps, np.array([position]))
        bare = _select_component(is_open & ~_dilate(is_anchor, config.stock_radius / resolution), seed)
        # A morphological opening cuts the free space at every door.
        door_radius = config.max_door_width / 2 / resolution
        wide = _select_component(is_open & ~_dilate(is_occupied, door_radius), bare)
        behind_door = _dilate(wide, door_radius) & is_open
        # Tags can be read from just outside a door or a facade, but the start is always inside.
        is_stocked = wide[anchor_blocks].any() or behind_door[anchor_blocks][-1]
        is_large = (behind_door & bare).sum() * resolution**2 > config.max_area_behind_door
        if is_large and self._stocked_cells and not is_stocked:
            return behind_door
        return (
            bare if bare.sum() * resolution**2 > config.max_area or distance > config.max_distance else None
        )


def _get_blocks(maps: MapLayers, positions: FloatArray) -> tuple[IntArray, IntArray]:
    """The rows and columns of the blocks under `positions`."""
    columns, rows = (
        ((positions[:, :2] - (maps.origin_x, maps.origin_y)) / (BLOCK_SIZE * maps.resolution))
        .astype(np.int64)
        .T
    )
    return rows, columns


def _reduce_blocks(mask: BoolArray) -> BoolArray:
    """Whether any cell of each block is set. Four boolean cells are read as one integer."""
    rows = mask.view(np.uint32)
    return np.asarray((rows[0::4] | rows[1::4] | rows[2::4] | rows[3::4]) > 0)


def _dilate(mask: BoolArray, radius: float) -> BoolArray:
    return np.asarray(ndimage.distance_transform_edt(~mask) <= radius) if mask.any() else mask


def _select_component(mask: BoolArray, seed: BoolArray | tuple[IntArray, IntArray]) -> BoolArray:
    """The connected component of `mask` that most overlaps `seed`, a mask or a pair of index arrays."""
    labels, _ = ndimage.label(mask)
    overlaps = np.bincount(labels[seed], minlength=2)[1:]
    return np.asarray((labels == 1 + np.argmax(overlaps)) & overlaps.any())
