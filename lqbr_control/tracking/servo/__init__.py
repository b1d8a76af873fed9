"""The control law for a position or velocity drive. docs/drives.md explains it."""
