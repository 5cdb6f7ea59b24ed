"""Turns a name or a file into a lane graph."""

import os
from collections.abc import Callable
from pathlib import Path
from xml.etree.ElementTree import Element

from jaxsim.errors import InputError, unknown_name
from jaxsim.maps.builtin import BUILTIN_MAPS
from jaxsim.maps.graph import LaneGraph
from jaxsim.maps.sumo import read_sumo
from jaxsim.maps.xml_file import read_xml

MapSource = str | os.PathLike[str] | LaneGraph

# A file's format is told by its root element, whatever the file is called.
READERS: dict[str, Callable[[Element, str], LaneGraph]] = {"net": read_sumo}


def read_map(source: MapSource, *, vehicle_class: str = "passenger") -> LaneGraph:
    """The lane graph of a built-in map or a map file, with the lanes open to `vehicle_class`."""
    if isinstance(source, LaneGraph):
        return source
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"a map is a name, a path or a LaneGraph, not a {type(source).__name__}")
    if isinstance(source, str) and source in BUILTIN_MAPS:
        return BUILTIN_MAPS[source]()
    path = Path(source).expanduser()
    if not path.exists() and not path.suffix and len(path.parts) <= 1:
        raise unknown_name("map", str(source), BUILTIN_MAPS)
    try:
        root = read_xml(path)
        if root.tag not in READERS:
            raise InputError(f"not a SUMO network: the root element is <{root.tag}>, not <net>")
        return READERS[root.tag](root, vehicle_class)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
