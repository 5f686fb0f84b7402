"""Publishes a drive's diagnostics, and its map, coverage, path and tags for RViz or Foxglove."""

import math
from array import array
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from geometry_msgs.msg import Pose, PoseStamped
from nav_msgs.msg import OccupancyGrid, Path
from sensor_msgs.msg import PointCloud2, PointField
from std_msgs.msg import Header

from roundsman.core.typing import FloatArray
from roundsman.inventory.adapters.drive_status import CHARGING_STATE, PAUSED_STATE, DriveStatus, MapView
from roundsman.inventory.adapters.ros.node import RosNode, create_latched_qos
from roundsman.inventory.adapters.ros.robot import RosRobot
from roundsman.inventory.adapters.ros.velocity_publisher import set_stamp
from roundsman.inventory.geometry.transforms import Pose2D, compose_poses, transform_points
from roundsman.inventory.mapping.map_io import RosMap

MAX_PATH_POSE_COUNT = 50
POINT_FIELDS = [
    PointField(name=name, offset=4 * index, datatype=PointField.FLOAT32, count=1)
    for index, name in enumerate("xyz")
]


class StatusPublisher:
    """A `StatusObserver`. It builds the coverage, the path and the tags only while they have a subscriber."""

    def __init__(self, node: RosNode, robot: RosRobot, map_topic: str) -> None:
        def create_latched_publisher(message_type: Any, topic: str) -> Any:
            return node.create_publisher(message_type, node.resolve_topic(topic), create_latched_qos(1))

        self._robot = robot
        self._node_name = node.handle.get_fully_qualified_name()
        self._map_publisher = node.create_publisher(OccupancyGrid, map_topic, create_latched_qos(1))
        self._coverage_publisher = create_latched_publisher(OccupancyGrid, "~/coverage")
        self._path_publisher = create_latched_publisher(Path, "~/path")
        self._tag_publisher = create_latched_publisher(PointCloud2, "~/tag_positions")
        self._diagnostics_publisher = node.create_publisher(
            DiagnosticArray, node.resolve_topic("/diagnostics"), 1
        )
        self._published_view: MapView | None = None

    def publish_status(self, status: DriveStatus) -> None:
        self._diagnostics_publisher.publish(self._create_diagnostics(status))
        view = status.map_view
        if view is None:
            return
        pose_source = self._robot.pose_source
        header = Header(frame_id=pose_source.reference_frame)
        set_stamp(header, status.stamp)
        frame_pose = pose_source.locate_map_frame(status.pose_correction)
        if self._path_publisher.get_subscription_count():
            self._path_publisher.publish(_create_path(header, transform_points(status.path, frame_pose)))
        if view is self._published_view:
            return
        self._published_view = view
        self._map_publisher.publish(_create_grid(header, view.occupancy, frame_pose))
        if self._coverage_publisher.get_subscription_count():
            self._coverage_publisher.publish(_create_grid(header, view.coverage, frame_pose))
        if self._tag_publisher.get_subscription_count():
            self._tag_publisher.publish(
                _create_cloud(header, transform_points(view.tag_positions, frame_pose))
            )

    def _create_diagnostics(self, status: DriveStatus) -> DiagnosticArray:
        def create_status(component: str, level: bytes, message: str, **values: object) -> DiagnosticStatus:
            return DiagnosticStatus(
                level=level,
                name=f"{self._node_name.lstrip('/')}: {component}",
                message=message,
                hardware_id=self._node_name,
                values=[
                    KeyValue(key=key, value=str(value)) for key, value in values.items() if value is not None
                ],
            )

        is_held = status.state in (PAUSED_STATE, CHARGING_STATE)
        level = DiagnosticStatus.WARN if is_held else DiagnosticStatus.OK
        count_status = create_status(
            "count",
            DiagnosticStatus.ERROR if status.fault else level,
            status.fault or status.stop_reason or status.state,
            state=status.state,
            tags=status.tag_count,
            seconds=round(status.run_time),
            seconds_left=None if status.time_left is None else round(status.time_left),
            battery=None if status.battery_charge is None else round(status.battery_charge, 2),
        )
        fault_level = DiagnosticStatus.WARN if is_held else DiagnosticStatus.ERROR
        component_statuses = [
            create_status(
                check.component, DiagnosticStatus.OK if check.is_ready else fault_level, check.message
            )
            for check in status.checks
        ]
        diagnostics = DiagnosticArray(status=[count_status, *component_statuses])
        set_stamp(diagnostics.header, self._robot.get_ros_time())
        return diagnostics


def _create_pose(pose: Pose2D) -> Pose:
    message = Pose()
    message.position.x, message.position.y, yaw = map(float, pose)
    message.orientation.z, message.orientation.w = math.sin(yaw / 2), math.cos(yaw / 2)
    return message


def _create_grid(header: Header, ros_map: RosMap, frame_pose: Pose2D) -> OccupancyGrid:
    grid = OccupancyGrid(header=header)
    grid.info.resolution = ros_map.resolution
    grid.info.height, grid.info.width = ros_map.cells.shape
    grid.info.origin = _create_pose(compose_poses(frame_pose, ros_map.origin))
    grid.data = array("b", ros_map.cells.tobytes())
    return grid


def _create_path(header: Header, points: FloatArray) -> Path:
    """Each pose faces the next."""
    indices = np.linspace(0, len(points) - 1, min(len(points), MAX_PATH_POSE_COUNT)).round().astype(int)
    x, y = points[indices].T
    yaws = np.arctan2(np.gradient(y), np.gradient(x)) if len(x) > 1 else np.zeros_like(x)
    poses = [PoseStamped(header=header, pose=_create_pose(pose)) for pose in zip(x, y, yaws, strict=True)]
    return Path(header=header, poses=poses)


def _create_cloud(header: Header, points: FloatArray) -> PointCloud2:
    rows = np.column_stack([points, np.zeros(len(points))]).astype("<f4")
    cloud = PointCloud2(header=header, height=1, width=len(rows), fields=POINT_FIELDS, is_dense=True)
    cloud.point_step = rows.itemsize * len(POINT_FIELDS)
    cloud.row_step = rows.nbytes
    cloud.data = array("B", rows.tobytes())
    return cloud
