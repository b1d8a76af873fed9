"""A first configuration, worked out from a URDF."""
