"""The step from lanelets to a lane graph, which CommonRoad and Lanelet2 share."""
