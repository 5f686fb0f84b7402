"""Segment counting from magnets. The start marker's magnet has the opposite polarity."""

import time

import config
import machine

DEBOUNCE_MS = 40
BASELINE_SAMPLE_COUNT = 32


class MarkerCounter:
    """The base class has no sensor, so its `segment` stays 0."""

    def __init__(self):
        self.segment = 0
        self._last_marker_ticks = time.ticks_add(time.ticks_ms(), -DEBOUNCE_MS)

    def poll(self):
        pass

    def _count_marker(self, is_start):
        """Only the start marker resets the index; extra markers saturate it."""
        if not 0 <= time.ticks_diff(time.ticks_ms(), self._last_marker_ticks) < DEBOUNCE_MS:
            self.segment = 0 if is_start else min(self.segment + 1, config.SEGMENTS - 1)
        self._restart_debounce()

    def _restart_debounce(self):
        self._last_marker_ticks = time.ticks_ms()


class SwitchMarkerCounter(MarkerCounter):
    """Two unipolar Hall switches, one for each polarity, with open-drain outputs.

    An edge queues its handler even during a garbage collection, which may outlast a magnet's pulse.
    """

    def __init__(self):
        super().__init__()
        self._attach_switch(config.MARKER_SWITCH, is_start=False)
        self._attach_switch(config.START_SWITCH, is_start=True)

    def _attach_switch(self, gpio, is_start):
        pin = machine.Pin(gpio, machine.Pin.IN, machine.Pin.PULL_UP)
        pin.irq(handler=lambda _: self._count_marker(is_start), trigger=machine.Pin.IRQ_FALLING)


class LinearMarkerCounter(MarkerCounter):
    """A polled linear Hall sensor. Construct it away from any magnet: it measures the zero-field output."""

    def __init__(self):
        super().__init__()
        self._adc = machine.ADC(machine.Pin(config.HALL))
        if hasattr(self._adc, "atten"):  # without attenuation, an ESP32's ADC saturates at about 1 V
            self._adc.atten(machine.ADC.ATTN_11DB)
        baseline_sum = sum(self._adc.read_u16() for _ in range(BASELINE_SAMPLE_COUNT))
        self._baseline = baseline_sum // BASELINE_SAMPLE_COUNT
        self._is_over_marker = False

    def poll(self):
        """Sample the sensor. The threshold has 50% hysteresis."""
        field = self._adc.read_u16() - self._baseline
        if self._is_over_marker and abs(field) < config.MAGNET // 2:
            self._is_over_marker = False
            self._restart_debounce()
        elif not self._is_over_marker and abs(field) > config.MAGNET:
            self._is_over_marker = True
            self._count_marker(is_start=field < 0)


def create_marker_counter():
    if config.SEGMENTS == 0:
        return MarkerCounter()
    return SwitchMarkerCounter() if config.HALL is None else LinearMarkerCounter()
