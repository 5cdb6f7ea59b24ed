"""Data sets of driving logs: preparing their scenes, choosing among them, and loading pools."""
