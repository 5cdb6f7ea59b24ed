"""The keys of a scenario, and how one is found and read."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import tomli_w
from pydantic import BeforeValidator, Field, PositiveFloat, field_validator, model_validator

from jaxsim import config
from jaxsim.actions import ActionSpace, ContinuousActions, DiscreteActions, LaneActions
from jaxsim.config import Settings
from jaxsim.envs.rewards import DEFAULT_WEIGHTS
from jaxsim.envs.settings import (
    GOAL_WORDS,
    DriverSettings,
    Endings,
    HandoverSettings,
    MissionSettings,
    StartSettings,
    TrafficSettings,
    VehicleSettings,
    listed,
)
from jaxsim.errors import InputError, unknown_name
from jaxsim.maps.builtin import is_builtin_map
from jaxsim.maps.sumo import is_sumocfg, read_sumocfg
from jaxsim.sensors import (
    EgoSensor,
    NeighbourSensor,
    RouteSensor,
    Sensor,
    SignalSensor,
    WaypointSensor,
)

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
    "route": RouteSensor,
    "signal": SignalSensor,
}
BASIC_SENSORS = ("ego", "waypoints", "neighbours")  # a scenario with goals gets the others too
MISSION_STEPS = 1500  # the default `max_steps` where there are goals
DEMAND_SLOTS = 128  # the default `num_traffic` where there is demand
FILE_KEYS = ("map", "demand", "additional")
Files = Annotated[tuple[Path, ...], BeforeValidator(listed)]


class Scenario(Settings):
    version: int = VERSION
    map: Any
    vehicle_class: str = "passenger"
    additional: Files = ()
    demand: Files = ()
    begin: float | None = Field(None, ge=0, le=1e9)  # the files' clock at a reset
    end: float | None = Field(None, ge=0)  # of the departures
    retime_signals: bool
    num_agents: int = Field(1, ge=0, le=1 << 16)
    num_traffic: int = Field(0, ge=0, le=1 << 13)
    num_pedestrians: int = Field(0, ge=0, le=1 << 13)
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
    mission: Annotated[tuple[MissionSettings, ...], BeforeValidator(listed), Field(min_length=1)]
    traffic: TrafficSettings = TrafficSettings()
    driver: DriverSettings = DriverSettings()
    handover: HandoverSettings = HandoverSettings()

    @property
    def missions(self) -> list[MissionSettings]:
        """Of each agent that starts with the world. A short list is gone through again."""
        starters = self.num_agents - self.handover.agents
        return [self.mission[agent % len(self.mission)] for agent in range(starters)]

    @property
    def action_space(self) -> ActionSpace:
        return ACTION_SPACES[self.action] if isinstance(self.action, str) else self.action

    def as_toml(self) -> str:
        """Every setting written out in full, so that later defaults cannot change its meaning."""
        if (
            self.reward_terms
            or not all(isinstance(one, str | Path) for one in listed(self.map))
            or not isinstance(self.action, str)
            or any(type(sensor) is not SENSORS.get(name) for name, sensor in self.sensors.items())
        ):
            raise InputError(
                "maps, sensors, actions and rewards that are Python objects have no TOML"
            )
        changes = {key: relative_to(Path.cwd(), getattr(self, key)) for key in FILE_KEYS}
        changes["reward"] = DEFAULT_WEIGHTS | self.reward
        return tomli_w.dumps(self.model_dump(exclude={"reward_terms"}, exclude_none=True) | changes)

    @model_validator(mode="after")
    def _enough_vehicles(self) -> Self:
        starters = self.num_agents - self.handover.agents
        if not self.num_agents and not self.num_traffic:
            raise ValueError("num_agents: with no traffic, there must be at least 1")
        if self.demand and not self.num_traffic:
            raise ValueError("demand needs num_traffic above 0: the most vehicles at one time")
        if starters < 0:
            raise ValueError(
                f"handover.agents are among num_agents, which is only {self.num_agents}"
            )
        if self.handover.agents and not self.num_traffic:
            raise ValueError("hand-over zones take their cars from the traffic; set num_traffic")
        for zone in self.handover.zones:
            if zone.follow is not None and zone.follow >= self.num_agents + self.num_traffic:
                raise ValueError(f"handover: there is no vehicle {zone.follow} to follow")
            if zone.follow is not None and starters <= zone.follow < self.num_agents:
                raise ValueError(
                    f"handover: vehicle {zone.follow} waits for a zone, so none can follow it"
                )
        if self.traffic.radius is not None and (self.demand or not starters):
            raise ValueError("traffic.radius needs an agent to stay around, and no demand file")
        if len({mission.length for mission in self.mission if mission.draws}) > 1:
            raise ValueError("mission.length must be the same in every mission that draws")
        return self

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
    if is_builtin_map(source) and ":" in source:  # "town:7" is the scenario "town" on that map
        source, overrides = source.partition(":")[0], {"map": source, **overrides}
    if config.is_bare_name(source):
        builtin = config.shipped("envs")
        if source not in builtin:
            raise unknown_name("scenario", source, builtin)
        values = _read(builtin[source])
    elif config.is_toml(source):
        values = _read(Path(source).expanduser())
    try:
        config.check_version(values, VERSION)
        return config.checked(Scenario, _completed(values, overrides))
    except InputError as error:
        raise InputError(f"{map_name(source)}: {error}") from None


def _completed(values: dict[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Both together, with the defaults that depend on other keys."""
    given = config.merged(values, overrides)
    if all(isinstance(one.get("mission"), Mapping) for one in (values, overrides)):
        own, changes = dict(values["mission"]), overrides["mission"]
        if own.get("goal") in GOAL_WORDS and (implied := _implied_goal(changes)):
            own["goal"] = implied
        given["mission"] = own | dict(changes)  # a place is replaced whole
    if is_sumocfg(given.get("map")):
        cfg = read_sumocfg(given["map"])
        own = {
            "demand": cfg.routes,
            "additional": cfg.additional,
            "begin": cfg.begin,
            "end": cfg.end,
        }
        given = own | given | {"map": str(cfg.net)}
    missions = [_with_goal(one, given.get("map")) for one in listed(given.get("mission", {}))]
    has_goals = any(isinstance(one, Mapping) and one["goal"] != "none" for one in missions)
    sensors = _by_name(values.get("sensors", tuple(SENSORS) if has_goals else BASIC_SENSORS))
    defaults: dict[str, Any] = {"max_steps": MISSION_STEPS} if has_goals else {}
    defaults["retime_signals"] = not given.get("demand") and given.get("begin") is None
    defaults |= {"num_traffic": DEMAND_SLOTS} if given.get("demand") else {}
    sensors = config.merged({"sensors": sensors}, overrides)["sensors"]
    return defaults | given | {"mission": missions, "sensors": sensors}


def _with_goal(mission: Any, maps: Any) -> Any:
    """By default a map file has goals, and so has a mission that makes no sense without."""
    if not isinstance(mission, Mapping):
        return mission
    is_file = any(isinstance(one, str | Path) and not is_builtin_map(one) for one in listed(maps))
    return {"goal": _implied_goal(mission) or ("random" if is_file else "none"), **mission}


def _implied_goal(mission: Mapping[str, Any]) -> str | None:
    if "laps" in mission:
        return "start"
    return "random" if any(mission.get(key) for key in ("via", "random_via", "endless")) else None


def map_name(source: Any) -> str:
    return str(source) if isinstance(source, str | Path) else f"a {type(source).__name__}"


def relative_to(folder: Path, maps: Any) -> Any:
    """Makes the paths among one map or file, or a list of them, absolute."""
    if isinstance(maps, list | tuple):
        return [relative_to(folder, one) for one in maps]
    if not isinstance(maps, str | Path) or is_builtin_map(maps):
        return maps
    path = folder / Path(maps).expanduser()
    return str(path.resolve()) if path.suffix or path.exists() else maps


def _read(path: Path) -> dict[str, Any]:
    values = config.read_toml(path)
    return values | {
        key: relative_to(path.parent, values[key]) for key in FILE_KEYS if key in values
    }
