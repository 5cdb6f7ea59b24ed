"""Numbers, points and references, which CommonRoad keeps in child elements."""

from collections.abc import Container
from math import isfinite
from xml.etree.ElementTree import Element

import numpy as np

from jaxsim.errors import InputError
from jaxsim.maps.lanelets.lanelet import Line
from jaxsim.maps.xml_file import describe, text


def word(element: Element, path: str, default: str = "") -> str:
    return (element.findtext(path) or "").strip() or default


def words(element: Element, path: str) -> set[str]:
    return {(child.text or "").strip() for child in element.findall(path)}


def value(element: Element, path: str, owner: Element, default: float | None = None) -> float:
    """A finite number, required unless it has a default. `owner` is named in an error."""
    if not (given := word(element, path)):
        if default is None:
            raise InputError(f"{describe(owner)}: a <{element.tag}> has no <{path}>")
        return default
    try:
        if isfinite(found := float(given)):
            return found
    except ValueError:
        pass
    raise InputError(f"{describe(owner)}: <{path}> is {given!r}, which is not a finite number")


def points(owner: Element, path: str) -> Line:
    found = [
        (value(point, "x", owner), value(point, "y", owner), value(point, "z", owner, 0.0))
        for point in owner.findall(f"{path}/point")
    ]
    return np.array(found).reshape(-1, 3)


def by_id(root: Element, tag: str) -> dict[str, Element]:
    found: dict[str, Element] = {}
    for element in root.findall(tag):
        if found.setdefault(text(element, "id").strip(), element) is not element:
            raise InputError(f"two <{tag}> elements have the id {element.get('id')!r}")
    return found


def references(owner: Element, path: str, known: Container[str]) -> list[str]:
    found = []
    for element in owner.findall(path):
        if (ref := element.get("ref", "").strip()) not in known:
            raise InputError(f"{describe(owner)}: <{element.tag}> names {ref!r}, which is missing")
        found.append(ref)
    return list(dict.fromkeys(found))
