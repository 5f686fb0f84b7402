"""The simulated vehicle, its optimal lap time, its TCP server and its Gymnasium environment."""
