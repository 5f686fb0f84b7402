"""The planner: it explores and sweeps, knowing only the two maps."""
