"""Builds a `Model` from a scenario."""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim.config import flatten_lists
from jaxsim.datasets.entries import Entries
from jaxsim.errors import DoesNotFit, InputError, blaming
from jaxsim.policies.policy import as_policy
from jaxsim.road import RoadMap, conflicts
from jaxsim.road.survey import Survey
from jaxsim.scenario import goals, pooling, seating
from jaxsim.scenario.loading import Maps, load_maps, read_recordings, unpack_scenes
from jaxsim.scenario.missions import build_mission_tables, check_places
from jaxsim.scenario.params import conform_params
from jaxsim.scenario.schema import GroupSettings, Scenario, name_map
from jaxsim.scenario.settings import AgentMix
from jaxsim.scenario.spawn_points import Pool, find_spawn_points
from jaxsim.signals import actuation, programs, red_lights, speed_signs
from jaxsim.signals.control import SignalTables
from jaxsim.sim import observing
from jaxsim.sim.groups import AgentGroups, Group
from jaxsim.sim.missions import MissionTables
from jaxsim.sim.model import Model, TrafficSource
from jaxsim.sim.observing import uses_motion
from jaxsim.sim.params import EnvParams
from jaxsim.sim.rewards import DEFAULT_WEIGHTS, REWARD_TERMS
from jaxsim.sim.spawning import SpawnPoints
from jaxsim.state import RowLayout, Stops
from jaxsim.traffic.handover import Handover
from jaxsim.traffic.pilot import Pilot
from jaxsim.traffic.replay.building import build_replay_tables
from jaxsim.traffic.replay.casting import CASTS
from jaxsim.traffic.sources.demand import DemandTraffic
from jaxsim.traffic.sources.drawn import DrawnTraffic
from jaxsim.traffic.sources.learned import LearnedTraffic, index_goals
from jaxsim.traffic.sources.pedestrians import Pedestrians
from jaxsim.traffic.sources.recorded import RecordedTraffic, TrackNames
from jaxsim.traffic.sources.rule_based import RuleBasedSource, Rules
from jaxsim.traffic.sources.spawn_tables import build_spawn_tables
from jaxsim.vehicles import FrictionCircle, KinematicBicycle, population


class _World(NamedTuple):
    """The parts of a model that come from its maps and their files."""

    road: RoadMap
    names: tuple[str, ...]
    sources: list[TrafficSource]  # in the order of their rows
    tables: dict[str, Any]  # further fields of `Model`


def build_model(scenario: Scenario, forecast: float = 0.0) -> Model:
    """Reads a scenario's files, and returns the tables and parts that simulate it.

    Args:
        forecast: As in `pooling.list_entries`.
    """
    groups = _build_groups(scenario)
    if not scenario.has_scenes:
        if scenario.scenes.digest:
            raise InputError(f"{scenario.map} holds the run's logs no longer; give them as the map")
        world = _build_world(scenario, groups)
    elif (obstacle := pooling.find_obstacle(scenario)) is None:
        world = _load_pool(scenario, pooling.list_entries(scenario, forecast))
    else:
        world = _build_all_scenes(scenario, groups, obstacle)
    road = world.road
    sources: list[TrafficSource] = world.sources + [
        x.replace(name=name) for name, x in scenario.sources.items()
    ]
    if scenario.traffic.policy is not None:
        sources = _seat_traffic_policy(scenario, sources, groups, world)
    size = _find_largest_vehicle(scenario, groups, any(x.name == "drawn" for x in sources))
    layout = RowLayout(
        agents=scenario.num_agents,
        handover=scenario.handover.agents,
        sources=tuple((x.name, *x.count_rows()) for x in sources),
        long_vehicles=conflicts.is_long(*size) or any(x.has_long_vehicles() for x in sources),
        walking_agents=any("pedestrian" in dict(group.mix) for group in groups),
        has_cast=scenario.replay.take_over in CASTS and any(x.name == "replay" for x in sources),
    )
    _check_traffic(scenario, road, layout)
    # The drawn sources reset and step last, so that they can fit in round the others.
    traffic = sorted(sources, key=lambda x: {"replay": -1, "demand": 1, "drawn": 2}.get(x.name, 0))
    if any(isinstance(x, RuleBasedSource) and x.needs_plan() for x in sources):
        traffic.insert(0, Rules(name="rules"))
    hooks = [Handover(scenario.handover, name="handover")] if layout.handover else []
    model = Model(
        **world.tables,
        road=road,
        params=_build_params(scenario, len(world.names)),
        traffic=tuple(traffic),
        hooks=(*hooks, *(hook.replace(name=name) for name, hook in scenario.hooks.items())),
        maps=world.names,
        layout=layout,
        agent_groups=groups,
        dt=scenario.dt,
        decision_period=scenario.decision_period,
        actions_repeat=scenario.between_decisions == "repeat",
        max_steps=scenario.max_steps,
        respawn=scenario.respawn,
        not_moving_time=scenario.not_moving_time,
        keeps_motion=uses_motion(x for group in groups for _, x in group.sensors)
        or any(type(group.dynamics) not in (FrictionCircle, KinematicBicycle) for group in groups),
        reward_terms=tuple((REWARD_TERMS | scenario.reward_terms).items()),
        endings=tuple(name for name, ends in scenario.ends if ends),
    )
    return pooling.add_layers(pooling.mark_playable(model))


def _build_world(scenario: Scenario, groups: AgentGroups, names: tuple[str, ...] = ()) -> _World:
    maps = load_maps(scenario)
    maps = maps._replace(names=names or maps.names)
    recordings = read_recordings(scenario, maps.names)
    road = maps.road if scenario.ends.left_map else pooling.close_edges(maps.road)
    survey, size = Survey(road), _find_largest_vehicle(scenario, groups, any(maps.drawn))
    choices, missions, pools = _build_missions(scenario, road, survey, any(maps.drawn))
    pools = [] if recordings and scenario.replay.take_over in CASTS else pools
    has_demand = maps.timetable is not None
    points = find_spawn_points(road, survey, maps.names, pools, maps.drawn, size, has_demand)
    tables = {
        "spawn_points": points,
        "goals": jax.device_put(choices),
        "missions": missions,
        "signals": jax.device_put(_build_signals(maps, survey)),
        "speed_signs": jax.device_put(speed_signs.tabulate(road, maps.begins, scenario.dt)),
    }
    sources = _build_sources(scenario, maps, survey, points)
    if recordings:
        is_mixed = bool(sources or scenario.sources or scenario.handover.agents)
        files, options = (
            flatten_lists(scenario.tracks),
            pooling.choose_replay_options(scenario, is_mixed),
        )
        with blaming(name_map(files[0]) if len(files) == 1 else None):
            replay, ids = build_replay_tables(maps.road, recordings, scenario.begin, options)
        known = TrackNames(ids, max(map(len, recordings)))
        sources.append(RecordedTraffic(replay, is_mixed, scenario.reactive, known, name="replay"))
    return _World(road, maps.names, sources, tables)


def _build_all_scenes(scenario: Scenario, groups: AgentGroups, obstacle: str) -> _World:
    """Builds the scenes of logs as any maps are built, for a setting that pools do not serve."""
    (data := scenario.open_data_set()).check_usable()
    if len(data.scenes) > scenario.scenes.pool:
        raise InputError(
            f"with this {obstacle}, all {len(data.scenes):,} scenes must be held at once; "
            "raise scenes.pool to that, or choose fewer with scenes.limit"
        )
    pool = pooling.hold_all(data)
    world = _build_world(unpack_scenes(scenario, data), groups, pool.ids)
    return world._replace(tables=world.tables | {"scenes": pool})


def _load_pool(scenario: Scenario, entries: Entries) -> _World:
    """Loads the first pool of scenes. Its agents start on tracks, so it needs no drawn places."""
    loaded = pooling.load_first_pool(scenario, scenario.open_data_set(), entries)
    road = loaded.road if scenario.ends.left_map else pooling.close_edges(loaded.road)
    given = (scenario.missions, scenario.num_agents, None, scenario.seconds)
    tables = dict.fromkeys(("spawn_points", "goals", "speed_signs")) | {
        "missions": build_mission_tables(road, Survey(road), *given)[0],
        "signals": pooling.make_signals(loaded),
        "scenes": loaded.pool,
    }
    options = (bool(scenario.sources), scenario.reactive, TrackNames(()))
    names = tuple(f"scene {number}" for number in range(len(road.origins)))
    return _World(road, names, [RecordedTraffic(loaded.replay, *options, name="replay")], tables)


def _build_groups(scenario: Scenario) -> AgentGroups:
    whole: Any = {None: GroupSettings.model_construct(count=scenario.num_agents)}
    groups: list[Group] = []
    features: dict[str, Any] = {}
    for name, own in (scenario.groups or whole).items():
        first = groups[-1].rows.stop if groups else 0
        sensors = tuple((scenario.sensors if own.sensors is None else own.sensors).items())
        space = own.action or scenario.action
        entities = scenario.entities or space.reads_entities
        actions = space.bind(observing.describe_entities(sensors) if entities else {})
        rows, dynamics = range(first, first + own.count), own.dynamics or scenario.dynamics
        shares = AgentMix(**own.vehicle["mix"]) if "mix" in own.vehicle else scenario.vehicle.mix
        mix = tuple((kind, share) for kind, share in shares if share)
        mix = () if [kind for kind, _ in mix] == ["car"] else mix
        groups.append(Group(name, rows, actions, sensors, dynamics, entities, mix))
        features |= observing.describe_features(sensors)
    observing.check_noise(scenario.noise, features)
    return AgentGroups(tuple(groups))


def _build_missions(
    scenario: Scenario, road: RoadMap, survey: Survey, has_drawn_traffic: bool
) -> tuple[Stops | None, MissionTables | None, list[Pool]]:
    """Returns the goals that can be drawn, the missions, and where their agents can start."""
    missions, choices, prospects = scenario.missions, None, None
    for undealt in scenario.mission[len(missions) or len(scenario.mission) :]:
        check_places(road, survey, undealt)
    if has_drawn_traffic or any(x.draws for x in missions):
        length = next((x for x in scenario.mission if x.draws), scenario.mission[0]).length
        choices, prospects = goals.choose_goals(survey, *length)
    try:
        given = (missions, scenario.num_agents, prospects, scenario.seconds)
        return choices, *build_mission_tables(road, survey, *given)
    except InputError as error:  # each is of a place that the map lacks, or cannot route to
        raise DoesNotFit(str(error), "mission") from None


def _build_sources(
    scenario: Scenario, maps: Maps, survey: Survey, points: SpawnPoints
) -> list[TrafficSource]:
    """Returns the sources of the demand and of what is drawn, in the order of their rows."""
    sources: list[TrafficSource] = []
    if (drawn := max(maps.drawn)) or maps.timetable is not None:
        where = (scenario.traffic.clearance, scenario.traffic.radius)
        tables = build_spawn_tables(
            maps.road, survey, points, len(scenario.missions), drawn, *where
        )
    if maps.timetable is not None:
        sources.append(DemandTraffic(maps.timetable, tables, maps.demand_rows, name="demand"))
    if drawn:
        wanted = None if min(maps.drawn) == drawn else jnp.float32(maps.drawn)
        sources.append(DrawnTraffic(tables, wanted, drawn, name="drawn"))
    if scenario.num_pedestrians:
        if not any(graph.crossings for graph in maps.road.graphs):
            cause = f"{', '.join(maps.names)}: pedestrians need crossings, and there are none"
            raise DoesNotFit(cause, "num_pedestrians")
        sources.append(Pedestrians(scenario.num_pedestrians, name="pedestrians"))
    return sources


def _seat_traffic_policy(
    scenario: Scenario, sources: list[TrafficSource], groups: AgentGroups, world: _World
) -> list[TrafficSource]:
    """Returns the sources with `traffic.policy` at the wheel of its share of the drawn vehicles.

    Where there are none, it drives the recorded vehicles that leave their recording.
    """
    by_name: dict[str, Any] = {source.name: source for source in sources}
    old = by_name.get("drawn", by_name.get("replay") if scenario.reactive else None)
    if old is None:
        raise InputError("traffic.policy drives drawn traffic; beside a demand, set traffic.drawn")
    if not (count := old.count_rows()[0]):
        return sources
    try:
        actor = as_policy(scenario.traffic.policy).get_actor(None)
        period = seating.find_period(actor.policy_spec, scenario.dt)
        learned = max(1, round(scenario.traffic.share * count))
        rows = range(period * math.ceil(learned / period))
        like = dataclasses.replace(
            groups.groups[0], name=None, rows=rows, dynamics=FrictionCircle(), mix=()
        )
        group = seating.equip_group(like, actor.policy_spec)
    except InputError as error:
        raise InputError(f"traffic.policy: {error}") from None
    pilot = Pilot(actor, group, period, old.name, learned, count)
    if old.name == "drawn":
        goals = index_goals(world.tables["goals"], len(world.road.tables.lanes.length))
        new = LearnedTraffic(old.tables, old.wanted, count, pilot, goals, name="drawn")
    else:
        new = old.replace(pilot=pilot)
    return [new if x is old else x for x in sources]


def _build_signals(maps: Maps, survey: Survey) -> SignalTables | None:
    if not maps.road.traits.has_signals:
        return None
    return SignalTables(
        cycle_positions=jnp.asarray(
            programs.find_cycle_positions([x.signals for x in maps.road.graphs], maps.begins)
        ),
        starts_anywhere=~jnp.asarray(maps.has_clock),
        stop_lines=red_lights.find_stop_lines(survey),
        controllers=actuation.tabulate(maps.road.graphs),
    )


def _check_traffic(scenario: Scenario, road: RoadMap, layout: RowLayout) -> None:
    """Refuses a world with nobody in it, and hand-over zones that could take no car."""
    if not layout.total or (layout.handover and not layout.traffic):
        raise InputError(
            "the files have no departures or tracks between begin and end, so there is no traffic"
        )
    for zone in scenario.handover.zones:
        if zone.follow is not None and zone.follow >= layout.wheeled:
            raise InputError(f"handover: there is no vehicle {zone.follow} to follow")
        reach = zone.radius or np.hypot(*(zone.size or (0, 0))) / 2
        bounds = [graph.bounds for graph in road.graphs]
        beyond = [np.maximum(low - zone.centre, zone.centre - high).max() for low, high in bounds]
        if zone.follow is None and min(beyond) > reach:
            raise InputError(
                f"handover: the zone at {zone.centre} is off the map; "
                "zones are in local coordinates, which are the file's less road.origin"
            )


def _find_largest_vehicle(
    scenario: Scenario, groups: AgentGroups, has_drawn_traffic: bool
) -> tuple[float, float]:
    """Returns the length and the width that the spawn points must hold."""
    own = [group.vehicle for group in scenario.groups.values()]
    ranges = [scenario.vehicle.model_dump() | changes for changes in [{}, *own]]
    sizes = [(one["length"][1], one["width"][1]) for one in ranges]
    sizes += [population.BODIES[kind][:2] for x in groups for kind, _ in x.mix if kind != "car"]
    if has_drawn_traffic:
        sizes += [population.BODIES[kind][:2] for kind, share in scenario.traffic.mix if share]
    length, width = map(max, zip(*sizes, strict=True))
    return length, width


def _build_params(scenario: Scenario, maps: int) -> EnvParams:
    if scenario.map_weights is not None and len(scenario.map_weights) != maps:
        raise InputError(f"map_weights needs one weight for each of the {maps} maps")
    weights = DEFAULT_WEIGHTS | dict.fromkeys(scenario.reward_terms, 1.0) | scenario.reward
    each_agent = (max(scenario.num_agents, 1), 1)
    defaults: Any = {
        "reward": {k: x for k, x in weights.items() if not isinstance(x, tuple)},
        "reward_ranges": {k: np.tile(x, each_agent) for k, x in weights.items() if np.ndim(x)},
        "vehicle": scenario.vehicle.model_dump(exclude={"mix"}),
        "groups": {
            name: {key: x for key, x in group.vehicle.items() if key != "mix"}
            for name, group in scenario.groups.items()
        },
        "map_weights": scenario.map_weights or (1.0,) * maps,
        "noise": scenario.noise,
        "start_speed": scenario.start.speed,
        "driver": scenario.driver.model_dump(),
        "mix": scenario.traffic.mix.model_dump(),
        "density": scenario.traffic.density,
    }
    return conform_params(EnvParams(**defaults), EnvParams(**defaults))
