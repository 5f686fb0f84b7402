"""The Pilot and its state machine."""
