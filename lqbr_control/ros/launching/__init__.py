"""Starts and supervises the processes of a running system."""
