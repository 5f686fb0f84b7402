"""Forward drive through an H-bridge such as the DRV8871."""

import config
import machine

MAX_THROTTLE = 255
MAX_DUTY = 65_535


class Motor:
    """Throttle 0 coasts. Otherwise a bridge with two inputs alternates between driving and braking.

    That is slow decay, in which the speed is nearly proportional to the duty cycle. Alternating with
    coasting (fast decay) discharges the winding in every period, which gives a large dead band at 20 kHz.
    """

    def __init__(self):
        has_two_inputs = config.MOTOR_IN2 is not None
        self._in1 = machine.Pin(config.MOTOR, machine.Pin.OUT, value=0) if has_two_inputs else None
        pwm_pin = machine.Pin(config.MOTOR_IN2 if has_two_inputs else config.MOTOR)
        self._pwm = machine.PWM(pwm_pin, freq=config.PWM_HZ, duty_u16=0)
        self._throttle = 0

    def set_throttle(self, throttle):
        if throttle == self._throttle:
            return
        self._throttle = throttle
        duty = throttle * MAX_DUTY // MAX_THROTTLE
        if self._in1 is not None:
            self._in1.value(throttle > 0)
            duty = MAX_DUTY - duty if throttle else 0  # with IN1 high, a high IN2 brakes
        self._pwm.duty_u16(duty)
