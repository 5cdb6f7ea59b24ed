"""What agents see. Pass any object that fits `Sensor` to `jaxsim.make(sensors=...)`."""

from jaxsim.sensors.base import Feature, Sensor
from jaxsim.sensors.ego import EgoSensor
from jaxsim.sensors.neighbours import NeighbourSensor
from jaxsim.sensors.route import RouteSensor
from jaxsim.sensors.signal import SignalSensor
from jaxsim.sensors.waypoints import WaypointSensor

__all__ = [
    "EgoSensor",
    "Feature",
    "NeighbourSensor",
    "RouteSensor",
    "Sensor",
    "SignalSensor",
    "WaypointSensor",
]
