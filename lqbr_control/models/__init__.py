"""A robot's rigid-body model and limits, and the symbolic plant that the optimizers take."""
