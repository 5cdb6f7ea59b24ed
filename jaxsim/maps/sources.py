"""Turns a name or a file into a lane graph."""

import os
import warnings
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from jaxsim.errors import InputError, blaming, unknown_name
from jaxsim.files import FileName, as_path, as_paths
from jaxsim.logs.collection import is_logs, read_all_scenes, read_one_scene
from jaxsim.logs.scene import Scene
from jaxsim.maps.builtin import BUILTIN_MAPS, build_builtin, is_builtin_map
from jaxsim.maps.formats.sumo import VEHICLE_CLASSES, is_sumocfg, read_sumo, read_sumocfg
from jaxsim.maps.graph import LaneGraph
from jaxsim.reading.checks import as_number
from jaxsim.reading.limits import MAX_TIME
from jaxsim.reading.report import Report
from jaxsim.reading.xml_file import read_root_tag, read_xml

MapSource = str | os.PathLike[str] | LaneGraph

# A file's format is told by its root element, whatever the file is called. Each module has
# `read(root, vehicle_class, report)`, and is imported when it is first needed.
READERS = {"OpenDRIVE": "opendrive", "commonRoad": "commonroad", "osm": "osm"}


def read_map(
    source: MapSource,
    *,
    vehicle_class: str = "passenger",
    additional: Sequence[FileName] = (),
    other_classes: Sequence[str] = (),
    begin: float | None = None,
    signals_off: bool = False,
) -> LaneGraph:
    """Returns the lane graph of a built-in map, a map file, a `.sumocfg` or a log of one scene.

    It has the lanes that are open to `vehicle_class` or to any of `other_classes`. SUMO's
    `additional` files bring signal programs, speed signs and closures, in their order, after those
    of a `.sumocfg`. Those in force at the time `begin` apply. With `signals_off`, a SUMO network's
    junctions go by their right of way alone.
    """
    if not isinstance(source, str | os.PathLike | LaneGraph):
        raise InputError(f"a map is a name, a path or a LaneGraph, not a {type(source).__name__}")
    classes = (other_classes,) if isinstance(other_classes, str) else other_classes
    for name in (vehicle_class, *classes):
        if name not in VEHICLE_CLASSES:
            raise unknown_name("vehicle class", name, VEHICLE_CLASSES)
    files = as_paths(additional)
    if isinstance(source, LaneGraph):
        return _refuse_additional(source, files, "a LaneGraph")
    if isinstance(source, str) and (graph := build_builtin(source)) is not None:
        return _refuse_additional(graph, files, f"the built-in map {source!r}")
    if is_logs(source):
        graph = _build_logged(source, read_one_scene(source), vehicle_class)
        return _refuse_additional(graph, files, str(source))
    if is_sumocfg(source):
        config = read_sumocfg(source)
        config.warn_of_unsimulated(source)
        source, files = config.net, [*config.additional, *files]
        begin = config.begin if begin is None else begin
        signals_off = signals_off or config.signals_off
    path = as_path(source)
    if not path.exists() and not path.suffix and len(path.parts) <= 1:
        raise unknown_name("map", str(source), BUILTIN_MAPS)
    report, time = Report(), as_number("begin", begin or 0.0, MAX_TIME)
    with blaming(source), report.explaining():
        if ".csv" in path.name.lower() and path.is_file() and not read_root_tag(path):
            raise InputError("a table of tracks holds no map; give a map, and this file as tracks")
        root = read_xml(path)
        if root.tag == "net":
            graph = read_sumo(root, vehicle_class, report, classes, files, time, signals_off)
        elif root.tag in READERS:
            reader = import_module(f"jaxsim.maps.formats.{READERS[root.tag]}")
            graph = reader.read(root, vehicle_class, report)
        else:
            known = ", ".join(f"<{tag}>" for tag in ("net", *READERS))
            raise InputError(f"not a map: the root element is <{root.tag}>, not one of {known}")
    if graph.warnings:
        warnings.warn(f"{source}: {'; '.join(graph.warnings)}", stacklevel=2)
    return graph if root.tag == "net" else _refuse_additional(graph, files, str(source))


def read_logged_maps(source: MapSource, vehicle_class: str) -> list[LaneGraph]:
    """Returns the map of each scene if `source` is driving logs, and else none."""
    if is_builtin_map(source) or not is_logs(source):
        return []
    return [_build_logged(source, scene, vehicle_class) for scene in read_all_scenes(source)]


def _build_logged(source: MapSource, scene: Scene, vehicle_class: str) -> LaneGraph:
    from jaxsim.maps.formats.logged import build_scene_graph

    with blaming(source):
        return build_scene_graph(scene.map, vehicle_class)


def _refuse_additional(graph: LaneGraph, additional: list[Path], name: str) -> LaneGraph:
    if additional:
        raise InputError(f"{additional[0]}: additional files need a SUMO network, not {name}")
    return graph
