"""Keeps the coverage layer true to what a working reader has covered."""

from roundsman.inventory.mapping.mapper import Mapper
from roundsman.inventory.navigation.perception import SensorFrame
from roundsman.inventory.rfid.read_statistics import ReadStatistics
from roundsman.inventory.rfid.reader_monitor import ReaderMonitor


class ReaderSupervisor:
    """Withdraws the coverage of reader outages, and stops crediting antennas that have failed."""

    def __init__(self, monitor: ReaderMonitor, mapper: Mapper, statistics: ReadStatistics) -> None:
        self.monitor = monitor
        self._mapper = mapper
        self._statistics = statistics
        self._failed_ports: list[int] = []
        self.down_time = 0.0
        """Seconds for which every port has been failed."""

    @property
    def is_down(self) -> bool:
        return 0 < len(self._failed_ports) == len(self.monitor.ports)

    @property
    def has_fault(self) -> bool:
        """Whether a port has failed or, for a reader that cannot be checked, is implausibly silent."""
        tag_count = len(self._statistics.tag_indices)
        return bool(self._failed_ports) or self.monitor.find_port_with_outlying_gap(tag_count) is not None

    def update(self, frame: SensorFrame) -> bool:
        """Return whether the coverage of a path has been withdrawn."""
        self.monitor.update(frame.t, frame.pose, frame.reads, frame.dt, self._statistics.is_repeating)
        if self.monitor.failed_ports != self._failed_ports:
            self._failed_ports = self.monitor.failed_ports
            self._mapper.set_failed_ports(self._failed_ports)
        self.down_time = self.down_time + frame.dt if self.is_down else 0.0
        if self.is_down:
            self._mapper.withdraw_coverage(*frame.pose[:2])
        path = self.monitor.pop_uncovered_path()
        for x, y in path:
            self._mapper.withdraw_coverage(x, y)
        return bool(path)
