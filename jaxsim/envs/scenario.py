"""The keys of a scenario, and how one is found and read."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import tomli_w
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveFloat,
    field_validator,
    model_validator,
)

from jaxsim import config
from jaxsim.actions import ActionSpace, ContinuousActions, DiscreteActions, LaneActions
from jaxsim.config import Settings
from jaxsim.envs.rewards import DEFAULT_WEIGHTS
from jaxsim.errors import InputError, unknown_name
from jaxsim.maps.builtin import BUILTIN_MAPS
from jaxsim.sensors import EgoSensor, NeighbourSensor, Sensor, WaypointSensor

VERSION = 1
ACTION_SPACES: dict[str, ActionSpace] = {
    "continuous": ContinuousActions(),
    "discrete": DiscreteActions(),
    "lane": LaneActions(),
}
SENSORS: dict[str, type[Settings]] = {
    "ego": EgoSensor,
    "waypoints": WaypointSensor,
    "neighbours": NeighbourSensor,
}


def _pair(value: Any) -> Any:
    return (value, value) if isinstance(value, int | float) else value


def _ordered(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError(f"a range is [lowest, highest], not {list(pair)}")
    return pair


_AsRange = (BeforeValidator(_pair), AfterValidator(_ordered))
_Positive = Annotated[float, Field(gt=0, le=1000)]
_NonNegative = Annotated[float, Field(ge=0, le=1000)]
_Lock = Annotated[float, Field(gt=0, le=1.4)]
PositiveRange = Annotated[tuple[_Positive, _Positive], *_AsRange]
NonNegativeRange = Annotated[tuple[_NonNegative, _NonNegative], *_AsRange]
LockRange = Annotated[tuple[_Lock, _Lock], *_AsRange]


class VehicleSettings(Settings):
    """Each is one number, or a range that every episode draws from."""

    length: PositiveRange = (4.6, 4.6)
    width: PositiveRange = (1.8, 1.8)
    wheelbase: PositiveRange = (2.7, 2.7)
    max_speed: PositiveRange = (50.0, 50.0)
    max_reverse_speed: NonNegativeRange = (0.0, 0.0)
    max_acceleration: PositiveRange = (3.0, 3.0)
    max_braking: PositiveRange = (8.0, 8.0)
    max_steering: LockRange = (0.6, 0.6)
    max_steering_rate: PositiveRange = (1.0, 1.0)


class StartSettings(Settings):
    speed: NonNegativeRange = (0.3, 0.8)  # of the limit; lowered where the way ahead demands it


class Endings(Settings):
    """Which events end an agent's episode."""

    collision: bool = True
    off_road: bool = True
    on_shoulder: bool = False
    wrong_way: bool = False
    not_moving: bool = False


class Scenario(Settings):
    version: int = VERSION
    map: Any
    vehicle_class: str = "passenger"
    num_agents: int = Field(1, ge=1, le=1 << 16)
    action: Any = "discrete"
    dt: float = Field(0.1, gt=0, le=1)
    max_steps: int = Field(500, ge=1, lt=1 << 31)
    respawn: bool = False
    not_moving_time: PositiveFloat = 20.0
    sensors: dict[str, Any]
    ends: Endings = Endings()
    reward: dict[str, float] = Field(default_factory=dict)
    reward_terms: dict[str, Any] = Field(default_factory=dict)
    vehicle: VehicleSettings = VehicleSettings()
    start: StartSettings = StartSettings()

    @property
    def action_space(self) -> ActionSpace:
        return ACTION_SPACES[self.action] if isinstance(self.action, str) else self.action

    def as_toml(self) -> str:
        """Every setting written out in full, so that later defaults cannot change its meaning."""
        maps = self.map if isinstance(self.map, list | tuple) else [self.map]
        if (
            self.reward_terms
            or not all(isinstance(one, str | Path) for one in maps)
            or not isinstance(self.action, str)
            or any(type(sensor) is not SENSORS.get(name) for name, sensor in self.sensors.items())
        ):
            raise InputError(
                "maps, sensors, actions and rewards that are Python objects have no TOML"
            )
        changes = {
            "map": maps_relative_to(Path.cwd(), self.map),
            "reward": DEFAULT_WEIGHTS | self.reward,
        }
        return tomli_w.dumps(self.model_dump(exclude={"reward_terms"}, exclude_none=True) | changes)

    @model_validator(mode="after")
    def _known_rewards(self) -> Self:
        known = DEFAULT_WEIGHTS.keys() | self.reward_terms.keys()
        for name in sorted(self.reward.keys() - known):
            raise unknown_name("reward term", name, known)
        return self

    @field_validator("action")
    @classmethod
    def _known_action(cls, action: Any) -> Any:
        if not isinstance(action, ActionSpace) and str(action) not in ACTION_SPACES:
            raise unknown_name("action space", action, ACTION_SPACES)
        return action

    @field_validator("sensors", mode="before")
    @classmethod
    def _built_sensors(cls, sensors: Any) -> dict[str, Sensor]:
        sensors = _by_name(sensors)
        if not isinstance(sensors, Mapping):
            raise ValueError("give a list of names, or a table from names to settings or sensors")
        return {name: _sensor(name, given) for name, given in sensors.items() if given is not False}

    @field_validator("reward_terms")
    @classmethod
    def _callable_terms(cls, terms: dict[str, Any]) -> dict[str, Any]:
        for name, term in terms.items():
            if not callable(term):
                raise ValueError(f"{name!r} must be a function (before, action, after, events)")
        return terms


def _by_name(sensors: Any) -> Any:
    """A list of names stands for those sensors at their defaults."""
    is_list = isinstance(sensors, list | tuple) and all(isinstance(name, str) for name in sensors)
    return {name: {} for name in sensors} if is_list else sensors


def _sensor(name: str, given: Any) -> Any:
    if isinstance(given, Sensor):
        return given
    if name not in SENSORS:
        raise unknown_name("sensor", name, SENSORS)
    try:
        return config.checked(SENSORS[name], given)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def load_scenario(source: Any, overrides: Mapping[str, Any]) -> Scenario:
    """From a built-in name, a `.toml` file or a map, with `overrides` on top."""
    values: dict[str, Any] = {"map": source}
    if config.is_bare_name(source):
        builtin = config.shipped("envs")
        if source not in builtin:
            raise unknown_name("scenario", source, builtin)
        values = _read(builtin[source])
    elif config.is_toml(source):
        values = _read(Path(source).expanduser())
    values["sensors"] = _by_name(values.get("sensors", tuple(SENSORS)))
    try:
        config.check_version(values, VERSION)
        return config.checked(Scenario, config.merged(values, overrides))
    except InputError as error:
        raise InputError(f"{map_name(source)}: {error}") from None


def map_name(source: Any) -> str:
    return str(source) if isinstance(source, str | Path) else f"a {type(source).__name__}"


def maps_relative_to(folder: Path, maps: Any) -> Any:
    """Makes the paths among one map or a list of maps absolute."""
    if isinstance(maps, list | tuple):
        return [maps_relative_to(folder, one) for one in maps]
    if not isinstance(maps, str | Path) or maps in BUILTIN_MAPS:
        return maps
    path = folder / Path(maps).expanduser()
    return str(path.resolve()) if path.suffix or path.exists() else maps


def _read(path: Path) -> dict[str, Any]:
    values = config.read_toml(path)
    if "map" in values:
        values["map"] = maps_relative_to(path.parent, values["map"])
    return values
