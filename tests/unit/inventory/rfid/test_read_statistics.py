import pytest

from roundsman.inventory import Read
from roundsman.inventory.rfid.read_statistics import ReadStatistics


def test_reads_from_one_position_are_one_sighting():
    statistics = ReadStatistics()
    assert statistics.record_reads([Read("a"), Read("b")] * 10, 0.0, 0.0) == 2
    assert statistics.record_reads([Read("a"), Read("b")], 0.05, 0.0) == 0
    statistics.effort = 1.5
    assert statistics.record_reads([Read("a"), Read("c")], 2.0, 0.0) == 1
    counts, positions, spreads, efforts = statistics.get_sightings()
    assert counts.tolist() == [2, 1, 1]
    assert positions.tolist() == [[1, 0], [0, 0], [2, 0]]
    assert spreads == pytest.approx([1, 0, 0])
    assert efforts.tolist() == [1, 1, 1.5]
