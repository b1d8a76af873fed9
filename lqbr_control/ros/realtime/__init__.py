"""The nodes that run in real time: the estimator, the controller and the watchdog."""
