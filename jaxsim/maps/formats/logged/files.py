"""Reads the map files that lie beside tracks, and remembers the last few."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from jaxsim.errors import FileError, InputError, blaming
from jaxsim.logs.scene import MapFile
from jaxsim.maps.formats import commonroad, opendrive, osm
from jaxsim.maps.graph import LaneGraph
from jaxsim.reading.checks import as_point
from jaxsim.reading.report import Report
from jaxsim.reading.xml_file import read_xml

READERS = {"osm": osm.read, "OpenDRIVE": opendrive.read, "commonRoad": commonroad.read}
REMEMBERED = 8  # thousands of scenes share one map, and they come in order of their files


def read_map_file(map: MapFile, vehicle_class: str) -> LaneGraph:
    """Returns the file's graph, moved by its shift. The same file gives the same object."""
    try:
        changed = map.path.stat().st_mtime_ns
    except OSError as error:
        raise FileError(f"{map.path}: cannot be read ({error.strerror})") from None
    shift = as_point("the shift of a map", map.shift)
    return _read(map.path.absolute(), changed, shift, vehicle_class)


@lru_cache(REMEMBERED)
def _read(path: Path, _changed: int, shift: tuple[float, float], vehicle_class: str) -> LaneGraph:
    report = Report()
    with blaming(path), report.explaining():
        root = read_xml(path)
        if root.tag not in READERS:
            known = ", ".join(f"<{tag}>" for tag in READERS)
            raise InputError(f"not a map: the root element is <{root.tag}>, not one of {known}")
        graph = READERS[root.tag](root, vehicle_class, report)
        return graph.move(lambda points: points + np.array(shift), None) if any(shift) else graph
