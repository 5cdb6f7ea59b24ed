"""Measures how fast the simulator and its training run."""
