"""Numbers, points and references, which CommonRoad keeps in child elements."""

from collections.abc import Container
from xml.etree.ElementTree import Element

import numpy as np

from jaxsim.errors import InputError
from jaxsim.maps.formats.lanelets.lanelet import Line
from jaxsim.reading.limits import MAX_COORDINATE, MAX_HEIGHT
from jaxsim.reading.report import Report
from jaxsim.reading.xml_values import LARGEST, describe, get_word, parse_number

# Each of a point's coordinates has a default and a limit.
AXES = (("x", None, MAX_COORDINATE), ("y", None, MAX_COORDINATE), ("z", 0.0, MAX_HEIGHT))


def read_value(
    element: Element,
    path: str,
    owner: Element,
    default: float | None = None,
    limit: float = LARGEST,
) -> float:
    """Returns the number at `path`, required unless it has a default. An error names `owner`."""
    if not (given := get_word(element, path)):
        if default is None:
            raise InputError(f"{describe(owner)}: a <{element.tag}> has no <{path}>")
        return default
    return parse_number(given, owner, path, limit)


def read_points(owner: Element, path: str) -> Line:
    """Returns the x, y and height of each point under `path`."""
    found = [
        [read_value(point, name, owner, default, limit) for name, default, limit in AXES]
        for point in owner.findall(f"{path}/point")
    ]
    return np.array(found).reshape(-1, 3)


def read_refs(owner: Element, path: str, known: Container[str], report: Report) -> list[str]:
    """Returns the ids that the elements at `path` name, without those that are not `known`."""
    found = []
    for element in owner.findall(path):
        if (ref := element.get("ref", "").strip()) in known:
            found.append(ref)
        else:
            cause = f"{describe(owner)}: <{element.tag}> names {ref!r}, which is missing"
            report.drop("references", f"{owner.get('id')}>{ref}", cause)
    return list(dict.fromkeys(found))
