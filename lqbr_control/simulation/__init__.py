"""Plants for trying a controller, and the lockstep loop."""
