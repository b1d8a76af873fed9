"""Simulated robots in MuJoCo and Gazebo, their contacts and faults, and the judge of a run."""
