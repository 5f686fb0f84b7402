"""Decides when a drive returns to its start to charge, and when it continues."""

import math
from typing import NamedTuple

from roundsman.inventory.adapters.base import BatteryReading
from roundsman.inventory.adapters.ros.config import BatteryConfig
from roundsman.inventory.navigation.pilot import Pilot
from roundsman.inventory.status import PilotState


class ChargeSchedulerConfig(NamedTuple):
    """Charges are fractions of the capacity."""

    min_drain_rate: float = 1 / 7200  # per second; assumed until the measured rate is greater
    min_drain_duration: float = 10.0  # s before the rate is measured
    detour_factor: float = 3.0  # path length per meter of straight-line distance, among aisles
    speed_fraction: float = 0.6  # of the maximum speed, on the way back
    min_resume_margin: float = 0.05  # above the reserve, for a resume on request
    critical_reserve_fraction: float = 1 / 3  # at which the reports are written, before the power fails


class ChargeScheduler:
    """Parks the pilot once the charge is only enough to reach the start with `settings.reserve` left."""

    def __init__(
        self, pilot: Pilot, settings: BatteryConfig, config: ChargeSchedulerConfig = ChargeSchedulerConfig()
    ) -> None:
        self._pilot = pilot
        self._settings = settings
        self._config = config
        self._peak: tuple[float, float] | None = None  # time and charge at which the discharge began
        self._parked_since: float | None = None
        self._parked_charge = 0.0

    def update_driving(self, t: float, battery: BatteryReading) -> None:
        """Call after each step, with the robot's time."""
        config = self._config
        pilot = self._pilot
        if self._peak is None or battery.charge > self._peak[1]:
            self._peak = (t, battery.charge)
        peak_time, peak_charge = self._peak
        drain_rate = (peak_charge - battery.charge) / max(t - peak_time, config.min_drain_duration)
        distance = config.detour_factor * math.dist(pilot.pose[:2], (pilot.start_pose or pilot.pose)[:2])
        travel_time = distance / (config.speed_fraction * pilot.robot.max_speed)
        if battery.charge <= self._settings.reserve + max(drain_rate, config.min_drain_rate) * travel_time:
            pilot.park()

    def update_parked(self, now: float, battery: BatteryReading) -> bool:
        """Call while the pilot is parked, with the wall time. Return False once the run must end."""
        settings = self._settings
        if self._parked_since is None:
            self._parked_since = now
            self._parked_charge = battery.charge
        # A robot that is still on a charger may be plugged in.
        if battery.charge >= settings.resume_charge and (
            battery.is_discharging or settings.resume_on_charger
        ):
            self._unpark()
            return True
        critical_charge = min(self._config.critical_reserve_fraction * settings.reserve, self._parked_charge)
        return battery.charge >= critical_charge and now - self._parked_since <= settings.charge_timeout

    def request_resume(self, battery: BatteryReading) -> str:
        """Continue a parked count on an operator's request. Return why that is refused, or nothing."""
        min_charge = min(
            self._settings.reserve + self._config.min_resume_margin, self._settings.resume_charge
        )
        if battery.charge < min_charge:
            return f"the battery is at {battery.charge:.0%}, and {min_charge:.0%} is required"
        self._unpark()
        return ""

    def _unpark(self) -> None:
        assert self._pilot.state is PilotState.PARKED
        self._pilot.unpark()
        self._peak = None
        self._parked_since = None
