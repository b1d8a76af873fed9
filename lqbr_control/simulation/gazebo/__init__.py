"""The robot in Gazebo (gz-sim), whose server runs in a Python environment of its own."""
