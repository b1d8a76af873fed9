"""The control objects put to work without ROS: the control loop, and simulations of it."""
