"""What agents see. Pass any object that fits `Sensor` to `jaxsim.make(sensors=...)`."""

from jaxsim.sensors.base import Feature, Sensor
from jaxsim.sensors.camera import CameraSensor
from jaxsim.sensors.character import CharacterSensor
from jaxsim.sensors.ego import EgoSensor
from jaxsim.sensors.front_camera import FrontCameraSensor
from jaxsim.sensors.grids import DrivableSensor, OccupancySensor
from jaxsim.sensors.lane_view import LaneViewSensor
from jaxsim.sensors.lidar import LidarSensor
from jaxsim.sensors.motion import MotionSensor
from jaxsim.sensors.neighbours import NeighbourSensor, PedestrianSensor
from jaxsim.sensors.route import RouteSensor
from jaxsim.sensors.segments import SegmentSensor
from jaxsim.sensors.signal import SignalSensor
from jaxsim.sensors.waypoints import WaypointSensor

__all__ = [
    "CameraSensor",
    "CharacterSensor",
    "DrivableSensor",
    "EgoSensor",
    "Feature",
    "FrontCameraSensor",
    "LaneViewSensor",
    "LidarSensor",
    "MotionSensor",
    "NeighbourSensor",
    "OccupancySensor",
    "PedestrianSensor",
    "RouteSensor",
    "SegmentSensor",
    "Sensor",
    "SignalSensor",
    "WaypointSensor",
]
