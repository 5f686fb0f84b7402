"""The work behind the speed commands: learning, driving a profile, manual laps, comparison, calibration."""
