"""The keys of a scenario, and the checks on them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import jax
import numpy as np
import tomli_w
from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PrivateAttr,
    TypeAdapter,
    field_validator,
    model_validator,
)

from jaxsim import config
from jaxsim.config import Settings, as_list
from jaxsim.datasets.selection import DataSet, SceneSettings, open_data_set
from jaxsim.errors import unknown_name
from jaxsim.files import as_path
from jaxsim.logs.collection import is_made_up
from jaxsim.maps.builtin import is_builtin_map
from jaxsim.maps.collection import holds_scenes, is_towns
from jaxsim.maps.formats.sumo import is_sumocfg
from jaxsim.ops import check_int
from jaxsim.own_parts import is_reference
from jaxsim.policies.policy import locate_policy
from jaxsim.scenario import own
from jaxsim.scenario.parts import ActionChoice, DynamicsChoice, SensorTable
from jaxsim.scenario.settings import (
    DriverSettings,
    Endings,
    MissionSettings,
    ReplaySettings,
    StartSettings,
    SumoSettings,
    TrafficSettings,
    VehicleSettings,
    Weight,
)
from jaxsim.scripts.settings import ScriptSettings
from jaxsim.sim.manners import OPTIONAL_TERMS
from jaxsim.sim.model import Hook, TrafficSource
from jaxsim.sim.rewards import DEFAULT_WEIGHTS, RewardWeightSensor
from jaxsim.traffic.demand.sizing import MOST_TRAFFIC
from jaxsim.traffic.handover import HandoverSettings
from jaxsim.traffic.replay.casting import CASTS
from jaxsim.traffic.sources.rule_based import RuleBasedSource

VERSION = 2
FILE_KEYS = ("map", "demand", "additional", "tracks")
OBJECT_KEYS = ("reward_terms", "sources", "hooks")
BUILT_IN_PARTS = ("rules", "drawn", "demand", "pedestrians", "replay", "script", "handover")
Files = Annotated[tuple[Path, ...], BeforeValidator(as_list)]


def _list_sources(given: Any) -> Any:
    return () if given is None or given is False else as_list(given)


def _check_count(given: Any) -> Any:
    """Checks the number here, since a fault inside a union is reported against each member."""
    count: TypeAdapter[int] = TypeAdapter(Annotated[int, Field(ge=0, le=MOST_TRAFFIC)])
    return given if isinstance(given, str) and given == "auto" else count.validate_python(given)


class GroupSettings(Settings):
    """One of the `[groups]`. What it leaves out is as in the scenario."""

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
        return config.validate(VehicleSettings, given).model_dump(include=set(given))


class Scenario(Settings):
    """Every key of a scenario, checked. envs/loop.toml explains them."""

    version: int = Field(VERSION, ge=1, le=VERSION)
    map: Any
    map_weights: tuple[NonNegativeFloat, ...] | None = None
    vehicle_class: str = "passenger"
    additional: Files = ()
    demand: Files = ()
    tracks: Annotated[tuple[Any, ...], BeforeValidator(_list_sources)] = ()  # see `read_recordings`
    begin: float | None = Field(None, ge=0, le=1e10)  # the files' clock at a reset
    end: float | None = Field(None, ge=0)  # of the departures
    retime_signals: bool
    num_agents: int = Field(1, ge=0, le=1 << 16)
    num_traffic: Annotated[int | Literal["auto"], BeforeValidator(_check_count)] = 0
    num_pedestrians: int = Field(0, ge=0, le=1 << 13)
    groups: dict[str, GroupSettings] = Field(default_factory=dict)
    action: ActionChoice = Field("discrete", validate_default=True)
    dynamics: DynamicsChoice = Field("friction-circle", validate_default=True)
    dt: float = Field(0.1, ge=0.001, le=1)
    decision_period: int = Field(1, ge=1, le=1000)
    between_decisions: Literal["repeat", "lapse"] = "repeat"
    max_steps: int = Field(500, ge=1, lt=1 << 31)
    respawn: bool = False
    not_moving_time: float = Field(20.0, gt=0, le=1e6)
    sensors: SensorTable
    entities: bool = False
    noise: dict[str, NonNegativeFloat] = Field(default_factory=dict)
    ends: Endings = Endings()
    reward: dict[str, Weight] = Field(default_factory=dict)
    reward_terms: dict[str, Any] = Field(default_factory=dict)
    vehicle: VehicleSettings = VehicleSettings()
    start: StartSettings = StartSettings()
    mission: Annotated[tuple[MissionSettings, ...], BeforeValidator(as_list), Field(min_length=1)]
    traffic: TrafficSettings = TrafficSettings()
    sumo: SumoSettings = SumoSettings()
    replay: ReplaySettings = ReplaySettings()
    scenes: SceneSettings = SceneSettings()
    driver: DriverSettings = DriverSettings()
    handover: HandoverSettings = HandoverSettings()
    script: ScriptSettings | None = None
    sources: dict[str, Any] = Field(default_factory=dict)
    hooks: dict[str, Any] = Field(default_factory=dict)
    _parts: own.Parts = PrivateAttr(default_factory=dict)

    @property
    def own_parts(self) -> own.Parts:
        """The parts that the user brought, by their keys."""
        return self._parts

    @property
    def missions(self) -> list[MissionSettings]:
        """The mission of each agent that starts with the world. A short list repeats."""
        starters = self.num_agents - self.handover.agents
        return [self.mission[agent % len(self.mission)] for agent in range(starters)]

    @property
    def seconds(self) -> float:
        """The time limit of an episode."""
        return self.max_steps * self.decision_period * self.dt

    @property
    def reactive(self) -> float:
        """The metres from an agent within which a recorded vehicle leaves its recording."""
        given = self.replay.reactive
        return np.inf if given is True else float(given)

    @property
    def has_scenes(self) -> bool:
        """Whether its maps are those of driving logs."""
        return all(map(holds_scenes, as_list(self.map) or [None]))

    @property
    def replays_its_scenes(self) -> bool:
        return list(self.tracks) == list(as_list(self.map))

    def open_data_set(self) -> DataSet:
        """Returns the chosen scenes of its logs. Any that are not prepared are read now."""
        return open_data_set(as_list(self.map), self.scenes, self.vehicle_class)

    def as_toml(self) -> str:
        """Returns every setting in full, so that later defaults cannot change its meaning."""
        table = self.model_dump(exclude={*OBJECT_KEYS, "map", "tracks"}, exclude_none=True)
        table |= {key: resolve_paths(Path.cwd(), getattr(self, key)) for key in FILE_KEYS}
        table |= {key: dict(parts) for key in OBJECT_KEYS if (parts := getattr(self, key))}
        table["reward"] = DEFAULT_WEIGHTS | self.reward
        if isinstance(self.traffic.policy, str | Path):
            table["traffic"]["policy"] = locate_policy(Path.cwd(), str(self.traffic.policy))
        if self.script is not None:
            table["script"] = self.script.model_dump(exclude_defaults=True)
            if self.script.file is not None:
                table["script"]["file"] = resolve_paths(Path.cwd(), self.script.file)
        own.write_names(table, self._parts)
        return tomli_w.dumps(table)

    @model_validator(mode="after")
    def _enough_vehicles(self) -> Self:
        starters = self.num_agents - self.handover.agents
        has_traffic = self.num_traffic or self.tracks or self.sources or self.script
        has_demand = self.demand or any(map(is_sumocfg, as_list(self.map)))
        if not self.num_agents and not has_traffic:
            raise ValueError("num_agents: with no traffic, there must be at least 1")
        members = sum(group.count for group in self.groups.values())
        if self.groups and members != self.num_agents:
            raise ValueError(f"num_agents is {self.num_agents}, but the groups hold {members}")
        if self.demand and not self.num_traffic:
            raise ValueError("demand needs num_traffic above 0: the most vehicles at one time")
        if self.traffic.drawn and not has_demand:
            raise ValueError("traffic.drawn adds to a demand; without one, set num_traffic")
        if self.traffic.policy is not None and not (
            self.traffic.drawn or self.num_traffic or self.reactive
        ):
            raise ValueError("traffic.policy has no traffic to drive; set num_traffic")
        if self.traffic.character is not None and self.traffic.policy is None:
            raise ValueError("traffic.character is that of traffic.policy; the rules take [driver]")
        if self.num_traffic == "auto" and not has_demand:
            raise ValueError('num_traffic: "auto" takes its number from a demand file; give one')
        if starters < 0:
            raise ValueError(
                f"handover.agents are among num_agents, which is only {self.num_agents}"
            )
        lends = any(isinstance(x, RuleBasedSource) for x in self.sources.values())
        if self.handover.agents and not (self.num_traffic or self.tracks or lends):
            raise ValueError("hand-over zones take their cars from the traffic; set num_traffic")
        for zone in self.handover.zones:
            if zone.follow is not None and starters <= zone.follow < self.num_agents:
                raise ValueError(
                    f"handover: vehicle {zone.follow} waits for a zone, so none can follow it"
                )
        if self.traffic.radius is not None and (
            (self.demand and not self.traffic.drawn) or not starters
        ):
            raise ValueError(
                "traffic.radius needs an agent to stay around, and traffic that is drawn"
            )
        if len({mission.length for mission in self.mission if mission.draws}) > 1:
            raise ValueError("mission.length must be the same in every mission that draws")
        return self

    @model_validator(mode="after")
    def _replay_fits(self) -> Self:
        if not self.tracks and self.replay != ReplaySettings():
            raise ValueError("replay needs tracks: driving logs, or a CSV or CommonRoad file")
        if self.respawn and self.replay.take_over in CASTS:
            raise ValueError(f'respawn needs take_over = "any", not "{self.replay.take_over}"')
        chooses = self.scenes != SceneSettings(pool=self.scenes.pool) and not self.scenes.digest
        if chooses and not self.has_scenes:
            raise ValueError("scenes chooses among driving logs, and the map is none")
        if sum(map(holds_scenes, maps := as_list(self.map))) not in (0, len(maps)):
            raise ValueError("map: a list holds driving logs or other maps, but not both")
        ids = self.replay.take_over
        if not isinstance(ids, str) and len(ids) > self.num_agents:
            raise ValueError(f"replay: {len(ids)} tracks to take over need as many agents")
        return self

    @model_validator(mode="after")
    def _known_rewards(self) -> Self:
        known = DEFAULT_WEIGHTS.keys() | OPTIONAL_TERMS.keys() | self.reward_terms.keys()
        holders: list[Any] = [self, *self.groups.values()]
        sensors = [x for one in holders for x in (one.sensors or {}).values()]
        shown = [x.terms for x in sensors if isinstance(x, RewardWeightSensor)]
        if () in shown:
            raise ValueError("reward_weights shows the weights that are ranges, and none is")
        for name in sorted(set(self.reward).union(*shown) - known):
            raise unknown_name("reward term", name, known)
        return self

    @model_validator(mode="after")
    def _check_parts(self) -> Self:
        for key, kind in (("sources", TrafficSource), ("hooks", Hook)):
            for name, part in getattr(self, key).items():
                if name in BUILT_IN_PARTS or (key == "hooks" and name in self.sources):
                    raise ValueError(f"{key}: another part is named {name!r}")
                _check_part(f"{key}.{name}", part, kind)
        return self

    @field_validator("reward_terms")
    @classmethod
    def _callable_terms(cls, terms: dict[str, Any]) -> dict[str, Any]:
        for name, term in terms.items():
            if not callable(term):
                raise ValueError(f"{name!r} must be a function (before, action, after, events)")
        return terms


def _check_part(key: str, part: Any, kind: type[Hook]) -> None:
    if not isinstance(part, kind):
        raise ValueError(f"{key}: give an instance of a jaxsim.{kind.__name__}, not {part!r:.60}")
    if kind is Hook and isinstance(part, TrafficSource):
        raise ValueError(f"{key}: a TrafficSource owns rows, so it belongs in sources")
    counts = part.count_rows() if isinstance(part, TrafficSource) else (0, 0)
    if np.shape(counts) != (2,):
        raise ValueError(f"{key}: count_rows must return (vehicles, pedestrians), not {counts!r}")
    for count in counts:
        check_int(f"{key}: each of count_rows", count, 0, MOST_TRAFFIC)
    for path, leaf in jax.tree.leaves_with_path(part):
        if not isinstance(leaf, jax.Array | np.ndarray | np.generic | int | float):
            raise ValueError(
                f"{key}{jax.tree_util.keystr(path)} is no number or array; "
                "declare it with flax.struct.field(pytree_node=False)"
            )


def name_map(source: Any) -> str:
    """Returns what messages call a map or a scenario."""
    return str(source) if isinstance(source, str | Path) else f"a {type(source).__name__}"


def resolve_paths(folder: Path, maps: Any) -> Any:
    """Makes the paths among one map or file, or a list of them, absolute."""
    if isinstance(maps, list | tuple):
        return [resolve_paths(folder, one) for one in maps]
    is_generated = is_builtin_map(maps) or is_towns(maps) or is_made_up(maps)
    if not isinstance(maps, str | Path) or maps == "" or is_generated:
        return maps
    path = as_path(maps, folder)
    is_name = config.is_bare_name(maps) or is_reference(maps)
    is_misspelt = is_name and not path.exists() and not as_path(maps).exists()
    return maps if is_misspelt else str(path.resolve())  # a name gets the nearest suggested
