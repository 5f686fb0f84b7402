"""Controllers that choose the throttle. They see only what the vehicle protocol carries."""
