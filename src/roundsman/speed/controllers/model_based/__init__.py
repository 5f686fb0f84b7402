"""The `safe` method: identify a model of the vehicle after each lap, and track speed limits with it."""
