"""Edit this file for your vehicle. docs/vehicle.md has the wiring."""

WIFI_NAME = "your network"
WIFI_PASSWORD = "your password"
PORT = 7070

CRITICAL_ROLL = 6.0  # degrees; `roundsman speed check` measures this and FLIP_ROLL
FLIP_ROLL = 7.0
LEVEL = 0.0  # roll bias in degrees: the roll that `speed check` reports on level track

# GPIO numbers for an ESP32. On a Pico W, use 4, 5, 16 and 17.
SDA = 21
SCL = 22
MOTOR = 32  # the driver's IN1
MOTOR_IN2 = 33  # None for a driver with one input, or with IN2 grounded
PWM_HZ = 20_000

# Optional parts.
BUTTON = None  # GPIO number. Without a button, setting the vehicle down clears a flip
SEGMENTS = 0  # number of marker magnets, including the start marker; 0 for none
MARKER_SWITCH = 26  # GPIO numbers of the two Hall switches
START_SWITCH = 14
HALL = None  # GPIO number of a linear Hall sensor that replaces both switches, below 1 m/s
MAGNET = 6000  # its detection threshold: change in the ADC value, out of 65,535

RESET_ON_HANG = True  # start the hardware watchdog at the first hello; False for work at the REPL
