"""The static description of a simulated store."""

from typing import NamedTuple

import numpy as np

from roundsman.core.typing import BoolArray, FloatArray
from roundsman.inventory.geometry.transforms import Pose2D, compose_poses, transform_points
from roundsman.inventory.sim.shapes import Shapes

# Columns of `Store.tags`, after x and y.
TAG_SENSITIVITY = 2  # dB by which its activation threshold is below the median tag's
TAG_HEIGHT = 3
TAG_AXIS = 4  # the first of three: the unit vector along its dipole
TAG_SERIAL = 7  # from 0; determines its EPC
TAG_IS_READABLE = 8  # by this robot, from a position that it can reach
TAG_COLUMN_COUNT = 9

TAGS_PER_PRODUCT = 12
EXAMPLE_COMPANY_PREFIX = 614141  # reserved by GS1 for examples
SGTIN_96_PREFIX = 0x30 << 88 | 1 << 85 | 5 << 82 | EXAMPLE_COMPANY_PREFIX << 58
"""Header, filter value, partition and company prefix."""
ITEM_REFERENCE_SHIFT = 38  # bits; the serial number is below it


class Store(NamedTuple):
    """Obstacles, tags and the robot's start pose, in the world frame."""

    shapes: Shapes
    tags: FloatArray  # (tag_count, TAG_COLUMN_COUNT)
    start_pose: Pose2D
    free_points: FloatArray  # (n, 2): a sample of the positions that the robot can reach

    @property
    def bounds(self) -> tuple[FloatArray, FloatArray]:
        """The minimum (x, y) and the maximum (x, y) of the segments."""
        endpoints = self.shapes.segments[:, :4].reshape(-1, 2)
        return endpoints.min(axis=0), endpoints.max(axis=0)

    @property
    def is_tag_readable(self) -> BoolArray:
        return np.asarray(self.tags[:, TAG_IS_READABLE] > 0)

    def compute_start_distances(self, points: FloatArray) -> FloatArray:
        """Return the distance from the start pose to each of `points` (n, 2)."""
        return np.asarray(np.hypot(*(points - self.start_pose[:2]).T))

    def generate_epcs(self) -> list[str]:
        """Return a hexadecimal SGTIN-96 for each tag. `TAGS_PER_PRODUCT` consecutive tags share a GTIN."""
        epcs = []
        for tag in self.tags[:, TAG_SERIAL].astype(int).tolist():
            item_reference = tag // TAGS_PER_PRODUCT
            serial_number = tag + 1
            epcs.append(f"{SGTIN_96_PREFIX | item_reference << ITEM_REFERENCE_SHIFT | serial_number:024X}")
        return epcs


def create_tags(positions: FloatArray, sensitivities: FloatArray) -> FloatArray:
    """Return readable rows of `Store.tags` with no height or orientation, numbered from 0."""
    tags = np.zeros((len(positions), TAG_COLUMN_COUNT))
    tags[:, :2] = positions
    tags[:, TAG_SENSITIVITY] = sensitivities
    tags[:, TAG_SERIAL] = np.arange(len(positions))
    tags[:, TAG_IS_READABLE] = 1.0
    return tags


def transform_store(store: Store, frame: Pose2D) -> Store:
    """Return a copy of `store` whose origin is at the pose `frame`."""
    segments = store.shapes.segments.copy()
    circles = store.shapes.circles.copy()
    tags = store.tags.copy()
    free_points = store.free_points.copy()
    for points in (segments[:, :2], segments[:, 2:4], circles[:, :2], tags[:, :2], free_points):
        points[:] = transform_points(points, frame)
    axes = tags[:, TAG_AXIS : TAG_AXIS + 2]
    axes[:] = transform_points(axes, (0.0, 0.0, frame[2]))
    return Store(Shapes(segments, circles), tags, compose_poses(frame, store.start_pose), free_points)
