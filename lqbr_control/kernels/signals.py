"""Small symbolic building blocks of the estimator and the controller, applied entry by entry."""

import casadi as ca
import numpy as np


def clip(value: ca.SX, lower: ca.SX, upper: ca.SX) -> ca.SX:
    return ca.fmin(ca.fmax(value, lower), upper)


def limited(value: ca.SX, limit: ca.SX) -> ca.SX:
    """`value`, clipped to between -limit and limit."""
    return clip(value, -limit, limit)


def all_finite(values: ca.SX) -> ca.SX:
    return ca.sum1(ca.fabs(values)) < np.inf


def low_pass(filtered: ca.SX, value: ca.SX, bandwidth: ca.SX, dt: ca.SX) -> ca.SX:
    """One step of y' = bandwidth (value - y). It is implicit, and so stable at any `dt`."""
    return filtered + (value - filtered) * (bandwidth * dt / (1 + bandwidth * dt))
