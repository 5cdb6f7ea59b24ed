"""Reads SUMO configurations (`.sumocfg`), which give a scenario's files and options."""

import os
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote
from xml.etree.ElementTree import Element

from jaxsim.errors import InputError, blaming
from jaxsim.files import FileName, as_path
from jaxsim.maps.formats.sumo.values import FALSE, TRUE, parse_time
from jaxsim.reading.xml_file import read_xml

ENDINGS = (".sumocfg", ".sumo.cfg", ".sumocfg.gz", ".sumocfg.xml")
FILES_AND_TIMES = (
    *("net-file", "net", "n", "route-files", "routes", "r"),
    *("additional-files", "additional", "a", "begin", "b", "end", "e"),
)
# The options that are simulated, and the key of a scenario's `[sumo]` that each becomes.
SIMULATED = {
    "scale": "scale",
    "seed": "seed",
    "default.departlane": "depart_lane",
    "default.departspeed": "depart_speed",
    "default.speeddev": "speed_deviation",
    "ignore-route-errors": "ignore_route_errors",
    "tls.all-off": "signals_off",
}
BOOLEANS = ("ignore_route_errors", "signals_off")
# These only concern outputs, the window, or how SUMO itself runs.
NO_EFFECT = re.compile(
    r".*(output|log|dump|warnings|validation|precision|threads|statistics).*|(gui|log|emissions"
    r"|save-|phemlight|device\.(emissions|battery|tripinfo|vehroute|fcd|ssm|bt)|pedestrian|person"
    r"|window|remote|tls\.actuated\.show).*|verbose|v|W|start|quit-on-end|game|game\.mode|delay"
    r"|summary|tripinfo|vehroutes|human-readable-time|route-steps|routing-algorithm|num-clients"
    r"|write-license|breakpoints|print-options|junction-taz|step-method\.ballistic|scale-suffix"
)
AS_SIMULATED = {  # values of other options that say what happens here anyway
    "time-to-teleport": -1,
    "time-to-teleport.highways": 0,
    "step-length": 0.1,
    "max-depart-delay": -1,
    "max-num-vehicles": -1,
    "lateral-resolution": -1,
    "device.rerouting.probability": 0,
}


@dataclass(frozen=True)
class SumoConfig:
    """Holds the files, times and options of a `.sumocfg`."""

    net: Path
    routes: tuple[Path, ...]
    additional: tuple[Path, ...]
    begin: float | None
    end: float | None
    options: dict[str, str] = field(default_factory=dict)  # by the keys of `[sumo]`
    unsimulated: tuple[str, ...] = ()  # options that change the traffic in SUMO, and not here

    @property
    def signals_off(self) -> bool:
        return self.options.get("signals_off") == "true"

    def warn_of_unsimulated(self, path: object) -> None:
        """Warns of any options that are not simulated, and names `path` as their source."""
        if self.unsimulated:
            listed = ", ".join(self.unsimulated)
            warnings.warn(f"{path}: these options are not simulated: {listed}", stacklevel=3)


def is_sumocfg(source: object) -> bool:
    """Says whether `source` is a path with the ending of a SUMO configuration."""
    return isinstance(source, str | os.PathLike) and str(source).lower().endswith(ENDINGS)


def read_sumocfg(path: FileName) -> SumoConfig:
    """Returns the files, times and options that a configuration gives."""
    file = as_path(path)
    with blaming(path):
        root = read_xml(file)

        def files(*names: str) -> tuple[Path, ...]:
            listed = (name.strip() for name in _read_option(root, *names).split(","))
            return tuple(dict.fromkeys(_locate(file.parent, name) for name in listed if name))

        def time(*names: str) -> float | None:
            return parse_time(value, names[0]) if (value := _read_option(root, *names)) else None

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
        additional = files("additional-files", "additional", "a")
        options = {key: x for name, key in SIMULATED.items() if (x := _read_option(root, name))}
        # The scenario's schema does not know all of SUMO's words for true.
        options |= {key: "true" for key in BOOLEANS if options.get(key, "").lower() in TRUE}
        others = [f"{x.tag}={_read_value(x)}" for x in root.iter() if _is_unsimulated(x)]
        return SumoConfig(nets[0], routes, additional, begin, end, options, tuple(others))


def _is_unsimulated(option: Element) -> bool:
    name, value = option.tag, _read_value(option)
    if name in (*FILES_AND_TIMES, *SIMULATED) or NO_EFFECT.fullmatch(name):
        return False
    with suppress(ValueError):
        return float(value) != AS_SIMULATED.get(name)
    return value.lower() not in ("", *FALSE)


def _read_value(option: Element) -> str:
    return option.get("value", option.get("v", option.text or "")).strip()


def _read_option(root: Element, *names: str) -> str:
    """Returns an option's value, under any of its names and in any section, or "" if unset."""
    values = [_read_value(element) for element in root.iter() if element.tag in names]
    if len(given := [value for value in values if value]) > 1:
        raise InputError(f"<{names[0]}> is given {len(given)} times")
    return given[0] if given else ""


def _locate(folder: Path, name: str) -> Path:
    # SUMO saves a space as %20, and a configuration from Windows has backslashes.
    spellings = [as_path(x, folder) for x in (name, unquote(name).replace("\\", "/"))]
    return next(filter(Path.exists, spellings), spellings[0])
