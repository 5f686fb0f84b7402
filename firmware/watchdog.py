"""The hardware watchdog, which resets the board if the main loop hangs."""

import config
import machine

HARDWARE_TIMEOUT_MS = 1000


class HardwareWatchdog:
    """It cannot be stopped, so one started at boot would reset the board while `mpremote` copies files."""

    def __init__(self):
        self._timer = None

    def start(self):
        if config.RESET_ON_HANG and self._timer is None:
            self._timer = machine.WDT(timeout=HARDWARE_TIMEOUT_MS)

    def feed(self):
        if self._timer is not None:
            self._timer.feed()
