"""Compares the simulator with independent answers."""
