"""The state estimator. It runs in the real-time process: no solver, and no Numba."""
