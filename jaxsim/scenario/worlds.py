"""Builds the parts of a model that come from its maps: the road, its tables and its traffic."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxsim.config import flatten_lists
from jaxsim.datasets.entries import Entries
from jaxsim.errors import DoesNotFit, InputError, blaming
from jaxsim.road import RoadMap
from jaxsim.road.survey import Survey
from jaxsim.scenario import goals, pooling
from jaxsim.scenario.loading import Maps, load_maps, read_recordings, unpack_scenes
from jaxsim.scenario.missions import build_mission_tables, check_places
from jaxsim.scenario.schema import Scenario, name_map
from jaxsim.scenario.spawn_points import Pool, find_spawn_points
from jaxsim.signals import actuation, programs, red_lights, speed_signs
from jaxsim.signals.control import SignalTables
from jaxsim.sim.groups import AgentGroups
from jaxsim.sim.missions import MissionTables
from jaxsim.sim.model import TrafficSource
from jaxsim.sim.spawning import SpawnPoints
from jaxsim.state import Stops
from jaxsim.traffic.replay.building import build_replay_tables
from jaxsim.traffic.replay.casting import CASTS
from jaxsim.traffic.sources.demand import DemandTraffic
from jaxsim.traffic.sources.drawn import DrawnTraffic
from jaxsim.traffic.sources.pedestrians import Pedestrians
from jaxsim.traffic.sources.recorded import RecordedTraffic, TrackNames
from jaxsim.traffic.sources.spawn_tables import build_spawn_tables
from jaxsim.vehicles import population


class World(NamedTuple):
    """The parts of a model that come from its maps and their files."""

    road: RoadMap
    names: tuple[str, ...]
    sources: list[TrafficSource]  # in the order of their rows
    tables: dict[str, Any]  # further fields of `Model`


def build_world(scenario: Scenario, groups: AgentGroups, forecast: float) -> World:
    """Reads a scenario's maps or driving logs. `forecast` is as in `pooling.list_entries`."""
    if not scenario.has_scenes:
        if scenario.scenes.digest:
            raise InputError(f"{scenario.map} holds the run's logs no longer; give them as the map")
        return _build_maps(scenario, groups)
    if (obstacle := pooling.find_obstacle(scenario)) is None:
        return _load_pool(scenario, pooling.list_entries(scenario, forecast))
    return _build_all_scenes(scenario, groups, obstacle)


def _build_maps(scenario: Scenario, groups: AgentGroups, names: tuple[str, ...] = ()) -> World:
    maps = load_maps(scenario)
    maps = maps._replace(names=names or maps.names)
    recordings = read_recordings(scenario, maps.names)
    road = maps.road if scenario.ends.left_map else pooling.close_edges(maps.road)
    survey, size = Survey(road), find_largest_vehicle(scenario, groups, any(maps.drawn))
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
        is_mixed = bool(sources or scenario.sources or scenario.script or scenario.handover.agents)
        files, options = (
            flatten_lists(scenario.tracks),
            pooling.choose_replay_options(scenario, is_mixed),
        )
        with blaming(name_map(files[0]) if len(files) == 1 else None):
            replay, ids = build_replay_tables(maps.road, recordings, scenario.begin, options)
        known = TrackNames(ids, max(map(len, recordings)))
        sources.append(RecordedTraffic(replay, is_mixed, scenario.reactive, known, name="replay"))
    return World(road, maps.names, sources, tables)


def _build_all_scenes(scenario: Scenario, groups: AgentGroups, obstacle: str) -> World:
    """Builds the scenes of logs as any maps are built, for a setting that pools do not serve."""
    (data := scenario.open_data_set()).check_usable()
    if len(data.scenes) > scenario.scenes.pool:
        raise InputError(
            f"with this {obstacle}, all {len(data.scenes):,} scenes must be held at once; "
            "raise scenes.pool to that, or choose fewer with scenes.limit"
        )
    pool = pooling.hold_all(data)
    world = _build_maps(unpack_scenes(scenario, data), groups, pool.ids)
    return world._replace(tables=world.tables | {"scenes": pool})


def _load_pool(scenario: Scenario, entries: Entries) -> World:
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
    return World(road, names, [RecordedTraffic(loaded.replay, *options, name="replay")], tables)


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


def find_largest_vehicle(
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
