"""Optimizers for nonlinear plants: iLQR in `trajectory`, and policy gradients in `gradient`."""
