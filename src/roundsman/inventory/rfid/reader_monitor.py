"""Detection of reader outages: silences of a port that an aisle without tags does not explain."""

import math
import statistics
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from roundsman.inventory.geometry.transforms import Pose2D, wrap_angle
from roundsman.inventory.messages import Read
from roundsman.inventory.robot import Robot

type Position = tuple[float, float]
type PoseBinKey = tuple[int, int, int]


class ReaderMonitorConfig(NamedTuple):
    """Times are in seconds and distances in meters. An edge is the start or the end of a silence."""

    min_silence: float = 1.5  # some readers report in batches
    check_delay: float = 4.0  # how long a suspicious silence lasts before the port is checked
    path_spacing: float = 0.25  # between recorded positions
    bin_size: float = 0.5  # side of a pose bin
    heading_bin_count: int = 8
    edge_window: float = 0.25  # the reads within this time of an edge are counted
    edge_tag_count: int = 8  # tags fade in and out one by one, so this many at once mark an outage
    edge_turn_rate: float = 0.4  # radians per second; a rotating directional antenna also causes edges
    edge_radius: float = 0.75  # an abrupt edge that recurs within this radius is caused by the store
    responsive_read_count: int = 20  # a pose bin with this many reads is known to have tags in range
    conflict_bin_count: int = 4  # a silence that crosses this many such bins is suspicious
    max_solo_distance: float = 20.0  # driven with one port silent while another reads
    min_unverified_distance: float = 1.0  # of a silence at the end of a run
    min_unresolved_distance: float = 10.0  # of a suspicious silence at the end of a recording
    reference_spacing: float = 2.0  # between the poses at which a port is checked
    min_dwell_time: float = 1.0  # lower bound of the denominator in a pose bin's read rate
    # For readers that report each tag once. Gaps are in square meters newly visited without a read.
    min_gap_area: int = 30
    gap_ratio: float = 3.0
    min_gap_tag_count: int = 100


@dataclass(eq=False, slots=True)
class Silence:
    """An interval without reads on one port. The indices refer to `ReaderMonitor`'s path."""

    port: int
    start_time: float
    start_index: int
    end_index: int = 0
    duration: float = 0.0
    solo_distance: float = 0.0  # meters driven while another port read tags
    new_area: int = 0  # square meters visited for the first time
    abrupt_edge_count: int = 0
    conflict_count: int = 0  # pose bins that it crossed although the port reads tags there
    is_confirmed: bool = False  # the port stayed silent at poses where tags had been read
    is_withdrawn: bool = False  # its path has been returned by `pop_uncovered_path`


@dataclass(slots=True)
class _PoseBin:
    pose: Pose2D
    read_count: int = 0
    dwell_time: float = 0.0
    silence: Silence | None = None  # the latest to cross this bin
    has_conflict: bool = False


class _Step(NamedTuple):
    t: float
    dt: float
    pose: Pose2D
    bin_key: PoseBinKey
    path_index: int
    is_turning: bool  # fast enough to explain an edge


class _PortMonitor:
    """The reads and silences of one port."""

    def __init__(self, silence: Silence, config: ReaderMonitorConfig) -> None:
        self._config = config
        self._recent_reads: deque[tuple[float, list[str]]] = deque()
        self._last_read_position: Position = (math.inf, math.inf)
        self._was_turning = False  # at the latest read
        self._edge_positions: list[Position] = []
        self._previous_silence: Silence | None = None
        self.bins: dict[PoseBinKey, _PoseBin] = {}
        self.silence = silence
        self.max_gap_area = 0
        self.suspicious_silences: list[Silence] = []

    @property
    def is_silent(self) -> bool:
        return self.silence.duration >= self._config.min_silence

    def update(self, step: _Step, epcs: list[str]) -> None:
        if step.bin_key not in self.bins:
            self.bins[step.bin_key] = _PoseBin(step.pose)
        pose_bin = self.bins[step.bin_key]
        pose_bin.read_count += len(epcs)
        pose_bin.dwell_time += step.dt
        self.silence.end_index = step.path_index
        if epcs:
            self._record_reads(step, epcs)
        else:
            self._extend_silence(step.dt, pose_bin)
        self._check_conflict(pose_bin)

    def get_bins_with_reads(self) -> list[_PoseBin]:
        return [pose_bin for pose_bin in self.bins.values() if pose_bin.read_count]

    def mark_suspicious(self, silence: Silence) -> None:
        if silence not in self.suspicious_silences:
            self.suspicious_silences.append(silence)

    def _extend_silence(self, dt: float, pose_bin: _PoseBin) -> None:
        was_silent = self.is_silent
        self.silence.duration += dt
        if self.is_silent:
            pose_bin.silence = self.silence
            if not was_silent:
                self._detect_abrupt_edge(self.silence)

    def _record_reads(self, step: _Step, epcs: list[str]) -> None:
        if self.is_silent:
            self._previous_silence = self.silence
            self.max_gap_area = max(self.max_gap_area, self.silence.new_area)
        self.silence = Silence(self.silence.port, step.t, step.path_index, step.path_index)
        self._last_read_position = step.pose[:2]
        self._was_turning = step.is_turning
        self._recent_reads.append((step.t, epcs))
        while step.t - self._recent_reads[0][0] > self._config.edge_window:
            read_time, _ = self._recent_reads.popleft()
            if self._previous_silence and read_time > self._previous_silence.start_time:
                self._previous_silence = None  # the window has moved past its closing edge
        if self._previous_silence and self._detect_abrupt_edge(self._previous_silence):
            self._previous_silence = None

    def _check_conflict(self, pose_bin: _PoseBin) -> None:
        """Count `pose_bin` against the silence that crossed it, once the port has read many tags there."""
        is_responsive = pose_bin.read_count >= self._config.responsive_read_count
        if pose_bin.silence and is_responsive and not pose_bin.has_conflict:
            pose_bin.has_conflict = True
            pose_bin.silence.conflict_count += 1
            if pose_bin.silence.conflict_count >= self._config.conflict_bin_count:
                self.mark_suspicious(pose_bin.silence)

    def _detect_abrupt_edge(self, silence: Silence) -> bool:
        """Return whether the recent reads come from many tags, and so form an abrupt edge of `silence`.

        The edge makes `silence` suspicious, unless an earlier silence had one at the same position.
        """
        position = self._last_read_position
        tag_count = len({epc for _, epcs in self._recent_reads for epc in epcs})
        if tag_count < self._config.edge_tag_count or self._was_turning:
            return False
        is_new = all(math.dist(position, edge) > self._config.edge_radius for edge in self._edge_positions)
        if is_new or silence.abrupt_edge_count:
            self._edge_positions.append(position)
            silence.abrupt_edge_count += 1
            self.mark_suspicious(silence)
        return True


class ReaderMonitor:
    """Tracks the silences of each port.

    A silence is suspicious if many tags vanish or reappear at once at its edge, or if it crosses poses at
    which the port reads tags at other times. Both tests need a reader that reports tags repeatedly.
    """

    def __init__(self, robot: Robot, config: ReaderMonitorConfig = ReaderMonitorConfig()) -> None:
        self._config = config
        self._configured_ports = robot.ports if len(robot.antennas) > 1 else []
        self._is_directional = any(antenna.beamwidth for antenna in robot.antennas)
        self._ports: dict[int, _PortMonitor] = {}
        self._path: list[Position] = []
        self._visited_cells: set[tuple[int, int]] = set()
        self._elapsed_time = 0.0
        self._previous_yaw = 0.0
        self._is_repeating = False

    @property
    def ports(self) -> list[int]:
        """The ports that have reported reads, and the configured ports that are expected to."""
        return list(self._ports)

    @property
    def failed_ports(self) -> list[int]:
        """The ports that failed a check and have been silent since."""
        return [number for number, port in self._ports.items() if port.silence.is_confirmed]

    def update(self, t: float, pose: Pose2D, reads: Sequence[Read], dt: float, is_repeating: bool) -> None:
        """Record the `reads` of the last `dt` seconds. `is_repeating` is `ReadStatistics.is_repeating`."""
        self._is_repeating = is_repeating
        epcs_by_port: dict[int, list[str]] = {}
        for read in reads:
            epcs_by_port.setdefault(read.antenna, []).append(read.epc)
        for number in epcs_by_port.keys() - self._ports.keys():
            self._add_port(number)
        self._elapsed_time += dt
        distance = self._extend_path(pose)
        new_area = self._mark_visited(pose)
        step = self._create_step(t, dt, pose)
        self._previous_yaw = pose[2]
        for number, port in self._ports.items():
            if epcs_by_port:
                port.silence.solo_distance += distance
            port.silence.new_area += new_area
            port.update(step, epcs_by_port.get(number, []))

    def get_silence(self, port: int) -> Silence:
        """Return the current silence of `port`. Each read replaces it with a new object."""
        return self._ports[port].silence

    def confirm_outage(self, port: int) -> None:
        """Record that `port` stayed silent at poses where tags had been read."""
        silence = self.get_silence(port)
        silence.is_confirmed = True
        self._ports[port].mark_suspicious(silence)

    def find_suspect_port(self) -> int | None:
        """Return a port whose current silence should be checked now, or None."""
        config = self._config
        for number, port in self._get_checkable_ports():
            is_suspicious = (
                port.silence.duration >= config.check_delay and port.silence in port.suspicious_silences
            )
            if is_suspicious or port.silence.solo_distance > config.max_solo_distance:
                return number
        return None

    def has_unresolved_outage(self) -> bool:
        """Return whether a port is in a long, suspicious silence. For recordings, which allow no check."""
        return any(
            port.silence in port.suspicious_silences
            and self._get_path_length(port.silence) >= self._config.min_unresolved_distance
            for _, port in self._get_checkable_ports()
        )

    def find_unverified_port(self) -> int | None:
        """Return a port that has been silent for the last `min_unverified_distance` of the path, or None."""
        for number, port in self._get_checkable_ports():
            if self._get_path_length(port.silence) >= self._config.min_unverified_distance:
                return number
        return None

    def find_port_with_outlying_gap(self, tag_count: int) -> int | None:
        """For a reader that reports each tag once, return a port whose current gap is an outlier, or None."""
        config = self._config
        if self._is_repeating or tag_count < config.min_gap_tag_count:
            return None
        for number, port in self._ports.items():
            if port.silence.new_area > max(config.min_gap_area, config.gap_ratio * port.max_gap_area):
                return number
        return None

    def find_reference_poses(self, port: int, pose: Pose2D) -> list[Pose2D]:
        """Return one or two separate poses, nearest to `pose` first, at which `port` had a high read rate.

        If `port` has no reads, those of all ports are used.
        """
        config = self._config
        bins = self._ports[port].get_bins_with_reads()
        if not bins:
            bins = [pose_bin for other in self._ports.values() for pose_bin in other.get_bins_with_reads()]
        rates = [pose_bin.read_count / max(pose_bin.dwell_time, config.min_dwell_time) for pose_bin in bins]
        min_rate = statistics.median_high(rates)
        candidates = [pose_bin.pose for pose_bin, rate in zip(bins, rates, strict=True) if rate >= min_rate]
        candidates.sort(key=lambda candidate: math.dist(candidate[:2], pose[:2]))
        nearest = candidates[0]
        for candidate in candidates[1:]:
            if math.dist(candidate[:2], nearest[:2]) >= config.reference_spacing:
                return [nearest, candidate]
        return [nearest]

    def pop_uncovered_path(self) -> list[Position]:
        """Return, once, the positions passed in suspicious silences that have ended or been confirmed."""
        path: list[Position] = []
        for port in self._ports.values():
            for silence in port.suspicious_silences:
                has_ended = silence is not port.silence
                # A reader that reports each tag once is rightly silent where it has read before.
                is_evidence = self._is_repeating or silence.abrupt_edge_count > 0
                if is_evidence and not silence.is_withdrawn and (has_ended or silence.is_confirmed):
                    path += self._path[silence.start_index : silence.end_index + 1]
                    silence.is_withdrawn = True
        return path

    def get_outages(self) -> list[Silence]:
        """Return the ended silences that were confirmed by a check, or had abrupt edges at both ends."""
        return [
            silence
            for port in self._ports.values()
            for silence in port.suspicious_silences
            if silence is not port.silence and (silence.is_confirmed or silence.abrupt_edge_count > 1)
        ]

    def _add_port(self, number: int) -> None:
        """Monitor port `number`. A read from one configured port shows that all of them should report."""
        new_numbers = {number}
        if number in self._configured_ports:
            new_numbers.update(self._configured_ports)
        for new_number in new_numbers:
            silence = Silence(new_number, start_time=-math.inf, start_index=0, duration=self._elapsed_time)
            self._ports.setdefault(new_number, _PortMonitor(silence, self._config))

    def _extend_path(self, pose: Pose2D) -> float:
        """Append the position if it is `path_spacing` from the last one. Return the length added."""
        if not self._path or math.dist(pose[:2], self._path[-1]) >= self._config.path_spacing:
            self._path.append(pose[:2])
            return self._config.path_spacing
        return 0.0

    def _get_path_length(self, silence: Silence) -> float:
        return (silence.end_index - silence.start_index) * self._config.path_spacing

    def _mark_visited(self, pose: Pose2D) -> int:
        """Mark the 1 m cell of `pose` as visited. Return the newly visited area in square meters."""
        cell = (math.floor(pose[0]), math.floor(pose[1]))
        new_area = int(cell not in self._visited_cells)
        self._visited_cells.add(cell)
        return new_area

    def _create_step(self, t: float, dt: float, pose: Pose2D) -> _Step:
        config = self._config
        x, y, yaw = pose
        heading_bin = 0
        is_turning = False
        if self._is_directional or len(self._ports) > 1:
            heading_bin = math.floor(yaw / math.tau * config.heading_bin_count) % config.heading_bin_count
            is_turning = abs(wrap_angle(yaw - self._previous_yaw)) > config.edge_turn_rate * dt
        bin_key = (math.floor(x / config.bin_size), math.floor(y / config.bin_size), heading_bin)
        return _Step(t, dt, pose, bin_key, len(self._path) - 1, is_turning)

    def _get_checkable_ports(self) -> list[tuple[int, _PortMonitor]]:
        return [
            (number, port)
            for number, port in self._ports.items()
            if self._is_repeating and port.is_silent and not port.silence.is_confirmed
        ]
