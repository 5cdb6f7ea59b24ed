"""The links between CommonRoad's lanelets, mended where their geometry says otherwise."""

from collections.abc import Container, Mapping
from xml.etree.ElementTree import Element

import numpy as np

from jaxsim.maps.formats.commonroad.values import references
from jaxsim.maps.formats.lanelets import Lanelet, Report
from jaxsim.maps.formats.lanelets.two_way import starting_at
from jaxsim.maps.linking import LONGEST_SEAM

Link = tuple[str, str]


def read_successors(
    elements: Mapping[str, Element],
    shapes: Mapping[str, Lanelet],
    driven: Container[str],
    report: Report,
) -> dict[str, list[str]]:
    """Returns the successors of each lanelet in `shapes`, which are those that are not faulty.

    Some files state a link at only one of its ends. Those made from Lanelet2 have links that run
    backwards or to the wrong lanelet, and lack others.
    """
    stated = [
        (name, other) if tag == "successor" else (other, name)
        for tag in ("successor", "predecessor")
        for name, element in elements.items()
        for other in references(element, tag, elements, report)
    ]
    links: dict[Link, bool] = {}  # whether its two lanelets meet
    for a, b in (pair for pair in stated if shapes.keys() >= set(pair)):
        if _gap(shapes[b], shapes[a]) < LONGEST_SEAM < _gap(shapes[a], shapes[b]):
            report.warnings["links that ran backwards, and were turned round"].add(f"{a}>{b}")
            a, b = b, a
        links[a, b] = _gap(shapes[a], shapes[b]) <= LONGEST_SEAM
    lanelets = list(shapes.values())
    meeting = [(a.id, b.id) for a, b in starting_at(lanelets, [x.ribs[-1] for x in lanelets])]
    for a, b in _with_a_loose_end(meeting, links):
        if a != b:
            report.derived["links between lanelets that meet"].add(f"{a}>{b}")
            links[a, b] = True
    needed = set(_with_a_loose_end(list(links), links))
    found: dict[str, list[str]] = {name: [] for name in shapes}
    for (a, b), meets in links.items():
        if meets or (a, b) in needed:
            found[a].append(b)
        elif a in driven:
            report.warnings["links dropped because their lanelets lie apart"].add(f"{a}>{b}")
    return found


def _with_a_loose_end(pairs: list[Link], links: Mapping[Link, bool]) -> list[Link]:
    """Returns the pairs whose first has no way on, or whose second no way in, that meets it."""
    left, entered = ({link[end] for link, meets in links.items() if meets} for end in (0, 1))
    return [(a, b) for a, b in pairs if a not in left or b not in entered]


def _gap(lanelet: Lanelet, after: Lanelet) -> float:
    return float(np.hypot(*(after.centre[0] - lanelet.centre[-1])))
