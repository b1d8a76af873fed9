"""Turns goals and trajectories into the smooth motion that the robot is to follow."""
