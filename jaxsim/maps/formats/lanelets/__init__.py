"""The step from lanelets to a lane graph, which CommonRoad and Lanelet2 share."""

from jaxsim.maps.formats.lanelets.assembly import lane_graph
from jaxsim.maps.formats.lanelets.lanelet import Lanelet, Light, Rule, ribs_between
from jaxsim.reading.report import Report
