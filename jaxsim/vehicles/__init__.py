"""Vehicle state, dynamics, controllers and collisions."""

from jaxsim.logs.tracks import KINDS
from jaxsim.vehicles.bicycle import KinematicBicycle
from jaxsim.vehicles.dynamics import Dynamics, Turning
from jaxsim.vehicles.friction_circle import FrictionCircle
from jaxsim.vehicles.single_track import Chassis, SingleTrack
from jaxsim.vehicles.state import Control, Vehicles

__all__ = [
    "KINDS",
    "Chassis",
    "Control",
    "Dynamics",
    "FrictionCircle",
    "KinematicBicycle",
    "SingleTrack",
    "Turning",
    "Vehicles",
]
