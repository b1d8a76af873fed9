"""Other solvers, set to the same problems. Only these modules need the `bench` dependencies."""
