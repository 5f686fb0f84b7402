"""Goals, and the interface of the components that select them."""

from enum import Enum, auto
from typing import NamedTuple, Protocol

from roundsman.core.typing import FloatArray
from roundsman.inventory.geometry.transforms import Pose2D
from roundsman.inventory.mapping.coverage_demand import CoverageDemand


class GoalKind(Enum):
    VIEWPOINT = auto()  # a position from which surfaces are read
    FRONTIER = auto()
    TOUR_SEGMENT = auto()  # the next few meters of a tour, which are replanned before they end
    NARROW_PASSAGE = auto()  # a passage that was too narrow, possibly because of a person
    POSITION = auto()


class Goal(NamedTuple):
    """`path` has shape (N, 2), with points one cell apart. The other fields describe a viewpoint."""

    kind: GoalKind
    path: FloatArray
    demand: CoverageDemand = CoverageDemand.NONE
    gain: float = 0.0  # meters of surface with that demand that the viewpoint covers


class GoalSelector(Protocol):
    """Chooses where the robot goes next. Each call does a bounded amount of work."""

    @property
    def is_finished(self) -> bool:
        """Whether the last search found nothing left to do."""

    @property
    def is_searching(self) -> bool:
        """Whether a grid search is in progress, during which the costmap must not be invalidated."""

    @property
    def speed_scale(self) -> float:
        """The fraction of the maximum speed at which goals should be approached."""

    @property
    def reachable_area(self) -> float:
        """Square meters that the last exhaustive search covered."""

    def update(self, pose: Pose2D, dt: float) -> None:
        """Called on every step, after the costmap has been updated."""

    def select_goal(self, pose: Pose2D, current_goal: Goal | None) -> Goal | None:
        """Continue planning. Return `current_goal` for as long as the result is pending."""

    def cancel(self) -> None:
        """Discard any planning in progress, because something else moves the robot."""

    def restart(self) -> None:
        """Clear `is_finished`, because the costmap's flags have been reset."""
