"""Builds a `Model` from a scenario."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim.config import flatten_lists
from jaxsim.errors import DoesNotFit, InputError, blaming
from jaxsim.policies.policy import as_policy
from jaxsim.road import RoadMap, conflicts
from jaxsim.road.survey import Survey
from jaxsim.scenario import goals, seating
from jaxsim.scenario.loading import Maps, load_maps, read_recordings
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
from jaxsim.traffic.replay.tables import build_replay_tables
from jaxsim.traffic.sources.demand import DemandTraffic
from jaxsim.traffic.sources.drawn import DrawnTraffic
from jaxsim.traffic.sources.learned import LearnedTraffic, index_goals
from jaxsim.traffic.sources.pedestrians import Pedestrians
from jaxsim.traffic.sources.recorded import RecordedTraffic
from jaxsim.traffic.sources.rule_based import RuleBasedSource, Rules
from jaxsim.traffic.sources.spawn_tables import build_spawn_tables
from jaxsim.vehicles import FrictionCircle, KinematicBicycle, population


def build_model(scenario: Scenario) -> Model:
    """Reads a scenario's files, and returns the tables and parts that simulate it."""
    groups, maps = _build_groups(scenario), load_maps(scenario)
    road, sensors = maps.road, [sensor for group in groups for _, sensor in group.sensors]
    if not scenario.ends.left_map:  # then the built-in drivers stop at the edge, too
        lanes = road.tables.lanes.replace(leaves_map=jnp.zeros_like(road.tables.lanes.leaves_map))
        road = road.replace(tables=road.tables.replace(lanes=lanes))
    survey, size = Survey(road), _find_largest_vehicle(scenario, groups, any(maps.drawn))
    choices, missions, pools = _build_missions(scenario, road, survey, any(maps.drawn))
    has_demand = maps.timetable is not None
    points = find_spawn_points(road, survey, maps.names, pools, maps.drawn, size, has_demand)
    sources = _build_sources(scenario, maps, survey, points)
    if scenario.traffic.policy is not None:
        sources = _seat_traffic_policy(scenario, sources, groups, choices, len(survey.lanes.length))
        road = seating.add_layers(road, [x for _, x in _get_drawn(sources).group.sensors])
    layout = RowLayout(
        agents=scenario.num_agents,
        handover=scenario.handover.agents,
        sources=tuple((x.name, *x.count_rows()) for x in sources),
        long_vehicles=conflicts.is_long(*size) or any(x.has_long_vehicles() for x in sources),
        walking_agents=any("pedestrian" in dict(group.mix) for group in groups),
    )
    _check_traffic(scenario, road, layout)
    # The drawn sources reset and step last, so that they can fit in round the others.
    traffic = sorted(sources, key=lambda x: {"replay": -1, "demand": 1, "drawn": 2}.get(x.name, 0))
    if any(isinstance(x, RuleBasedSource) and x.needs_plan() for x in sources):
        traffic.insert(0, Rules(name="rules"))
    hooks = [Handover(scenario.handover, name="handover")] if layout.handover else []
    return Model(
        road=seating.add_layers(road, sensors),
        params=_build_params(scenario, len(maps.names)),
        traffic=tuple(traffic),
        hooks=(*hooks, *(hook.replace(name=name) for name, hook in scenario.hooks.items())),
        spawn_points=points,
        goals=jax.device_put(choices),
        missions=missions,
        signals=jax.device_put(_build_signals(maps, survey)),
        speed_signs=jax.device_put(speed_signs.tabulate(road, maps.begins, scenario.dt)),
        maps=maps.names,
        layout=layout,
        agent_groups=groups,
        dt=scenario.dt,
        decision_period=scenario.decision_period,
        actions_repeat=scenario.between_decisions == "repeat",
        max_steps=scenario.max_steps,
        respawn=scenario.respawn,
        not_moving_time=scenario.not_moving_time,
        keeps_motion=uses_motion(sensors)
        or any(type(group.dynamics) not in (FrictionCircle, KinematicBicycle) for group in groups),
        reward_terms=tuple((REWARD_TERMS | scenario.reward_terms).items()),
        endings=tuple(name for name, ends in scenario.ends if ends),
    )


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
    """Returns the traffic sources that own rows, in the order of those rows."""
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
    if recordings := read_recordings(scenario, maps.names):
        settings = scenario.replay
        reactive = np.inf if settings.reactive is True else float(settings.reactive)
        is_mixed = bool(sources or scenario.sources or scenario.handover.agents)
        options = (scenario.num_agents, settings.take_over, reactive, is_mixed or reactive > 0)
        files = flatten_lists(scenario.tracks)
        with blaming(name_map(files[0]) if len(files) == 1 else None):
            replay = build_replay_tables(
                maps.road, recordings, scenario.begin, scenario.dt, *options
            )
        sources.append(RecordedTraffic(replay, is_mixed, name="replay"))
    return sources + [source.replace(name=name) for name, source in scenario.sources.items()]


def _get_drawn(sources: list[TrafficSource]) -> Any:
    return next((source for source in sources if source.name == "drawn"), None)


def _seat_traffic_policy(
    scenario: Scenario, sources: list[TrafficSource], groups: AgentGroups, goals: Any, lanes: int
) -> list[TrafficSource]:
    """Returns the sources with `traffic.policy` at the wheel of its share of the drawn vehicles."""
    if (drawn := _get_drawn(sources)) is None:
        raise InputError("traffic.policy drives drawn traffic; beside a demand, set traffic.drawn")
    try:
        actor = as_policy(scenario.traffic.policy).get_actor(None)
        period = seating.find_period(actor.policy_spec, scenario.dt)
        learned = max(1, round(scenario.traffic.share * drawn.count))
        rows = range(period * math.ceil(learned / period))
        like = dataclasses.replace(
            groups.groups[0], name=None, rows=rows, dynamics=FrictionCircle(), mix=()
        )
        group = seating.equip_group(like, actor.policy_spec)
    except InputError as error:
        raise InputError(f"traffic.policy: {error}") from None
    more = (actor, index_goals(goals, lanes), group, period, learned)
    source = LearnedTraffic(drawn.tables, drawn.wanted, drawn.count, *more, name="drawn")
    return [source if x is drawn else x for x in sources]


def _build_signals(maps: Maps, survey: Survey) -> SignalTables | None:
    if not maps.road.metadata.has_signals:
        return None
    return SignalTables(
        cycle_positions=jnp.asarray(programs.find_cycle_positions(maps.road.graphs, maps.begins)),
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
