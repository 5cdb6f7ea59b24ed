"""The built-in traffic sources."""
