"""The 2D simulator: stores, robot motion, lidar, RFID reader, and the Gymnasium environments."""
