"""Reads a robot's description: URDF, xacro and transmissions."""
