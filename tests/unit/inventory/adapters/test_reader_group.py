import pytest

from roundsman.inventory.adapters.base import NullTagReader, ReaderUnavailableError
from roundsman.inventory.adapters.reader_config import ReaderConfig
from roundsman.inventory.adapters.reader_group import ReaderGroup, create_port_mappers
from roundsman.inventory.messages import Read

SETTINGS = ReaderConfig(
    source="/a", additional=[{"source": "/c", "port_offset": 8}, {"source": "/b", "port_offset": 4}]
)


class ScriptedReader(NullTagReader):
    def __init__(self, ports, deadline=100.0):
        self._ports = ports
        self._deadline = deadline

    def take_reads(self):
        return [Read("AB", -50.0, port) for port in self._ports]

    def check_liveness(self):
        if self._deadline is None:
            raise ReaderUnavailableError("it is lost")
        return self._deadline


def create_group(*readers):
    return ReaderGroup(readers, create_port_mappers(SETTINGS.assignments, robot_ports=[1, 2, 5, 6, 9]))


def test_ports_stay_distinct_and_a_reader_with_one_antenna_need_not_name_it():
    group = create_group(ScriptedReader([1, 2]), ScriptedReader([1, 2, 0], deadline=7.0), ScriptedReader([0]))
    assert [read.antenna for read in group.take_reads()] == [1, 2, 5, 6, 0, 9]
    assert group.check_liveness() == 7.0


def test_one_lost_reader_or_an_overlapping_port_is_a_fault():
    with pytest.raises(ReaderUnavailableError, match="it is lost"):
        create_group(
            ScriptedReader([]), ScriptedReader([]), ScriptedReader([], deadline=None)
        ).check_liveness()
    group = create_group(ScriptedReader([5]), ScriptedReader([]), ScriptedReader([]))
    assert group.take_reads()[0].antenna == 0
    with pytest.raises(ReaderUnavailableError, match=r"/a reports its port 5.*port_offset = 4"):
        group.check_liveness()
