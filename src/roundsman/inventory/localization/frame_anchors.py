"""The offsets between a run's frame and the frames of the transform tree."""

from pydantic import BaseModel

from roundsman.inventory.geometry.transforms import Pose2D


class FrameAnchors(BaseModel):
    """Saved with a run, so that it can be resumed in the same frame. The field names are stored keys."""

    first_root: str  # the name of the run frame: the root of the tree when the run began
    anchors: dict[str, Pose2D]  # the pose of each frame in the run frame, from the root downwards
