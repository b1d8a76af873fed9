"""The controller and the watchdog. They run in real time: no solver, and no Numba."""
