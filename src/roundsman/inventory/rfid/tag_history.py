"""What earlier runs have shown of each tag: where it was read, and how easily."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from roundsman.core.typing import FloatArray, IntArray
from roundsman.inventory.geometry.transforms import Pose2D, transform_points
from roundsman.inventory.rfid.read_statistics import ReadStatistics

MAX_ABSENT_RUN_COUNT = 3  # after which a tag is forgotten
HISTORY_WEIGHT = 0.5  # of the earlier runs in a tag's mean sighting count


class TagHistory(NamedTuple):
    """One element or row for each tag, and the `effort` at which the last run ended its first pass."""

    epcs: Sequence[str] = ()
    positions: FloatArray = np.empty((0, 2))  # from which it was read
    sighting_counts: FloatArray = np.empty(0)  # per run
    absent_run_counts: IntArray = np.empty(0, np.int64)  # since it was last read
    effort: float = 1.0

    def transform(self, pose: Pose2D) -> "TagHistory":
        """Return the history in the parent frame of `pose`."""
        return self._replace(positions=transform_points(self.positions, pose))


def find_history_indices(history: TagHistory, statistics: ReadStatistics) -> IntArray:
    """Return each tag's index in `statistics`, or -1 if this run has not read it."""
    return np.array([statistics.tag_indices.get(epc, -1) for epc in history.epcs], np.int64)


def update_history(history: TagHistory, statistics: ReadStatistics, effort: float) -> TagHistory:
    """Return `history` with the run of `statistics` added. Both are in the same frame."""
    counts, positions, _, _ = statistics.get_sightings()
    indices = find_history_indices(history, statistics)
    is_read = indices >= 0
    counts[indices[is_read]] += HISTORY_WEIGHT * (history.sighting_counts[is_read] - counts[indices[is_read]])
    kept = np.flatnonzero(~is_read & (history.absent_run_counts < MAX_ABSENT_RUN_COUNT))
    return TagHistory(
        epcs=[*statistics.tag_indices, *(history.epcs[index] for index in kept.tolist())],
        positions=np.vstack([positions, history.positions[kept]]),
        sighting_counts=np.concatenate([counts, history.sighting_counts[kept]]),
        absent_run_counts=np.concatenate(
            [np.zeros(len(counts), np.int64), history.absent_run_counts[kept] + 1]
        ),
        effort=effort,
    )
