"""URDF to Pinocchio to a symbolic plant."""
