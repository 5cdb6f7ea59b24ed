"""The `map` command."""

import os
import warnings
from argparse import Namespace
from itertools import count
from pathlib import Path

import jax
import numpy as np

from jaxsim.cli.output import Result
from jaxsim.errors import InputError
from jaxsim.files import as_path
from jaxsim.logs.collection import read_one_scene
from jaxsim.maps import Recording, read_map, read_recording
from jaxsim.maps.collection import holds_scenes, is_folder, is_towns
from jaxsim.reading.xml_file import read_root_tag
from jaxsim.road import load_map
from jaxsim.viz.frames import is_map_picture, save_map_picture


def describe_map(options: Namespace) -> Result:
    """Summarise a map, and draw it."""
    from jaxsim.maps.faults import count_parts, find_faults

    if (is_folder(options.file) and not holds_scenes(options.file)) or is_towns(options.file):
        raise InputError(f"{options.file}: jaxsim map describes one map at a time")
    with warnings.catch_warnings(action="ignore"):  # the report has them
        road = load_map(read_map(options.file, vehicle_class=options.vehicle_class))
        has_tracks = read_root_tag(as_path(options.file)) == "commonRoad"
        recording = read_recording(options.file) if has_tracks else Recording(())
        if holds_scenes(options.file):
            recording = read_one_scene(options.file).recording
    (graph,) = road.graphs
    picture = options.out or _find_free_name(Path(options.file).name.partition(".")[0])
    save_map_picture(graph, picture)
    limits = [lane.speed_limit for lane in graph.lanes]
    closed = [f"{len(x)} roads closed to {graph.vehicle_class}" for x in [graph.omitted_roads] if x]
    return {
        "map": options.file,
        **count_parts(graph),
        "lane_km": sum(lane.length for lane in graph.lanes) / 1000,
        "extent_metres": np.ptp(graph.bounds, axis=0).tolist(),
        "origin": road.origin.tolist(),
        "speed_limits": [min(limits), max(limits)],
        "drives_on": "left" if graph.left_hand else "right",
        "has_heights": any(lane.heights is not None for lane in graph.lanes),
        "tracks": len(recording.tracks),
        "planning_problems": len(recording.problems),
        "table_megabytes": sum(table.nbytes for table in jax.tree.leaves(road)) / 1e6,
        "picture": picture,
        "ignored": [*graph.ignored, *closed],
        "derived": [*graph.derived, *recording.derived],
        "warnings": [*graph.warnings, *recording.warnings],
        "looks_wrong": find_faults(graph),
    }


def _find_free_name(stem: str) -> str:
    """Gives NAME.png, or NAME-2.png and so on, passing over any file that is not our own."""
    names = (f"{stem}{f'-{n}' if n > 1 else ''}.png" for n in count(1))
    return next(x for x in names if not os.path.lexists(x) or is_map_picture(Path(x)))
