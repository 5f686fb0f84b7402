"""PPO, GAIL and DAgger."""
