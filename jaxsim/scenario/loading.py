"""Reads the files that a scenario names: its maps, their demand, and their recordings."""

import warnings
from functools import cache
from math import floor
from typing import Any, NamedTuple

import numpy as np

from jaxsim import config
from jaxsim.config import as_list, flatten_lists
from jaxsim.datasets.selection import DataSet
from jaxsim.errors import InputError
from jaxsim.logs.sources import has_tracks
from jaxsim.maps import Recording, read_recording
from jaxsim.maps.formats.sumo import is_sumocfg
from jaxsim.maps.formats.sumo.config import read_sumocfg
from jaxsim.road import RoadMap, load_map
from jaxsim.road.roadmap import join_maps
from jaxsim.scenario.schema import Scenario, name_map
from jaxsim.scenario.settings import SumoSettings
from jaxsim.traffic.demand import sizing
from jaxsim.traffic.demand.records import DemandOptions
from jaxsim.traffic.demand.timetable import MapDemand, Timetable, build_timetable

EARLY = 300.0  # seconds; demand that starts later than this moves the clock on to its start


class Maps(NamedTuple):
    """A scenario's maps, with what the files say of each."""

    road: RoadMap  # it holds the demand's routes too
    names: tuple[str, ...]
    begins: list[float]  # the time on each map's clock at a reset
    has_clock: list[bool]  # the signals start at that time, and not at a drawn one
    timetable: Timetable | None
    demand_rows: int
    drawn: list[int]  # the vehicles to draw on each map


def load_maps(scenario: Scenario) -> Maps:
    """Loads the maps. In a list, each `.sumocfg` brings its own demand, times and options."""
    sources = as_list(scenario.map)
    own = [scenario]
    if any(map(is_sumocfg, sources)):
        own = [_narrow_to(scenario, source) for source in sources]
    if scenario.demand and len(getattr(scenario.map, "graphs", sources)) > 1:
        raise InputError("demand files need a single map; in a list, give each map as a .sumocfg")
    loaded, unroutable = zip(*map(_load_with_demand, own), strict=True)
    road = join_maps([one.road for one in loaded])
    names = tuple(map(name_map, sources))
    if isinstance(scenario.map, RoadMap):
        names = tuple(f"map {index}" for index in range(len(road.graphs)))
    demands = {index: one for index, one in enumerate(loaded) if one.departures}
    timetable, rows = None, 0
    if demands:
        road, timetable = build_timetable(road, demands, scenario.dt)
        timetable = timetable.replace(unroutable=sum(unroutable))
        rows = max(_count_demand_rows(scenario, demand) for demand in demands.values())
    copies = len(names) // len(own)
    drawn = [
        one.traffic.drawn if one.demand or one.num_traffic == "auto" else one.num_traffic
        for one in own
    ]
    has_clock = [one.begin is not None or bool(one.demand) for one in own]
    begins = [one.begin for one in loaded]
    return Maps(road, names, begins * copies, has_clock * copies, timetable, rows, drawn * copies)


def unpack_scenes(scenario: Scenario, data: DataSet) -> Scenario:
    """Returns the scenario with the lane graphs and recordings of its scenes as its own."""
    read = cache(data.store.read)
    changes: dict[str, Any] = {"map": [read(scene.map) for scene in data.scenes]}
    if scenario.replays_its_scenes:
        changes["tracks"] = tuple(read(scene.recording) for scene in data.scenes)
    return scenario.model_copy(update=changes)


def read_recordings(scenario: Scenario, names: tuple[str, ...]) -> list[list[Recording]] | None:
    """Returns the recordings of each map, or None if they hold neither tracks nor problems."""
    if not scenario.tracks:
        return None
    sources = [scenario.tracks] if len(names) == 1 else scenario.tracks
    if len(sources) != len(names):
        raise InputError(f"tracks needs a source, or a list, for each of the {len(names)} maps")
    found = []
    for own, name in zip(sources, names, strict=True):
        # Among several maps that stand for their own tracks, some may have none.
        has_none = str(own) == name and not has_tracks(own)
        found.append([] if has_none else list(map(read_recording, flatten_lists(own))))
    if sum(map(len, found)) > 1 and not isinstance(scenario.replay.take_over, str):
        raise InputError("replay: with several recordings, choose the tracks with Start(track=...)")
    if not any(x.tracks or x.problems for own in found for x in own):
        return None
    return [own or [Recording(())] for own in found]


def _narrow_to(scenario: Scenario, source: Any) -> Scenario:
    """Returns the scenario of one map in a list. What the scenario itself sets comes first."""
    if not is_sumocfg(source):
        return scenario.model_copy(update={"map": source})
    given = read_sumocfg(source)
    given.warn_of_unsimulated(source)
    options = given.options | scenario.sumo.model_dump(exclude_defaults=True)
    own = {
        "map": given.net,
        "demand": given.routes if scenario.num_traffic else (),
        "additional": (*given.additional, *scenario.additional),
        "begin": given.begin if scenario.begin is None else scenario.begin,
        "end": given.end if scenario.end is None else scenario.end,
        "sumo": config.validate(SumoSettings, options),
        "retime_signals": scenario.retime_signals and not given.routes and given.begin is None,
    }
    return scenario.model_copy(update=own)


def _load_with_demand(scenario: Scenario) -> tuple[MapDemand, int]:
    """Returns the scenario's map with its departures, and how many of those have no route."""
    files, begin = None, scenario.begin
    if scenario.demand:
        from jaxsim.traffic.demand.sumo_files import read_demand

        options = DemandOptions(**scenario.sumo.model_dump(exclude={"seed", "signals_off"}))
        files = read_demand([*scenario.additional, *scenario.demand], options)
        if begin is None:
            begin = floor(first) if (first := files.first_departure or 0.0) > EARLY else 0.0
    begin = begin or 0.0
    if not isinstance(road := scenario.map, RoadMap):
        road = load_map(
            road,
            vehicle_class=scenario.vehicle_class,
            additional=scenario.additional,
            other_classes=files.vehicle_classes if files else (),
            retime_signals=scenario.retime_signals,
            begin=begin,
            signals_off=scenario.sumo.signals_off,
        )
    elif scenario.additional:
        raise InputError("additional files are read with the map; pass them to load_map")
    elif scenario.sumo.signals_off:
        raise InputError("sumo.signals_off applies as the map is read; pass it to load_map")
    if files is None:
        return MapDemand(road, (), begin), 0
    span = (begin, scenario.end, scenario.sumo.seed, road.origin.tolist())
    return MapDemand(road, files.draw_departures(road.graphs[0], *span), begin), files.unroutable


def _count_demand_rows(scenario: Scenario, demand: MapDemand) -> int:
    # A world with agents that do not respawn restarts when their time is up.
    restarts = scenario.missions and not scenario.respawn
    until = demand.begin + scenario.seconds if restarts else np.inf
    undelayed, ample = sizing.count_peaks(demand.road.graphs[0], demand.departures, until)
    rows = ample if scenario.num_traffic == "auto" else scenario.num_traffic
    if rows < undelayed:
        warnings.warn(
            f"num_traffic is {rows}, but the demand has about {undelayed} vehicles at one time, "
            'so departures will wait; "auto" sizes it from the demand',
            stacklevel=2,
        )
    return rows
