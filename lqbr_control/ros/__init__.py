"""The ROS 2 nodes. They convert messages and parameters, and hold no control logic."""
