"""An independent simulator in plain NumPy. It shares no code with the product's and has another RFID model.

Lengths are in meters. `walls` are rows of x1, y1, x2, y2.
"""

import math

import numpy as np

from roundsman.inventory import Read, Scan

POSITION_NOISE_STD = 0.005
RANGE_NOISE_STD = 0.01
LOG_READ_RANGE_STD = 0.3
READ_RATE_EXPONENT = 8
RSSI = -60.0  # dBm, of every read


def create_box_walls(min_x, min_y, max_x, max_y):
    corners = [(min_x, min_y), (max_x, min_y), (max_x, max_y), (min_x, max_y)]
    return [(*corners[index], *corners[(index + 1) % 4]) for index in range(4)]


def create_two_rooms(gap):
    """Return the walls, the first room's tags and the second room's tags. The doorway is `gap` wide.

    The first room has a shelf and a table with thin legs; the second has tags on two of its walls.
    """
    walls = create_box_walls(0, 0, 12, 6)
    walls += create_box_walls(7, 0, 7.1, 4)
    walls += create_box_walls(7, 4 + gap, 7.1, 6)
    walls += create_box_walls(2, 2.5, 5, 3.3)
    for x, y in ((2, 4.4), (3, 4.4), (2, 5), (3, 5)):
        walls += create_box_walls(x, y, x + 0.03, y + 0.03)
    first_room_tags = [(x, y) for x in np.linspace(2, 5, 25) for y in (2.49, 3.31)]
    first_room_tags.append((2.5, 4.7))
    second_room_tags = [(11.99, y) for y in np.linspace(0.1, 5.9, 25)]
    second_room_tags += [(7.11, y) for y in np.linspace(0.1, 3.5, 25)]
    return walls, first_room_tags, second_room_tags


def cast_rays(walls, origin, angles):
    """Return the distance from `origin` to the first wall along each of `angles`, or inf."""
    starts, edges = _split_walls(walls, origin)
    directions = np.column_stack([np.cos(angles), np.sin(angles)])[:, None]
    determinants = _compute_cross_product(directions, edges)
    with np.errstate(all="ignore"):
        distances = _compute_cross_product(starts, edges) / determinants
        fractions = _compute_cross_product(starts, directions) / determinants
    is_hit = (distances > 0) & (fractions >= 0) & (fractions <= 1)
    return np.where(is_hit, distances, np.inf).min(axis=1)


def compute_wall_distance(walls, point):
    """Return the distance from `point` to the nearest wall."""
    starts, edges = _split_walls(walls, point)
    fractions = np.clip(-(starts * edges).sum(axis=1) / (edges**2).sum(axis=1), 0, 1)
    return np.hypot(*(starts + fractions[:, None] * edges).T).min()


def _split_walls(walls, origin):
    """Return each wall's start relative to `origin`, and the vector from its start to its end."""
    walls = np.asarray(walls, float)
    return walls[:, :2] - origin, walls[:, 2:4] - walls[:, :2]


def _compute_cross_product(first, second):
    return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]


class ReferenceSimulator:
    """A robot among `walls` and `tags` (x, y). Tests may change `walls`, `position` and `frame` during a run.

    `start` is the initial pose in the store. `frame` is the store's origin in the reported poses' frame.
    The keyword-only parameters describe the lidar; `mount` is its position in the robot frame.
    """

    def __init__(
        self,
        robot,
        walls,
        tags=(),
        start=(1.0, 1.0, 0.0),
        frame=(0.0, 0.0, 0.0),
        seed=0,
        *,
        beams=180,
        field_of_view=math.tau,
        is_clockwise=False,
        range_min=0.1,
        range_max=8.0,
        mount=(0.0, 0.0),
    ):
        self.robot = robot
        self.walls = np.array(walls, float)
        self.frame = frame
        self.tags = np.array(tags, float).reshape(-1, 2)
        self.rng = np.random.default_rng(seed)
        log_range_factors = LOG_READ_RANGE_STD * self.rng.standard_normal(len(self.tags)).clip(-2.5, 2.5)
        self.tag_ranges = robot.read_range * np.exp(log_range_factors)
        angle_increment = field_of_view / beams * (-1 if is_clockwise else 1)
        angle_min = -angle_increment * (beams // 2)
        self._empty_scan = Scan(np.zeros(beams), angle_min, angle_increment, range_min, range_max, *mount)

        self.t = 0.0
        self.position = np.array(start[:2], float)
        self.yaw = start[2]
        self.linear = 0.0
        self.angular = 0.0
        self.read_tag_indices = set()
        self.trajectory = []
        self.min_clearance = math.inf

    def get_pose(self):
        """Return a noisy pose in the reported frame."""
        frame_x, frame_y, frame_yaw = self.frame
        noisy_position = complex(*self.position + self.rng.normal(0, POSITION_NOISE_STD, 2))
        position = noisy_position * np.exp(1j * frame_yaw) + complex(frame_x, frame_y)
        return position.real, position.imag, self.yaw + frame_yaw

    def get_scan(self):
        """Return a noisy scan, with inf beyond `range_max` and 0 within `range_min`."""
        scan = self._empty_scan
        mount_offset = complex(scan.x, scan.y) * np.exp(1j * self.yaw)
        origin = self.position + np.array([mount_offset.real, mount_offset.imag])
        angles = self.yaw + scan.angle_min + scan.angle_increment * np.arange(len(scan.ranges))
        ranges = cast_rays(self.walls, origin, angles) + self.rng.normal(0, RANGE_NOISE_STD, len(angles))
        ranges[ranges > scan.range_max] = np.inf
        ranges[ranges < scan.range_min] = 0.0
        return scan._replace(ranges=ranges.astype(np.float32))

    def read_tags(self, dt):
        """Return the reads of `dt` seconds. Each tag in line of sight responds as a Poisson process."""
        offsets = self.tags - self.position
        distances = np.hypot(*offsets.T)
        read_rates = math.log(2) * (self.tag_ranges / distances) ** READ_RATE_EXPONENT
        energized = np.flatnonzero(self.rng.random(len(read_rates)) < -np.expm1(-read_rates * dt))
        bearings = np.arctan2(offsets[energized, 1], offsets[energized, 0])
        tag_indices = energized[
            cast_rays(self.walls, self.position, bearings) > distances[energized]
        ].tolist()
        self.read_tag_indices.update(tag_indices)
        return [Read(f"{tag_index:024X}", RSSI) for tag_index in tag_indices]

    def move(self, command, dt):
        """Apply `command` for `dt` seconds. Walls do not stop the robot; `min_clearance` becomes negative."""
        robot = self.robot
        assert abs(command.linear) <= robot.max_speed and abs(command.angular) <= robot.max_turn
        max_linear_change = robot.max_accel * dt
        max_angular_change = robot.max_turn_accel * dt
        self.linear += np.clip(command.linear - self.linear, -max_linear_change, max_linear_change)
        self.angular += np.clip(command.angular - self.angular, -max_angular_change, max_angular_change)
        self.yaw += self.angular * dt
        self.position += self.linear * dt * np.array([math.cos(self.yaw), math.sin(self.yaw)])
        self.t += dt
        self.trajectory.append(self.position.copy())
        clearance = compute_wall_distance(self.walls, self.position) - robot.radius
        self.min_clearance = min(self.min_clearance, clearance)

    def run(
        self,
        pilot,
        rate=10,
        time_limit=600,
        clock_offset=0.0,
        delay_commands=False,
        scan_filter=lambda scan: scan,
    ):
        """Step `pilot` at `rate` Hz until it is done or `t` reaches `time_limit`; return the last command.

        `clock_offset` is added to the pilot's timestamps.
        With `delay_commands`, each command takes effect one step late.
        """
        previous_command = None
        while True:
            pose = self.get_pose()
            scan = scan_filter(self.get_scan())
            command = pilot.step(clock_offset + self.t, pose, scan, self.read_tags(1 / rate))
            if command.done or self.t >= time_limit:
                return command
            self.move((previous_command or command) if delay_commands else command, 1 / rate)
            previous_command = command
