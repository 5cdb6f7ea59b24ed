"""The reader for SUMO configurations (`.sumocfg`), which name a scenario's files and times."""

import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote
from xml.etree.ElementTree import Element

from jaxsim.errors import InputError, blaming
from jaxsim.files import FileName, as_path
from jaxsim.maps.sumo.values import seconds
from jaxsim.maps.xml_file import read_xml

ENDINGS = (".sumocfg", ".sumo.cfg", ".sumocfg.gz")


@dataclass(frozen=True)
class SumoConfig:
    net: Path
    routes: tuple[Path, ...]
    additional: tuple[Path, ...]
    begin: float | None
    end: float | None


def is_sumocfg(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and str(source).lower().endswith(ENDINGS)


def read_sumocfg(path: FileName) -> SumoConfig:
    """The files and times that a configuration names. Its other options are ignored."""
    file = as_path(path)
    with blaming(path):
        root = read_xml(file)

        def files(*names: str) -> tuple[Path, ...]:
            listed = (name.strip() for name in _option(root, *names).split(","))
            return tuple(dict.fromkeys(_locate(file.parent, name) for name in listed if name))

        def time(*names: str) -> float | None:
            return seconds(value, names[0]) if (value := _option(root, *names)) else None

        nets = files("net-file", "net", "n")
        if len(nets) != 1:
            raise InputError(f"a SUMO configuration needs one <net-file>, and this has {len(nets)}")
        begin, end = time("begin", "b"), time("end", "e")
        end = None if end == -1 else end  # SUMO's way to say that there is none
        if begin is not None and begin < 0:
            raise InputError(f"begin={begin:g} is below 0")
        if end is not None and end < (begin or 0):
            raise InputError(f"end={end:g} is before begin={begin or 0:g}")
        routes = files("route-files", "routes", "r")
        return SumoConfig(nets[0], routes, files("additional-files", "additional", "a"), begin, end)


def _option(root: Element, *names: str) -> str:
    """The value of an option, under any of its names and in any section. Empty if it is unset."""
    found = [element for element in root.iter() if element.tag in names]
    values = [x.get("value", x.get("v", x.text or "")).strip() for x in found]
    if len(given := [value for value in values if value]) > 1:
        raise InputError(f"<{names[0]}> is given {len(given)} times")
    return given[0] if given else ""


def _locate(folder: Path, name: str) -> Path:
    # SUMO saves a space as %20, and a configuration from Windows has backslashes.
    spellings = [as_path(x, folder) for x in (name, unquote(name).replace("\\", "/"))]
    return next(filter(Path.exists, spellings), spellings[0])
