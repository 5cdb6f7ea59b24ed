"""Map readers and the road builder. Each gives a `LaneGraph`, on the host and in float64."""

from jaxsim.logs.sources import read_recording
from jaxsim.logs.tracks import GoalState, Problem, Recording, Track
from jaxsim.maps.builder import RoadBuilder
from jaxsim.maps.graph import Junction, Lane, LaneGraph
from jaxsim.maps.rules import Connection, Crossing, Phase, Signal
from jaxsim.maps.signal_programs import SignalTiming
from jaxsim.maps.sources import read_map
from jaxsim.maps.towns.plain import town

__all__ = [
    "Connection",
    "Crossing",
    "GoalState",
    "Junction",
    "Lane",
    "LaneGraph",
    "Phase",
    "Problem",
    "Recording",
    "RoadBuilder",
    "Signal",
    "SignalTiming",
    "Track",
    "read_map",
    "read_recording",
    "town",
]
