"""Reads the obstacles and planning problems of a CommonRoad scenario."""
