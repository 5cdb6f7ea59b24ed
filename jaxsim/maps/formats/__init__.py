"""A reader for each map format. Each gives a `LaneGraph`."""
