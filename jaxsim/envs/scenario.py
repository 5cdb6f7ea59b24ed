"""The keys of a scenario, and how one is found and read."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tomli_w
from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    field_validator,
    model_validator,
)

from jaxsim import config
from jaxsim.config import Settings
from jaxsim.envs.parts import (
    ActionChoice,
    DynamicsChoice,
    SensorTable,
    by_name,
    is_built_in,
    is_over_entities,
)
from jaxsim.envs.rewards import DEFAULT_WEIGHTS
from jaxsim.envs.settings import (
    GOAL_WORDS,
    DriverSettings,
    Endings,
    HandoverSettings,
    MissionSettings,
    ReplaySettings,
    StartSettings,
    TrafficSettings,
    VehicleSettings,
    listed,
)
from jaxsim.errors import InputError, unknown_name
from jaxsim.maps.builtin import is_builtin_map
from jaxsim.maps.collection import each_map, is_folder, is_towns
from jaxsim.maps.sumo import is_sumocfg, read_sumocfg
from jaxsim.maps.xml_file import as_path, root_tag

VERSION = 1
BASIC_SENSORS = ("ego", "waypoints", "neighbours")
GOAL_SENSORS = ("route", "signal")  # a scenario with goals gets these too
ENTITY_SENSORS = (*GOAL_SENSORS, "pedestrians", "segments")  # and one with `entities`, these
MISSION_STEPS = 1500  # the default `max_steps` where there are goals
DEMAND_SLOTS = 128  # the default `num_traffic` where there is demand
FILE_KEYS = ("map", "demand", "additional", "tracks")
NOT_WITH_TRACKS = ("num_traffic", "num_pedestrians", "demand", "handover", "respawn")
Files = Annotated[tuple[Path, ...], BeforeValidator(listed)]


class GroupSettings(Settings):
    """What is left out is as in the scenario."""

    count: int = Field(ge=1, le=1 << 16)
    action: ActionChoice | None = None
    sensors: SensorTable | None = None
    dynamics: DynamicsChoice | None = None
    vehicle: dict[str, Any] = Field(default_factory=dict)

    @field_validator("sensors", mode="before")
    @classmethod
    def _whole_set(cls, given: Any) -> Any:
        if isinstance(given, Mapping) and any(one is False for one in given.values()):
            raise ValueError("a group lists all its sensors, so leave out those that it lacks")
        return given

    @field_validator("vehicle")
    @classmethod
    def _ranges(cls, given: dict[str, Any]) -> dict[str, Any]:
        return config.checked(VehicleSettings, given).model_dump(include=set(given))


class Scenario(Settings):
    version: int = VERSION
    map: Any
    map_weights: tuple[NonNegativeFloat, ...] | None = None
    vehicle_class: str = "passenger"
    additional: Files = ()
    demand: Files = ()
    tracks: Annotated[tuple[Any, ...], BeforeValidator(listed)] = ()  # one source for each map
    begin: float | None = Field(None, ge=0, le=1e10)  # the files' clock at a reset
    end: float | None = Field(None, ge=0)  # of the departures
    retime_signals: bool
    num_agents: int = Field(1, ge=0, le=1 << 16)
    num_traffic: int = Field(0, ge=0, le=1 << 13)
    num_pedestrians: int = Field(0, ge=0, le=1 << 13)
    groups: dict[str, GroupSettings] = Field(default_factory=dict)
    action: ActionChoice = Field("discrete", validate_default=True)
    dynamics: DynamicsChoice = Field("kinematic", validate_default=True)
    dt: float = Field(0.1, gt=0, le=1)
    decision_period: int = Field(1, ge=1, le=1000)
    between_decisions: Literal["repeat", "lapse"] = "repeat"
    max_steps: int = Field(500, ge=1, lt=1 << 31)
    respawn: bool = False
    not_moving_time: PositiveFloat = 20.0
    sensors: SensorTable
    entities: bool = False
    noise: dict[str, NonNegativeFloat] = Field(default_factory=dict)
    ends: Endings = Endings()
    reward: dict[str, float] = Field(default_factory=dict)
    reward_terms: dict[str, Any] = Field(default_factory=dict)
    vehicle: VehicleSettings = VehicleSettings()
    start: StartSettings = StartSettings()
    mission: Annotated[tuple[MissionSettings, ...], BeforeValidator(listed), Field(min_length=1)]
    traffic: TrafficSettings = TrafficSettings()
    replay: ReplaySettings = ReplaySettings()
    driver: DriverSettings = DriverSettings()
    handover: HandoverSettings = HandoverSettings()

    @property
    def missions(self) -> list[MissionSettings]:
        """Of each agent that starts with the world. A short list is gone through again."""
        starters = self.num_agents - self.handover.agents
        return [self.mission[agent % len(self.mission)] for agent in range(starters)]

    def as_toml(self) -> str:
        """Every setting written out in full, so that later defaults cannot change its meaning."""
        holders: list[Any] = [self, *self.groups.values()]
        sensors = [item for one in holders for item in (one.sensors or {}).items()]
        others = [part for one in holders for part in (one.action, one.dynamics) if part]
        if (
            self.reward_terms
            or not all(isinstance(one, str | Path) for one in (*listed(self.map), *self.tracks))
            or not all(is_built_in(sensor, name) for name, sensor in sensors)
            or not all(map(is_built_in, others))
        ):
            raise InputError(
                "maps, sensors, actions, dynamics and rewards that are Python objects have no TOML"
            )
        changes = {key: relative_to(Path.cwd(), getattr(self, key)) for key in FILE_KEYS}
        changes["reward"] = DEFAULT_WEIGHTS | self.reward
        return tomli_w.dumps(self.model_dump(exclude={"reward_terms"}, exclude_none=True) | changes)

    @model_validator(mode="after")
    def _enough_vehicles(self) -> Self:
        starters = self.num_agents - self.handover.agents
        if not self.num_agents and not self.num_traffic and not self.tracks:
            raise ValueError("num_agents: with no traffic, there must be at least 1")
        members = sum(group.count for group in self.groups.values())
        if self.groups and members != self.num_agents:
            raise ValueError(f"num_agents is {self.num_agents}, but the groups hold {members}")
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
    def _replay_fits(self) -> Self:
        if not self.tracks and self.replay != ReplaySettings():
            raise ValueError("replay needs tracks: a CSV or CommonRoad file")
        for key in NOT_WITH_TRACKS if self.tracks else ():
            if getattr(self, key) != Scenario.model_fields[key].default:
                raise ValueError(f"{key} cannot be combined with recorded tracks")
        ids = self.replay.take_over
        if not isinstance(ids, str) and len(ids) > self.num_agents:
            raise ValueError(f"replay: {len(ids)} tracks to take over need as many agents")
        return self

    @model_validator(mode="after")
    def _known_rewards(self) -> Self:
        known = DEFAULT_WEIGHTS.keys() | self.reward_terms.keys()
        for name in sorted(self.reward.keys() - known):
            raise unknown_name("reward term", name, known)
        return self

    @field_validator("reward_terms")
    @classmethod
    def _callable_terms(cls, terms: dict[str, Any]) -> dict[str, Any]:
        for name, term in terms.items():
            if not callable(term):
                raise ValueError(f"{name!r} must be a function (before, action, after, events)")
        return terms


def load_scenario(source: Any, overrides: Mapping[str, Any]) -> Scenario:
    """From a built-in name, a `.toml` file or a map, with `overrides` on top."""
    values: dict[str, Any] = {"map": source}
    if is_builtin_map(source) and ":" in source:  # "town:7" is the scenario "town" on that map
        source, overrides = source.partition(":")[0], {"map": source, **overrides}
    elif is_towns(source):
        source, overrides = "town", {"map": source, **overrides}
    if config.is_bare_name(source):
        if source in (builtin := config.shipped("envs")):
            values = _read(builtin[source])
        elif not is_folder(source):
            raise unknown_name("scenario", source, builtin)
    elif config.is_toml(source):
        values = _read(Path(source).expanduser())
    try:
        config.check_version(values, VERSION)
        return config.checked(Scenario, _completed(values, overrides))
    except InputError as error:
        raise InputError(f"{map_name(source)}: {error}") from None


def _completed(values: dict[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Both together, with the defaults that depend on other keys."""
    values, overrides = _comparable(values), _comparable(overrides)
    given = config.merged(values, overrides)
    if isinstance(action := overrides.get("action"), Mapping) and "name" in action:
        given["action"] = action  # another space's settings do not carry over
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
    if "map" in given and (maps := each_map(given["map"])) != [given["map"]]:
        given["map"] = maps
    given = _replay_defaults(given) | given
    files = [x for x in listed(given.get("map")) if isinstance(x, str | Path)]
    has_task = bool(given.get("tracks")) or not all(map(is_builtin_map, files))
    missions = [_with_goal(one, has_task) for one in listed(given.get("mission", {}))]
    has_goals = any(isinstance(one, Mapping) and one["goal"] != "none" for one in missions)
    has_entities = given.get("entities") or is_over_entities(given.get("action"))
    more = ENTITY_SENSORS if has_entities else GOAL_SENSORS if has_goals else ()
    sensors = by_name(values.get("sensors", BASIC_SENSORS + more))
    defaults: dict[str, Any] = {"max_steps": MISSION_STEPS} if has_goals else {}
    defaults["retime_signals"] = given.get("begin") is None and not (
        given.get("demand") or given.get("tracks")
    )
    defaults |= {"num_traffic": DEMAND_SLOTS} if given.get("demand") else {}
    if isinstance(groups := given.get("groups"), Mapping) and groups:
        counts = [one.get("count") if isinstance(one, Mapping) else 0 for one in groups.values()]
        members = sum(count for count in counts if isinstance(count, int) and count > 0)
        defaults["num_agents"] = members
        if "groups" in overrides and "num_agents" not in overrides:
            given["num_agents"] = members
    sensors = config.merged({"sensors": sensors}, overrides)["sensors"]
    return defaults | given | {"mission": missions, "sensors": sensors}


def _replay_defaults(given: Mapping[str, Any]) -> dict[str, Any]:
    """A CommonRoad file brings its own tracks, unless the scenario sets a task of its own."""
    defaults: dict[str, Any] = {}
    maps = listed(given.get("map"))
    if not any(given.get(key) for key in (*NOT_WITH_TRACKS, "mission")) and all(
        isinstance(one, str | Path) and root_tag(as_path(one)) == "commonRoad" for one in maps
    ):
        defaults["tracks"] = maps
    ids = replay.get("take_over") if isinstance(replay := given.get("replay"), Mapping) else None
    if isinstance(ids, list | tuple) and ids and not given.get("groups"):
        defaults["num_agents"] = len(ids)
    return defaults


def _comparable(values: Mapping[str, Any]) -> dict[str, Any]:
    """With one spelling of each noisy feature, so that an override finds it."""
    return {key: config.dotted(x) if key == "noise" else x for key, x in values.items()}


def _with_goal(mission: Any, has_task: bool) -> Any:
    """By default a map file or a recording has goals, and so has a mission that needs one."""
    if not isinstance(mission, Mapping):
        return mission
    return {"goal": _implied_goal(mission) or ("random" if has_task else "none"), **mission}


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
    if not isinstance(maps, str | Path) or is_builtin_map(maps) or is_towns(maps):
        return maps
    path = folder / Path(maps).expanduser()
    return str(path.resolve()) if path.suffix or path.exists() else maps


def _read(path: Path) -> dict[str, Any]:
    values = config.read_toml(path)
    return values | {
        key: relative_to(path.parent, values[key]) for key in FILE_KEYS if key in values
    }
