"""Per-tag read counts, and the mean position from which each tag was read."""

import math
from array import array
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from roundsman.core.typing import FloatArray
from roundsman.inventory.geometry.transforms import MAX_COORDINATE
from roundsman.inventory.messages import Read


class ReadStatisticsConfig(NamedTuple):
    # Fading is fixed in space, so reads of a tag are independent only if the robot has moved between them.
    min_sighting_distance: float = 0.1  # meters
    min_reads_per_tag: float = 2.0  # a higher mean shows that the reader reports tags repeatedly


class TagSightings(NamedTuple):
    """One element or row for each tag, in order of first read. A sighting is an independent read."""

    counts: FloatArray
    positions: FloatArray  # (n, 2): the robot's mean position over the sightings
    spreads: FloatArray  # meters; the RMS distance of the sightings from that mean
    efforts: FloatArray  # `ReadStatistics.effort` at the first sighting


class ReadStatistics:
    """Accumulates the reads of a run.

    Attributes:
        tag_indices: The index of each EPC, in order of first read.
        effort: How thoroughly the robot reads now, relative to the default. The planner sets it.
        position: The robot's last usable position.
    """

    def __init__(self, config: ReadStatisticsConfig = ReadStatisticsConfig()) -> None:
        self.tag_indices: dict[str, int] = {}
        self.effort = 1.0
        self.position = (0.0, 0.0)
        self._config = config
        self._total_read_count = 0
        self._total_sighting_count = 0
        self._sighting_position = (math.inf, math.inf)
        self._sighting_index = 0
        # Columns by tag index. One object per tag would cause long garbage collections.
        self._mean_xs = array("d")
        self._mean_ys = array("d")
        self._square_sums = array("d")
        self._sighting_counts = array("d")
        self._efforts = array("d")
        self._last_sighting_indices = array("q")

    @property
    def is_repeating(self) -> bool:
        """Whether the reader reports tags repeatedly, as most readers do."""
        return self._total_read_count > self._config.min_reads_per_tag * len(self.tag_indices)

    @property
    def mean_sighting_count(self) -> float:
        return self._total_sighting_count / max(len(self.tag_indices), 1)

    def record_reads(self, reads: Iterable[Read], x: float, y: float) -> int:
        """Record one step's `reads` at the robot position (`x`, `y`), and return the number of new tags.

        An unusable position is replaced by the last usable one.
        """
        if math.hypot(x, y) < MAX_COORDINATE:
            self.position = (x, y)
        if math.dist(self.position, self._sighting_position) >= self._config.min_sighting_distance:
            self._sighting_position = self.position
            self._sighting_index += 1
        previous_tag_count = len(self.tag_indices)
        for read in reads:
            index = self.tag_indices.setdefault(read.epc, len(self.tag_indices))
            if index == len(self._sighting_counts):
                self._append_tag()
            self._total_read_count += 1
            if self._last_sighting_indices[index] != self._sighting_index:
                self._last_sighting_indices[index] = self._sighting_index
                self._add_sighting(index)
        return len(self.tag_indices) - previous_tag_count

    def get_sightings(self) -> TagSightings:
        counts = np.array(self._sighting_counts)
        positions = np.column_stack([self._mean_xs, self._mean_ys])
        spreads = np.sqrt(np.array(self._square_sums) / counts)
        return TagSightings(counts, positions, spreads, np.array(self._efforts))

    def _add_sighting(self, index: int) -> None:
        """Update by Welford's method, which stays exact in map projections with large coordinates."""
        self._total_sighting_count += 1
        count = self._sighting_counts[index] = self._sighting_counts[index] + 1
        dx, dy = self.position[0] - self._mean_xs[index], self.position[1] - self._mean_ys[index]
        self._mean_xs[index] += dx / count
        self._mean_ys[index] += dy / count
        self._square_sums[index] += (dx * dx + dy * dy) * (1 - 1 / count)

    def _append_tag(self) -> None:
        for column in (self._mean_xs, self._mean_ys, self._square_sums, self._sighting_counts):
            column.append(0.0)
        self._efforts.append(self.effort)
        self._last_sighting_indices.append(-1)
