"""The keep-out mask that Nav2's map server publishes for a keep-out filter."""

from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from roundsman.inventory.adapters.base import SensorUnavailableError
from roundsman.inventory.mapping.map_io import RosMap


class KeepOutMaskSource:
    """Holds the latest `OccupancyGrid` on `topic`, which must be in `frame`."""

    def __init__(self, topic: str, frame: str) -> None:
        self.topic = topic
        self._frame = frame
        self._mask: RosMap | None = None
        self._fault = f"no keep-out mask has arrived on {topic}"
        self._is_fixed = False

    def on_message(self, grid: Any, _received_at: float) -> None:
        info = grid.info
        frame = grid.header.frame_id.lstrip("/")
        if frame != self._frame:
            self._fault = f"the keep-out mask on {self.topic} is in the frame {frame!r}, not {self._frame!r}"
            return
        position, orientation = info.origin.position, info.origin.orientation
        quaternion = (orientation.x, orientation.y, orientation.z, orientation.w)
        is_finite = np.isfinite([*quaternion, position.x, position.y, info.resolution]).all()
        if len(grid.data) != info.height * info.width or not (is_finite and info.resolution > 0):
            self._fault = f"the keep-out mask on {self.topic} has an invalid size, resolution or origin"
            return
        yaw = float(Rotation.from_quat(quaternion).as_euler("xyz")[2]) if any(quaternion) else 0.0
        cells = np.asarray(grid.data, np.int8).reshape(info.height, info.width)
        mask = RosMap(cells, info.resolution, (position.x, position.y, yaw))
        if not self._is_fixed:
            self._mask = mask
        assert self._mask
        is_unchanged = mask[1:] == self._mask[1:] and np.array_equal(cells, self._mask.cells)
        self._fault = (
            "" if is_unchanged else f"the keep-out mask on {self.topic} has changed; restart to resume"
        )

    def get_mask(self) -> RosMap:
        """Return the mask, or raise `SensorUnavailableError`."""
        if self._fault or self._mask is None:
            raise SensorUnavailableError(self._fault)
        return self._mask

    def fix_mask(self) -> RosMap:
        """Return the mask for a pilot. A different one is a fault from now on."""
        mask = self.get_mask()
        self._is_fixed = True
        return mask
