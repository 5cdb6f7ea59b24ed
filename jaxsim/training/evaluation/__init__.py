"""Scores a driver, and records its episodes."""
