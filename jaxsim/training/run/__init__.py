"""Runs training from the host, and keeps its folder, checkpoints and logs."""
