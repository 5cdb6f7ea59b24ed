"""The learning algorithms, as pure functions."""
