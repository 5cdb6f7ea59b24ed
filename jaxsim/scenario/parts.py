"""The sensors, action spaces and dynamics that a scenario can name."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, PlainSerializer

from jaxsim import actions, config, sensors, vehicles
from jaxsim.errors import InputError, unknown_name
from jaxsim.sim.groups import get_settings
from jaxsim.sim.rewards import RewardWeightSensor

SENSORS: dict[str, Any] = {
    "ego": sensors.EgoSensor,
    "waypoints": sensors.WaypointSensor,
    "neighbours": sensors.NeighbourSensor,
    "route": sensors.RouteSensor,
    "signal": sensors.SignalSensor,
    "pedestrians": sensors.PedestrianSensor,
    "motion": sensors.MotionSensor,
    "lane_view": sensors.LaneViewSensor,
    "segments": sensors.SegmentSensor,
    "lidar": sensors.LidarSensor,
    "camera": sensors.CameraSensor,
    "front_camera": sensors.FrontCameraSensor,
    "occupancy": sensors.OccupancySensor,
    "drivable": sensors.DrivableSensor,
    "character": sensors.CharacterSensor,
    "reward_weights": RewardWeightSensor,
}
ACTION_SPACES: dict[str, Any] = {
    "continuous": actions.ContinuousActions,
    "discrete": actions.DiscreteActions,
    "lane": actions.LaneActions,
    "lane-speed": actions.LaneSpeedActions,
    "follow": actions.FollowActions,
    "pedals": actions.PedalActions,
    "steering-rate": actions.SteeringRateActions,
    "jerk": actions.JerkActions,
    "smooth": actions.SmoothActions,
    "pose": actions.PoseActions,
    "trajectory": actions.TrajectoryActions,
}
DYNAMICS: dict[str, Any] = {
    "friction-circle": vehicles.FrictionCircle,
    "kinematic": vehicles.KinematicBicycle,
    "dynamic": vehicles.SingleTrack,
}


class _DiscreteSettings(config.Settings):
    """Checks the settings of `DiscreteActions`, a plain dataclass so that users can extend it."""

    speed_sensitive: bool = True


def find_sensor(name: Any) -> Any:
    """Returns the class of the built-in sensor that a name stands for, or None.

    An agent may carry more perspective cameras, under names such as "rear_camera".
    """
    is_camera = isinstance(name, str) and name.endswith("_camera")
    return sensors.FrontCameraSensor if is_camera else SENSORS.get(name)


def as_sensor_table(given: Any) -> Any:
    """Turns a list of names into a table of default sensors, and leaves anything else alone."""
    is_list = isinstance(given, list | tuple) and all(isinstance(name, str) for name in given)
    return {name: {} for name in given} if is_list else given


def _build_sensors(given: Any) -> dict[str, sensors.Sensor]:
    given = as_sensor_table(given)
    if not isinstance(given, Mapping):
        raise ValueError("give a list of names, or a table from names to settings or sensors")
    given = {name: {} if one is True else one for name, one in given.items() if one is not False}
    if "pedestrians" in given and isinstance(given.get("neighbours"), Mapping):
        given["neighbours"] = {"pedestrians": False, **given["neighbours"]}
    for name in given:
        if "." in str(name):
            raise ValueError(f"a sensor's name cannot hold a dot, as {name!r} does")
    return {
        name: _check_hashable(one)
        if isinstance(one, sensors.Sensor)
        else build_part("sensor", name, one)
        for name, one in given.items()
    }


def _build_action(given: Any) -> Any:
    if isinstance(given, actions.ActionSpace | actions.EntityActions):
        return _check_hashable(given)
    if not isinstance(given, Mapping):
        return build_part("action space", given, {})
    if "name" not in given:
        raise ValueError('a table needs the name of its space, as in { name = "trajectory" }')
    return build_part(
        "action space", given["name"], {k: x for k, x in given.items() if k != "name"}
    )


def is_over_entities(action: Any) -> bool:
    """Says whether an action space, in any form that a scenario gives it, reads entities."""
    name = action.get("name") if isinstance(action, Mapping) else action
    space = ACTION_SPACES.get(name) if isinstance(name, str) else action
    return getattr(space, "reads_entities", False)


def _build_dynamics(given: Any) -> Any:
    own = isinstance(given, vehicles.Dynamics)
    return _check_hashable(given) if own else build_part("dynamics model", given, {})


_KNOWN = {"sensor": SENSORS, "action space": ACTION_SPACES, "dynamics model": DYNAMICS}


def build_part(kind: str, name: Any, settings: Any) -> Any:
    """Returns the built-in sensor, action space or dynamics model of this name and settings."""
    known = _KNOWN[kind]
    if kind == "sensor" and find_sensor(name) and name not in known:
        if not isinstance(settings, Mapping) or "yaw" not in settings:  # or a typo would be one
            raise InputError(f"{name}: a camera other than front_camera must state its yaw")
        known = {name: find_sensor(name)}
    if not isinstance(name, str) or name not in known:
        raise unknown_name(kind, name, known)
    try:
        if issubclass(known[name], config.Settings):
            return config.validate(known[name], settings)
        if known[name] is actions.DiscreteActions:
            return actions.DiscreteActions(**dict(config.validate(_DiscreteSettings, settings)))
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    if settings:
        raise InputError(f"{name} has no settings, so not {', '.join(map(str, settings))}")
    return known[name]()


def _check_hashable(part: Any) -> Any:
    if isinstance(part, type):
        raise ValueError(f"give an instance, as in {part.__name__}(), not the class")
    try:
        hash(part)
    except TypeError:
        raise ValueError(
            f"a {type(part).__name__} is part of the compiled program, so it must be hashable; "
            "make it a frozen dataclass, with tuples for its lists and arrays"
        ) from None
    return part


def is_built_in(part: Any, name: str | None = None) -> bool:
    """Says whether a name and settings describe a part. A sensor must go by its usual `name`."""
    if name is not None:
        return type(part) is find_sensor(name)
    return type(part) in (*ACTION_SPACES.values(), *DYNAMICS.values())


def _describe(part: Any) -> Any:
    built_in = (ACTION_SPACES | DYNAMICS).items()
    name = next((k for k, kind in built_in if type(part) is kind), "")  # see `own.write_names`
    settings = get_settings(part)
    return {"name": name, **settings} if settings else name


SensorTable = Annotated[dict[str, Any], BeforeValidator(_build_sensors)]
ActionChoice = Annotated[Any, AfterValidator(_build_action), PlainSerializer(_describe)]
DynamicsChoice = Annotated[Any, AfterValidator(_build_dynamics), PlainSerializer(_describe)]
