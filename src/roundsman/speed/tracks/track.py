"""A track, sampled along its length."""

from pathlib import Path
from typing import NamedTuple

from roundsman.core.typing import FloatArray
from roundsman.errors import InputError


class Track(NamedTuple):
    """Distances are in meters from the start. On a closed track, the last sample repeats the first."""

    distance: FloatArray  # [sample]
    points: FloatArray  # [sample, (x, y)]
    heading: FloatArray  # [sample]: rad, unwrapped
    curvature: FloatArray  # [sample]: 1/m, positive to the left
    closed: bool
    markers: FloatArray  # [segment]: the distance at which the segment begins
    joints: FloatArray  # the distances of the joints between pieces
    switches: FloatArray  # the distances of the centers of switch pieces

    @property
    def length(self) -> float:
        return float(self.distance[-1])

    def scale_lengths(self, factor: float) -> "Track":
        """Return a geometrically similar track that is `factor` times as long."""
        return self._replace(
            distance=factor * self.distance,
            points=factor * self.points,
            curvature=self.curvature / factor,
            markers=factor * self.markers,
            joints=factor * self.joints,
            switches=factor * self.switches,
        )


def resolve_closed(path: Path, end_gap: float, max_end_gap: float, closed: bool | None) -> bool:
    """Return `closed` if it is given. Otherwise require that the ends of the track meet, and return True."""
    if closed is not None:
        return closed
    if end_gap > max_end_gap:
        raise InputError(
            f"{path}: the ends are {end_gap:.3g} m apart (limit {max_end_gap:.3g} m), so this is not a loop. "
            "Correct the track or, for `speed plan`, pass --open or --closed."
        )
    return True
