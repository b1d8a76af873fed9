"""Each benchmark is a module whose `run()` returns its figures, among them a `ratio`."""
