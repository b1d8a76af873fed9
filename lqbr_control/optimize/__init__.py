"""Rollouts, sweeps and constraints for nonlinear plants."""
