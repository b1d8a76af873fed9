"""Step control and the solver's status, shared by every optimizer."""
