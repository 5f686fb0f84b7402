"""Segments and laps for a vehicle without markers, from the yaw rate."""

from typing import NamedTuple

import numpy as np

from roundsman.core.typing import FloatArray
from roundsman.speed.estimation.loop_closure import LoopClosureConfig, find_loop_closure
from roundsman.speed.estimation.track_localizer import TrackLocalizer, TrackLocalizerConfig, wrap_position
from roundsman.speed.estimation.track_map import TrackMap, compute_curvature, integrate_yaw_rate
from roundsman.speed.estimation.yaw_bias import YawBiasEstimator
from roundsman.speed.lap import VIRTUAL_SEGMENT_COUNT, Lap
from roundsman.speed.protocol import Reading


class VirtualMarkerConfig(NamedTuple):
    search_interval: float = 0.3  # s between two searches for the first lap
    search_interval_growth: float = 0.005  # of the time driven, added
    skipped_turning: float = 500.0  # degrees, after which a second search begins
    max_heading_error: float = 270.0  # degrees in a lap; a symmetric track's other half gives 180
    min_heading_range: float = 0.5  # of the map's; a lap with less was dead-reckoned during a stall
    retry_min_overlap: float = 0.6  # replaces `min_overlap` after a false map
    loop_closure: LoopClosureConfig = LoopClosureConfig()
    localizer: TrackLocalizerConfig = TrackLocalizerConfig()


class VirtualMarkers:
    """Finds the first lap, and then divides the map into `VIRTUAL_SEGMENT_COUNT` equal segments.

    The segment is 0 until the first lap is found, which is after its first turn has been driven again.
    `pop_first_segments` then has the segments of the readings so far.
    """

    def __init__(self, config: VirtualMarkerConfig = VirtualMarkerConfig()) -> None:
        self._config = config
        self.track_map: TrackMap | None = None
        self.localizer: TrackLocalizer | None = None
        self.restart(is_at_start=True)

    @property
    def is_localized(self) -> bool:
        """Whether `position` is known. Before the first lap, the start is where the vehicle is."""
        return self.localizer is None or self.localizer.is_localized

    def set_track_map(self, track_map: TrackMap, position: float | None = None) -> None:
        """Localize on `track_map` from `position`, or globally if that is None."""
        self.track_map = track_map
        self.localizer = TrackLocalizer(track_map, self._config.localizer)
        self.localizer.reset_position(position)

    def contradicts_track_map(self, lap: Lap) -> bool:
        """Whether a finished `lap` without markers turned a whole turn more or less, or too little."""
        if self.track_map is None or lap.vehicle.has_markers or lap.flipped or lap.gyro_fault:
            return False
        heading = integrate_yaw_rate(np.array(lap.t), np.array(lap.yaw_rate))
        map_heading = self.track_map.compute_headings()
        is_offset = abs(heading[-1] - map_heading[-1]) > self._config.max_heading_error
        is_incomplete = np.ptp(heading) < self._config.min_heading_range * np.ptp(map_heading)
        return lap.has_valid_markers and bool(is_offset or is_incomplete)

    def discard_track_map(self) -> None:
        """Search for the first lap again, from the next reading, and require more of it to repeat."""
        config = self._config
        loop_closure = config.loop_closure._replace(min_overlap=config.retry_min_overlap)
        self._config = config._replace(loop_closure=loop_closure)
        self.track_map = None
        self.localizer = None
        self.restart(is_at_start=True)

    def restart(self, is_at_start: bool) -> None:
        """Begin a session, or continue after a flip."""
        self.position = 0.0  # laps, from 0 to 1
        self.first_positions: FloatArray | None = None  # of the readings in which the first lap was found
        self._segment = 0
        self._first_segments: list[int] | None = None
        self._history: list[tuple[float, float, int]] = []  # time, yaw rate and the throttle before it
        self._last_time: float | None = None
        self._next_search_time = 0.0
        if self.localizer:
            self.localizer.reset_position(0.0 if is_at_start else None)

    def update(self, reading: Reading, throttle: int, position: float | None = None) -> int:
        """Return the segment of `reading`, which follows `throttle` and has no bias in its yaw rate.

        A controller with its own estimate of the `position` passes it, and the localizer is not run.
        """
        assert reading.yaw_rate is not None
        dt = reading.t - (reading.t if self._last_time is None else self._last_time)
        self._last_time = reading.t
        localizer = self.localizer
        if localizer is None:
            self._history.append((reading.t, reading.yaw_rate, throttle))
            if reading.t >= self._next_search_time:
                self._search_first_lap()
            return self._segment
        if position is None:
            was_localized = localizer.is_localized
            localizer.update(dt, reading.yaw_rate, throttle)
            if not localizer.is_localized:
                return self._segment
            position = localizer.position
            if not was_localized:  # never to 0, which would end a lap
                self._segment = max(int(position * VIRTUAL_SEGMENT_COUNT), 1)
        self.position = position % 1.0
        if wrap_position(self.position - (self._segment + 1) / VIRTUAL_SEGMENT_COUNT) >= 0:
            self._segment = (self._segment + 1) % VIRTUAL_SEGMENT_COUNT
        return self._segment

    def pop_first_segments(self) -> list[int] | None:
        """Return the segment of each reading since `restart`, once, when the first lap has been found."""
        segments, self._first_segments = self._first_segments, None
        return segments

    def _search_first_lap(self) -> None:
        config = self._config
        t, yaw_rate, throttle = np.array(self._history).T
        self._next_search_time = (
            t[-1] + config.search_interval + config.search_interval_growth * (t[-1] - t[0])
        )
        closure = find_loop_closure(t, yaw_rate, throttle, config.loop_closure)
        skipped_count = 0
        if closure is None:  # the speed may have varied too much at first
            turning = np.cumsum(np.abs(yaw_rate[1:]) * np.diff(t))
            skipped_count = int(np.searchsorted(turning, config.skipped_turning))
            if skipped_count < len(turning):
                later = slice(skipped_count, None)
                closure = find_loop_closure(t[later], yaw_rate[later], throttle[later], config.loop_closure)
        if closure is None:
            return
        self.first_positions = np.pad(closure.position, (skipped_count, 0))
        self.position = float(closure.position[-1]) % 1.0
        self.set_track_map(closure.track_map, self.position)
        segments = (closure.position * VIRTUAL_SEGMENT_COUNT).astype(int) % VIRTUAL_SEGMENT_COUNT
        if skipped_count:  # the readings up to the end of that lap form one lap, with an invalid sequence
            segments[closure.position < 1 - 1 / VIRTUAL_SEGMENT_COUNT] = 0
        self._first_segments = [0] * skipped_count + segments.tolist()
        self._segment = int(segments[-1])
        self._history.clear()


class LogLocalization(NamedTuple):
    track_map: TrackMap
    position: FloatArray  # (reading_count,), laps from the first reading
    lap_end_indices: list[int]  # of the readings that end a lap


def localize_log(
    t: FloatArray,
    yaw_rate: FloatArray,
    throttle: FloatArray | None = None,
    config: VirtualMarkerConfig = VirtualMarkerConfig(),
) -> LogLocalization | None:
    """Replay a log that starts at rest, as a session would. Return None if it contains no lap."""
    markers = VirtualMarkers(config)
    bias_estimator = YawBiasEstimator()
    throttles = np.ones(len(t)) if throttle is None else throttle
    position = np.zeros(len(t))
    segments = np.zeros(len(t), np.int64)
    for index, (time, rate) in enumerate(zip(t.tolist(), yaw_rate.tolist(), strict=True)):
        reading = bias_estimator.remove_bias(Reading(time, 0, 0.0, False, rate))
        segments[index] = markers.update(reading, int(throttles[index]))
        position[index] = markers.position
        if first_segments := markers.pop_first_segments():
            segments[: index + 1] = first_segments
            position[: index + 1] = markers.first_positions
    if markers.track_map is None:
        return None
    lap_end_indices = np.flatnonzero((segments[1:] == 0) & (segments[:-1] != 0)) + 1
    return LogLocalization(markers.track_map, np.unwrap(position, period=1.0), lap_end_indices.tolist())


def create_track_map(lap: Lap, config: LoopClosureConfig = LoopClosureConfig()) -> TrackMap:
    """Return the map of a valid lap with virtual segments, which are equally long."""
    t = np.array(lap.t)
    marker_times = t[lap.marker_indices]
    position = np.interp(t, marker_times, np.linspace(0, 1, len(marker_times)))
    heading = integrate_yaw_rate(t, np.array(lap.yaw_rate))
    return TrackMap(
        curvature=compute_curvature(position, heading, config.bin_count).round(2).tolist(),
        reference_speed=1 / (VIRTUAL_SEGMENT_COUNT * float(np.median(np.diff(marker_times)))),
    )
