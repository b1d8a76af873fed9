"""Planner, estimator and controller. They take time as an argument and do no I/O."""
