"""Adapters for devices and middleware: ROS 2, its bags, and LLRP readers."""
