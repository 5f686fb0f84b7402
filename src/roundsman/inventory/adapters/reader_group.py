"""Several readers as one `TagReader`, with distinct port numbers."""

from collections.abc import Sequence

from roundsman.inventory.adapters.base import ReaderUnavailableError, TagReader
from roundsman.inventory.adapters.reader_config import ReaderAssignment
from roundsman.inventory.messages import Read

UNKNOWN_PORT = 0


class PortMapper:
    """Converts one reader's port numbers to the robot's. `conflict` describes the first that overlapped."""

    def __init__(self, assignment: ReaderAssignment, robot_ports: list[int], is_only_reader: bool) -> None:
        self._assignment = assignment
        self._is_only_reader = is_only_reader
        reader_ports = assignment.get_reader_ports(robot_ports)
        has_one_antenna = len(reader_ports) == 1
        self._default_port = reader_ports[0] + assignment.port_offset if has_one_antenna else UNKNOWN_PORT
        self.conflict = ""

    def map_ports(self, reads: list[Read]) -> list[Read]:
        if self._is_only_reader:
            return reads
        return [Read(read.epc, read.rssi, self._map_port(read.antenna)) for read in reads]

    def _map_port(self, port: int) -> int:
        link, port_offset, max_port = self._assignment
        if port == UNKNOWN_PORT:
            return self._default_port
        if port_offset + port <= max_port:
            return port_offset + port
        self.conflict = self.conflict or (
            f"{link.source} reports its port {port}, which overlaps the ports of the reader with "
            f"port_offset = {max_port}; raise that offset"
        )
        return UNKNOWN_PORT


def create_port_mappers(assignments: Sequence[ReaderAssignment], robot_ports: list[int]) -> list[PortMapper]:
    return [PortMapper(assignment, robot_ports, len(assignments) == 1) for assignment in assignments]


class ReaderGroup:
    """A `TagReader` that is lost while any of `readers` is. Each reader has the mapper of the same index."""

    def __init__(self, readers: Sequence[TagReader], mappers: Sequence[PortMapper]) -> None:
        self._readers = readers
        self._taken_counts = [0] * len(readers)
        self._mappers = mappers

    @property
    def pending_read_count(self) -> int:
        return sum(reader.pending_read_count for reader in self._readers)

    @property
    def rejected_count(self) -> int:
        return sum(reader.rejected_count for reader in self._readers)

    def get_read_count(self, index: int) -> int:
        """Return the number of reads that one reader has reported."""
        return self._taken_counts[index] + self._readers[index].pending_read_count

    def check_reader(self, index: int) -> float:
        """`check_liveness` for one reader."""
        if conflict := self._mappers[index].conflict:
            raise ReaderUnavailableError(conflict)
        return self._readers[index].check_liveness()

    def check_liveness(self) -> float:
        return min(map(self.check_reader, range(len(self._readers))))

    def take_reads(self) -> list[Read]:
        all_reads = []
        for index, (reader, mapper) in enumerate(zip(self._readers, self._mappers, strict=True)):
            reads = reader.take_reads()
            self._taken_counts[index] += len(reads)
            all_reads += mapper.map_ports(reads)
        return all_reads

    def close(self) -> None:
        for reader in self._readers:
            reader.close()
