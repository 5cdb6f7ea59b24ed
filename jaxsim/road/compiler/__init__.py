"""Compiles a lane graph into tables, on the host. It runs only when the cache has no copy."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from jaxsim.maps import LaneGraph
from jaxsim.road.compiler import (
    candidates,
    curves,
    decks,
    junctions,
    overlaps,
    routing,
    shared_lanes,
    signals,
    size,
    surface,
    topology,
)
from jaxsim.road.compiler.centrelines import Centrelines
from jaxsim.road.compiler.tiling import Tiling
from jaxsim.road.tables import Bins, Cells, Lanes, Maps, Tables, Tiles, make_table

EXACT_BEYOND_LANE = 4.0  # metres from a lane's edge within which `locate` is exact


def compile_tables(graph: LaneGraph) -> Tables:
    """Returns the tables of one map, compiled from its lane graph in local coordinates."""
    lines = Centrelines(graph)
    size.check_crowding(graph, lines)
    speed_limit = np.array([lane.speed_limit for lane in graph.lanes], float)
    with ThreadPoolExecutor(1) as beside:  # shapely lets other threads run
        paving = beside.submit(surface.get_drivable_area, graph, lines)
        links, can_take = topology.build_links(graph, lines)
        curve_speed = curves.compute_curve_speeds(graph, lines)
        entry_speed = curve_speed[lines.first_bin]
        deck = decks.find_decks(graph, lines)
        aside = overlaps.keep_aside(graph, lines, deck)
        rules = junctions.compile_rules(
            graph, lines, links, np.minimum(entry_speed, speed_limit), aside
        )
    paved = paving.result()

    reach = EXACT_BEYOND_LANE + lines.width.max() / 2
    tiling = Tiling(lines, paved, reach)
    # Maps that state their area are those of logged scenes, of which a device holds hundreds.
    nearest, covering = candidates.build_lists(
        tiling, lines, links["entry_road"], reach, compact=bool(graph.drivable_area)
    )
    surface_of_cell, surface_lists = surface.build_lists(tiling, paved)
    return Tables(
        lanes=make_table(
            Lanes,
            length=lines.lane_length,
            speed_limit=speed_limit,
            in_junction=lines.in_junction,
            backwards=lines.backwards(),
            first_bin=lines.first_bin,
            entry_speed=entry_speed,
            safe_entry_speed=curves.limit_entry_speeds(
                np.minimum(entry_speed, speed_limit), lines.lane_length, links["turns"]
            ),
            **links,
            **rules.lane_columns,
            **shared_lanes.find_sections(graph, lines, links["exit_lane"]),
        ),
        segments=lines.segments(links["abreast"]),
        bins=make_table(
            Bins,
            segment=lines.packed_bins(),
            curve_speed=curve_speed,
            deck=deck,
            aside=rules.aside,
            no_change=overlaps.find_no_change(graph, lines).astype(np.uint8),
        ),
        maps=make_table(
            Maps,
            x=[tiling.corner[0]],
            y=[tiling.corner[1]],
            columns=[tiling.columns],
            rows=[tiling.rows],
            reach=[reach],
            first_tile=[0],
            first_lane=[0],
            first_program=[0],
            first_crossing=[len(rules.movements.length) - 2 * len(graph.crossings)],
            crossings=[len(graph.crossings)],
        ),
        tiles=make_table(Tiles, first_cell=tiling.first_cell),
        cells=make_table(Cells, nearest=nearest[0], covering=covering[0], surface=surface_of_cell),
        nearest=nearest[1],
        covering=covering[1],
        surface=surface_lists,
        movements=rules.movements,
        conflicts=rules.conflicts,
        **routing.build_route_tables(lines, links, can_take, speed_limit),
        **signals.build_signal_tables(graph),
    )
