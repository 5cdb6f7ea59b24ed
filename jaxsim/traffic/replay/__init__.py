"""Recordings as tables on the device, and what agents can learn from them."""
