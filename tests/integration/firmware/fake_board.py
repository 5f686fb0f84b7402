"""Runs the real firmware under MicroPython, with fake `machine` and `network` modules and a simulated train.

Arguments: the firmware directory, a TCP port, a file to which the test writes an action ("tilt", "press" or
"unplug"), and JSON with values for config.py. It prints the duty cycle when the motor turns on or off, and
the timeout when a watchdog starts.
"""

import json
import math
import random
import struct
import sys
import time

FIRMWARE_DIRECTORY = sys.argv[1]
PORT = int(sys.argv[2])
ACTION_FILE = sys.argv[3]
CONFIG_VALUES = json.loads(sys.argv[4])
# An oval track, in meters.
MARKER_POSITIONS = (0.0, 0.5, 1.3, 1.8)
TRACK_LENGTH = 2.6
CURVE_RADIUS = 0.8 / math.pi
MAGNET_LENGTH = 0.02
ACTION_POLL_PERIOD_MS = 20
VIBRATION = 0.05  # g per m/s: the amplitude of the accelerometer's uniform noise
# The board's clock stops while this process is descheduled for longer, as no real board would be.
MAX_TIME_STEP_US = 10_000


class SimulatedTrain:
    def __init__(self):
        self.position = 0.03
        self.speed = 0.0
        self.levels = {}  # the mean output of each GPIO, from 0 to 1
        self.irq_handlers = {}
        self.duty = 0.0
        self.action = ""
        self.clock_us = 0
        self.last_update_us = time.ticks_us()
        self.last_action_poll_us = 0

    @property
    def curvature(self):
        return 1 / CURVE_RADIUS if self.position % 1.3 > 0.5 else 0.0

    def update(self):
        now_us = time.ticks_us()
        step_us = min(time.ticks_diff(now_us, self.last_update_us), MAX_TIME_STEP_US)
        self.last_update_us = now_us
        self.clock_us += step_us
        self.update_duty()
        acceleration = (1.2 * (255 * self.duty - 12) / 243 - self.speed) / 0.3
        if self.duty == 0 or config.MOTOR_IN2 is None:  # otherwise slow decay brakes
            acceleration = max(acceleration, -0.8)
        self.speed = max(self.speed + acceleration * step_us / 1e6, 0.0)
        distance = self.speed * step_us / 1e6
        for marker in MARKER_POSITIONS:
            if self.irq_handlers and 0 < (marker - self.position) % TRACK_LENGTH <= distance:
                self.irq_handlers[config.MARKER_SWITCH if marker else config.START_SWITCH](None)
        self.position = (self.position + distance) % TRACK_LENGTH
        if self.clock_us - self.last_action_poll_us > 1000 * ACTION_POLL_PERIOD_MS:
            with open(ACTION_FILE) as file:  # noqa: PTH123 (MicroPython has no pathlib)
                self.action = file.read()
            self.last_action_poll_us = self.clock_us

    def update_duty(self):
        """The DRV8871 drives forward while IN1 is high and IN2 is low."""
        in1 = self.levels.get(config.MOTOR, 0)
        in2 = self.levels.get(config.MOTOR_IN2, 0)
        assert in1 >= in2, "the motor is driven in reverse"
        duty = in1 - in2
        if bool(duty) != bool(self.duty):
            print("duty", duty)
        self.duty = duty


train = SimulatedTrain()


class BoardTime:
    """Replaces the module `time`. The main loop's sleep advances the train."""

    ticks_add = time.ticks_add
    ticks_diff = time.ticks_diff
    sleep_ms = time.sleep_ms

    @staticmethod
    def ticks_ms():
        return train.clock_us // 1000

    @staticmethod
    def sleep_us(_):
        time.sleep_ms(1)
        train.update()


class Pin:
    IN = OUT = PULL_UP = IRQ_FALLING = None

    def __init__(self, gpio, mode=None, pull=None, value=None):
        self.gpio = gpio

    def value(self, level=None):
        if level is not None:
            train.levels[self.gpio] = int(level)
        return int(train.action != "press")

    def irq(self, handler, trigger):
        train.irq_handlers[self.gpio] = handler


class PWM:
    def __init__(self, pin, freq, duty_u16):
        self.gpio = pin.gpio
        self.duty_u16(duty_u16)

    def duty_u16(self, duty):
        train.levels[self.gpio] = duty / 65535


class ADC:
    def __init__(self, pin):
        pass

    def read_u16(self):
        in_range = [marker for marker in MARKER_POSITIONS if 0 <= train.position - marker < MAGNET_LENGTH]
        return 32768 + (0 if not in_range else 15000 if in_range[0] else -15000)


class I2C:
    def __init__(self, bus_id, sda, scl, freq):
        self.registers = {0x6B: 0x40}

    def writeto_mem(self, address, register, value):
        assert address == 0x68
        self.registers[register] = value[0]

    def readfrom_mem_into(self, address, register, buffer):
        assert (address, register, self.registers[0x6B]) == (0x68, 0x3B, 0)
        if train.action == "unplug":
            raise OSError(19)
        counts_per_g = 16384 >> (self.registers.get(0x1C, 0) >> 3)
        counts_per_rate = 131 / (1 << (self.registers.get(0x1B, 0) >> 3))  # per degree/s
        lateral_g = math.tan(0.5) if train.action == "tilt" else train.speed**2 * train.curvature / 9.81
        lateral_g += (0.002 + VIBRATION * train.speed) * random.uniform(-1, 1)
        yaw_rate = math.degrees(train.speed * train.curvature) + (0.2 + 3 * train.speed) * random.uniform(
            -1, 1
        )
        acceleration = (0, int(lateral_g * counts_per_g), counts_per_g)
        buffer[:] = struct.pack(">7h", *acceleration, 0, 25, 0, round(yaw_rate * counts_per_rate) - 40)


class WDT:
    def __init__(self, timeout):
        print("watchdog", timeout)

    def feed(self):
        pass


class WLAN:
    PM_NONE = 0

    def __init__(self, _):
        self.is_power_saving = True

    def config(self, pm):
        self.is_power_saving = pm != self.PM_NONE

    def active(self, *_):
        pass

    connect = active

    def isconnected(self):
        return not self.is_power_saving

    def ifconfig(self):
        return ("127.0.0.1",)


STA_IF = 0
sys.modules["machine"] = __import__("__main__")
sys.modules["network"] = sys.modules["machine"]
sys.path.insert(0, FIRMWARE_DIRECTORY)
config = __import__("config")
config.PORT = PORT
for name, value in CONFIG_VALUES.items():
    setattr(config, name, value)
sys.modules["time"] = BoardTime
random.seed(1)
try:
    __import__("main")
finally:
    train.update_duty()
