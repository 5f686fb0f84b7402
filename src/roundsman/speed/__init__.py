"""Learn the fastest lap that does not derail a vehicle on a fixed track."""
