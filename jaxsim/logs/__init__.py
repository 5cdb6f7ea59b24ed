"""Recorded road users, and a reader for each format that holds them."""
