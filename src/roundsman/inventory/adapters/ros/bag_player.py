"""Turns a recorded bag into the sensor readings and tag reads that a live robot would have supplied."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from roundsman.errors import InputError
from roundsman.inventory.adapters.base import SensorReading, SensorUnavailableError
from roundsman.inventory.adapters.reader_group import create_port_mappers
from roundsman.inventory.adapters.ros.bag_reader import TF_ROLES, BagMessage, TopicRole, iter_bag_messages
from roundsman.inventory.adapters.ros.config import HardwareConfig
from roundsman.inventory.adapters.ros.obstacle_sources import create_extra_scan_sources
from roundsman.inventory.adapters.ros.pose_source import PoseSource
from roundsman.inventory.adapters.ros.scan_source import ScanSource
from roundsman.inventory.adapters.ros.scan_timing import ScanTiming
from roundsman.inventory.adapters.ros.tag_parser import TagParser
from roundsman.inventory.messages import Read, Scan

POSE_ROLES = (*TF_ROLES, TopicRole.ODOMETRY)


class RecordedRead(NamedTuple):
    read: Read
    received_at: float  # s, on the recorder's clock


class BagStep(NamedTuple):
    reading: SensorReading
    reads: list[RecordedRead]  # since the previous step
    progress: float  # fraction of the bag's duration


class BagPlayer:
    """`skipped_scans` counts the unusable scans by fault. `pending_reads` follow the latest step."""

    def __init__(self, path: Path, settings: HardwareConfig) -> None:
        self._path = path
        self._settings = settings
        self.pose_source = PoseSource(settings.ros)
        self._extra_scan_sources = create_extra_scan_sources(settings, self.pose_source)
        self._scan_source = ScanSource(settings.ros.scan, settings.lidar, settings.robot, self.pose_source)
        self.skipped_scans = Counter[str]()
        self.pending_reads: list[RecordedRead] = []
        self.tag_message_counts = [0] * len(settings.reader.assignments)
        # A localizer may start long after the odometry. Its first transform applies from the start.
        for message in self._find_initial_pose_messages():
            _dispatch_pose_message(self.pose_source, message)
        self.pose_source.fix_run_frame()

    def _find_initial_pose_messages(self) -> list[BagMessage]:
        """Return the first message for each set of frames, up to and including the localizer's first."""
        pose_source = PoseSource(self._settings.ros)
        first_messages: dict[tuple[str, ...], BagMessage] = {}
        for message in iter_bag_messages(self._path, self._settings, POSE_ROLES):
            _dispatch_pose_message(pose_source, message)
            transforms = message.content.transforms if message.role in TF_ROLES else [message.content]
            child_frames = [transform.child_frame_id for transform in transforms]
            first_messages.setdefault((message.role, *child_frames), message)
            if pose_source.has_localizer:
                break
        return list(first_messages.values())

    def iter_steps(self) -> Iterator[BagStep]:
        """Yield a step for each new scan that has a pose."""
        scan_source = self._scan_source
        assignments = self._settings.reader.assignments
        tag_parsers = [TagParser(assignment.link.source) for assignment in assignments]
        port_mappers = create_port_mappers(assignments, self._settings.configured_ports)
        for message in iter_bag_messages(self._path, self._settings):
            if message.role is TopicRole.TAGS:
                self.tag_message_counts[message.device_index] += 1
                port_mapper = port_mappers[message.device_index]
                reads = port_mapper.map_ports(
                    tag_parsers[message.device_index].parse_message(message.content)
                )
                if port_mapper.conflict:
                    raise InputError(f"{self._path}: {port_mapper.conflict}.")
                self.pending_reads += [RecordedRead(read, message.received_at) for read in reads]
            elif message.role in POSE_ROLES:
                _dispatch_pose_message(self.pose_source, message)
            elif message.role is TopicRole.EXTRA_SCAN:
                self._extra_scan_sources[message.device_index].on_message(
                    message.content, message.received_at
                )
            elif scan_source.on_scan(message.content, message.received_at):
                try:
                    reading = scan_source.get_reading()
                except SensorUnavailableError as fault:
                    self.skipped_scans[str(fault)] += 1
                    continue
                reading = reading._replace(extra_scans=self._get_extra_scans())
                step = BagStep(reading, self.pending_reads, message.progress)
                self.pending_reads = []
                yield step

    def estimate_scan_timings(self) -> list[ScanTiming]:
        """Play as much of the bag as that takes, and return the timing of each lidar, the main one first."""
        sources = [self._scan_source, *(lidar.scan_source for lidar in self._extra_scan_sources)]
        for _ in self.iter_steps():
            if all(source.is_timing_known(require_final=True) for source in sources):
                break
        return [source.timing for source in sources]

    def _get_extra_scans(self) -> list[Scan]:
        """Return the usable scans of the other lidars. A recorded robot need not stop for the rest."""
        stamp = self._scan_source.get_scan().stamp
        scans = []
        for source in self._extra_scan_sources:
            try:
                scans.append(source.get_scan(stamp))
            except SensorUnavailableError:
                self.skipped_scans[f"{source.topic} had no recent, usable scan"] += 1
        return scans


def resolve_scan_timings[Settings: HardwareConfig](path: Path, settings: Settings) -> Settings:
    """Return `settings` with each lidar's timing from a first pass, to apply from the first scan."""
    timings = BagPlayer(path, settings).estimate_scan_timings()
    lidar, *extra_lidars = (
        table.model_copy(update={"stamp_offset": timing.stamp_offset, "reversed": timing.is_reversed})
        for table, timing in zip([settings.lidar, *settings.sensors.lidars], timings, strict=True)
    )
    sensors = settings.sensors.model_copy(update={"lidars": tuple(extra_lidars)})
    return settings.model_copy(update={"lidar": lidar, "sensors": sensors})


def _dispatch_pose_message(pose_source: PoseSource, message: BagMessage) -> None:
    if message.role is TopicRole.ODOMETRY:
        pose_source.on_odometry(message.content, message.received_at)
    else:
        is_static = message.role is TopicRole.TF_STATIC
        pose_source.on_transforms(message.content, message.received_at, is_static)
