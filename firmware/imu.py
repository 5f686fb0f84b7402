"""Apparent roll and yaw rate from an MPU6050 that is mounted flat with its x axis forward."""

import math
import struct
import time

import config

I2C_ADDRESS = 0x68
# Register names are those of the MPU6050 register map.
REGISTER_CONFIG = 0x1A
REGISTER_GYRO_CONFIG = 0x1B
REGISTER_ACCEL_CONFIG = 0x1C
REGISTER_ACCEL_XOUT_H = 0x3B
REGISTER_PWR_MGMT_1 = 0x6B
INITIAL_REGISTER_VALUES = (
    (REGISTER_PWR_MGMT_1, 0),  # leave sleep mode
    (REGISTER_CONFIG, 3),  # 44 Hz low-pass filter
    (REGISTER_GYRO_CONFIG, 0x18),  # 2,000 degrees/s; the default range saturates on a slot car
    (REGISTER_ACCEL_CONFIG, 0x08),  # 4 g
)
GYRO_SENSITIVITY = 16.4  # counts per degree/s
BIAS_SAMPLE_COUNT = 100
BIAS_SAMPLE_PERIOD_MS = 5
FILTER_TIME_CONSTANT = 0.03  # seconds


class Imu:
    """Construct it at rest: it measures the gyro's bias.

    `roll`, in degrees, comes from a complementary filter. The accelerometer's angle includes lateral
    acceleration, and is low-pass filtered against vibration. The integrated gyro rate supplies the high
    frequencies.
    """

    def __init__(self, i2c):
        self._i2c = i2c
        self._buffer = bytearray(14)
        for register, value in INITIAL_REGISTER_VALUES:
            i2c.writeto_mem(I2C_ADDRESS, register, bytes([value]))
        time.sleep_ms(100)
        self._roll_rate_bias = 0.0
        self._yaw_rate_bias = 0.0
        for _ in range(BIAS_SAMPLE_COUNT):
            self.roll, roll_rate, yaw_rate = self._read_sample()
            self._roll_rate_bias += roll_rate / BIAS_SAMPLE_COUNT
            self._yaw_rate_bias += yaw_rate / BIAS_SAMPLE_COUNT
            time.sleep_ms(BIAS_SAMPLE_PERIOD_MS)
        self._heading_change = 0.0
        self._integration_time = 0.0

    def update(self, dt):
        """Advance the filter by `dt` seconds with a new sample."""
        measured_roll, roll_rate, yaw_rate = self._read_sample()
        predicted_roll = self.roll + (roll_rate - self._roll_rate_bias) * min(dt, FILTER_TIME_CONSTANT)
        self.roll = predicted_roll + (measured_roll - predicted_roll) * dt / (dt + FILTER_TIME_CONSTANT)
        self._heading_change += (yaw_rate - self._yaw_rate_bias) * dt
        self._integration_time += dt

    def pop_yaw_rate(self):
        """Return the mean yaw rate in degrees/s since the last call. `update` must have run since then."""
        yaw_rate = self._heading_change / self._integration_time
        self._heading_change = 0.0
        self._integration_time = 0.0
        return yaw_rate

    def _read_sample(self):
        """Return the accelerometer's roll in degrees, and the gyro's roll and yaw rates in degrees/s."""
        self._i2c.readfrom_mem_into(I2C_ADDRESS, REGISTER_ACCEL_XOUT_H, self._buffer)
        _, acceleration_y, acceleration_z, _, gyro_x, _, gyro_z = struct.unpack(">7h", self._buffer)
        measured_roll = math.degrees(math.atan2(acceleration_y, acceleration_z)) - config.LEVEL
        return measured_roll, gyro_x / GYRO_SENSITIVITY, gyro_z / GYRO_SENSITIVITY
