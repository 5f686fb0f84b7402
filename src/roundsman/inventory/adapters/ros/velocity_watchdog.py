"""A separate process that publishes the velocity commands, and stops the robot when they expire.

Many bases execute their last command indefinitely. The watchdog process stops the robot if the control
process hangs, crashes or is killed; the control process stops it if the watchdog process hangs or exits.
"""

import fcntl
import json
import math
import os
import select
import signal
import struct
import subprocess
import sys
import termios
import time
from contextlib import suppress
from typing import NamedTuple

import rclpy
from rclpy.signals import SignalHandlerOptions

from roundsman.inventory.adapters.ros.velocity_publisher import CommandTopic, TwistType, VelocityPublisher

COMMAND_FORMAT = struct.Struct("4d??")
"""Linear and angular velocity, monotonic deadline, clock offset, `is_new` and `is_released`."""


class WatchdogConfig(NamedTuple):
    stop_repeat_period: float = 0.05  # s between zero commands
    shutdown_stop_duration: float = 0.5  # s for which zero commands are repeated at shutdown or a release
    stall_timeout: float = 0.2  # s for which commands may stay unread
    exit_timeout: float = 30.0  # s to wait for the process, which may still be starting


class VelocityWatchdog:
    """The control process's handle on the watchdog process.

    It uses `fallback_publisher` only for zero commands, and only while that process is stalled or has exited.
    The process's node is named after `node_name`, which is fully qualified.
    """

    def __init__(
        self,
        fallback_publisher: VelocityPublisher,
        topic: CommandTopic,
        node_name: str,
        config: WatchdogConfig = WatchdogConfig(),
    ) -> None:
        self._config = config
        self._fallback_publisher = fallback_publisher
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__, node_name, *topic, json.dumps(config)],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # so that it survives a signal to the control process's group
        )
        assert self._process.stdin and self._process.stdout
        self._command_pipe = self._process.stdin
        self._ready_pipe = self._process.stdout
        self._velocity = (0.0, 0.0)
        self._backlog_start_time: float | None = None

    @property
    def exit_status(self) -> int | None:
        """None while the process runs."""
        return self._process.poll()

    @property
    def is_ready(self) -> bool:
        """Whether the base has subscribed to the process's publisher."""
        return _wait_for_input(self._ready_pipe.fileno(), 0.0)

    def is_stalled(self) -> bool:
        """Whether every call in the last `stall_timeout` seconds has found unread commands in the pipe."""
        has_backlog = any(fcntl.ioctl(self._command_pipe, termios.FIONREAD, bytes(4)))
        if not has_backlog:
            self._backlog_start_time = None
            return False
        if self._backlog_start_time is None:
            self._backlog_start_time = time.monotonic()
        return time.monotonic() - self._backlog_start_time > self._config.stall_timeout

    def send_command(
        self,
        velocity: tuple[float, float] | None,
        deadline: float,
        clock_offset: float,
        is_released: bool = False,
    ) -> None:
        """Drive at `velocity` until the monotonic time `deadline`. None keeps the previous velocity.

        While commands are `is_released`, the zero commands end after `shutdown_stop_duration`.
        """
        if velocity is not None:
            self._velocity = velocity
        self._fallback_publisher.clock_offset = clock_offset
        if self.exit_status is not None or self.is_stalled():
            self._fallback_publisher.publish_stop()
            return
        command = COMMAND_FORMAT.pack(
            *self._velocity, deadline, clock_offset, velocity is not None, is_released
        )
        with suppress(BrokenPipeError):  # `exit_status` reports it
            self._command_pipe.write(command)

    def close(self) -> None:
        """Stop the robot, and end the process."""
        timeout = 0.0 if self.is_stalled() else self._config.exit_timeout
        self._command_pipe.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout)
        if self.exit_status != 0:
            self._process.kill()
            _publish_shutdown_stop(self._fallback_publisher, self._config)
            self._process.wait()
        self._ready_pipe.close()


def _wait_for_input(descriptor: int, timeout: float) -> bool:
    """Return whether `descriptor` became readable within `timeout` seconds."""
    readable, _, _ = select.select([descriptor], [], [], timeout)
    return bool(readable)


def _publish_shutdown_stop(publisher: VelocityPublisher, config: WatchdogConfig) -> None:
    """Repeat the zero command, in case a message is dropped."""
    for _ in range(round(config.shutdown_stop_duration / config.stop_repeat_period)):
        publisher.publish_stop()
        time.sleep(config.stop_repeat_period)


def _relay_commands(publisher: VelocityPublisher, config: WatchdogConfig) -> None:
    """Publish the commands on standard input until it closes, and zero commands past their deadline."""
    deadline = 0.0
    silence_time = math.inf  # from which a released base gets no command
    is_ready = False
    while True:
        if not is_ready and publisher.has_subscribers():
            os.write(sys.stdout.fileno(), b"\n")
            is_ready = True
        remaining = deadline - time.monotonic()
        if _wait_for_input(sys.stdin.fileno(), remaining if remaining > 0 else config.stop_repeat_period):
            command = os.read(sys.stdin.fileno(), COMMAND_FORMAT.size)
            if len(command) < COMMAND_FORMAT.size:
                return
            linear, angular, deadline, publisher.clock_offset, is_new, is_released = COMMAND_FORMAT.unpack(
                command
            )
            stop_end_time = time.monotonic() + config.shutdown_stop_duration
            silence_time = min(silence_time, stop_end_time) if is_released else math.inf
            if is_new and time.monotonic() < deadline:
                publisher.publish_velocity(linear, angular)
        if deadline <= time.monotonic() < silence_time:
            publisher.publish_stop()


def main() -> None:
    """The entry point of the watchdog process, which ends only when its standard input closes."""
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, signal.SIG_IGN)
    node_name, topic_name, twist_type, base_frame, config_json = sys.argv[1:]
    config = WatchdogConfig(*json.loads(config_json))
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    namespace, _, name = node_name.rpartition("/")
    node = rclpy.create_node(
        f"{name}_motors", namespace=namespace, start_parameter_services=False, enable_rosout=False
    )
    publisher = VelocityPublisher(node, CommandTopic(topic_name, TwistType(twist_type), base_frame))
    try:
        _relay_commands(publisher, config)
    finally:
        _publish_shutdown_stop(publisher, config)
        rclpy.shutdown()


if __name__ == "__main__":
    main()
