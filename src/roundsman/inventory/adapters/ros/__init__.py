"""ROS 2 adapters. The modules that read bags, transforms, scans and tags need no ROS installation."""
