"""Runs `roundsman inventory drive`, and ends the launch with it. Activate Roundsman's environment first.

ros2 launch examples/drive.launch.py settings:=robot.toml namespace:=robot1 options:="--page 8000"
"""

import shlex

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch_ros.actions import Node

REPORT_TIMEOUT = "120"  # s after Ctrl-C in which the reports are written; launch's default is 5


def create_drive_node(context):
    values = context.launch_configurations
    node = Node(
        executable="roundsman",
        arguments=["inventory", "drive", values["settings"], *shlex.split(values["options"])],
        namespace=values["namespace"] or None,
        parameters=[{"use_sim_time": values["use_sim_time"].lower() == "true"}],
        remappings=[("/tf", "tf"), ("/tf_static", "tf_static")],  # as Nav2 does
        output="screen",
        sigterm_timeout=REPORT_TIMEOUT,
        on_exit=Shutdown(),
    )
    return [node]


def generate_launch_description():
    return LaunchDescription(
        [
            DeclareLaunchArgument("settings", description="The robot's settings file"),
            DeclareLaunchArgument("namespace", default_value="", description="The robot's namespace"),
            DeclareLaunchArgument("use_sim_time", default_value="false", description="Follow /clock"),
            DeclareLaunchArgument("options", default_value="", description="Further options of `drive`"),
            OpaqueFunction(function=create_drive_node),
        ]
    )
