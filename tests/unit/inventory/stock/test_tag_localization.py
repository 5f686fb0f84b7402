import numpy as np

from roundsman.inventory.mapping.map_io import FREE, OCCUPIED, RosMap
from roundsman.inventory.robot import Antenna, Robot
from roundsman.inventory.stock.read_table import ReadTable
from roundsman.inventory.stock.tag_localization import estimate_tag_positions
from roundsman.inventory.stock.trajectory import Trajectory


def test_tag_read_only_from_afar_in_a_beam_is_located():
    robot = Robot(antennas=[Antenna(yaw=np.pi / 2, beamwidth=1.2)])
    t = np.arange(0, 12, 0.1)
    occupancy_map = RosMap(np.full((80, 140), FREE, np.int8), 0.1, (-1.0, -1.0, 0.0))
    occupancy_map.cells[18:23] = occupancy_map.cells[48:53] = OCCUPIED  # shelves at y = 1 and 4
    occupancy_map.cells[18:23, 35:105] = FREE  # a gap in the near one
    trajectory = Trajectory(robot, np.column_stack([t, t, 0 * t, 0 * t]), t, occupancy_map, True)
    tag_xs, tag_ys = np.array([[1, 2, 10, 11, 6], [1, 1, 1, 1, 4]])[..., None]
    distances = np.hypot(tag_xs - t, tag_ys)
    rssi = -50 - 20 * np.log10(distances) - 3 * (1 - tag_ys / distances) / (1 - np.cos(0.6))
    tag_indices, rows = np.nonzero(rssi > -62.5)
    ones = np.ones(len(rows), np.int64)
    reads = ReadTable(list("ABCDE"), tag_indices, t[rows], rssi[tag_indices, rows], ones, ones)
    positions = estimate_tag_positions(reads, trajectory)
    assert np.hypot(*(positions[-1, :2] - (6, 4))) < 0.5
