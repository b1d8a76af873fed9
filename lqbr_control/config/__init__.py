"""One schema for the configuration file, ROS parameters and the parameter reference."""
