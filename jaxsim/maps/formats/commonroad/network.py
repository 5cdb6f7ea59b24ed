"""Turns a CommonRoad scenario's lanelets into a lane graph, and mends their links."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from itertools import product
from xml.etree.ElementTree import Element

import numpy as np

from jaxsim.maps.formats.commonroad.controls import Controls
from jaxsim.maps.formats.commonroad.values import read_points, read_refs
from jaxsim.maps.formats.lanelets.assembly import build_graph, no_lanelets_error
from jaxsim.maps.formats.lanelets.lanelet import TURNS, Lanelet, Turn, build_ribs
from jaxsim.maps.formats.lanelets.sides import is_left_hand_country
from jaxsim.maps.formats.lanelets.signs import Signs, to_road_user
from jaxsim.maps.formats.lanelets.speeds import COUNTRY, MOTORWAY, URBAN
from jaxsim.maps.formats.lanelets.two_way import link_back_directions, make_two_way, match_starts
from jaxsim.maps.graph import LaneGraph
from jaxsim.maps.linking import LONGEST_SEAM
from jaxsim.reading.report import Report
from jaxsim.reading.xml_values import describe, get_word, get_words, index_by_id

VERSIONS = ("2018b", "2020a")
# Those not read here hold the recording and the mission, or describe the scenario.
KNOWN_ELEMENTS = {
    *("lanelet", "trafficSign", "trafficLight", "intersection", "location", "scenarioTags"),
    *("obstacle", "staticObstacle", "dynamicObstacle", "environmentObstacle", "phantomObstacle"),
    "planningProblem",
}
# The only users of some types of lanelet, unless the lanelet names its own.
RESERVED: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("busLane", "restricted"), ("bus", "taxi", "priorityVehicle")),
    **dict.fromkeys(("sidewalk", "border", "restricted_area", "parking"), ()),
    "busStop": ("bus",),
    "bicycleLane": ("bicycle",),
    "shoulder": ("priorityVehicle",),
}
UNCROSSABLE = {"solid", "broad_solid", "solid_solid", "curb", "lowered_curb"}
Link = tuple[str, str]


def read(root: Element, vehicle_class: str, report: Report) -> LaneGraph:
    """Returns the lane graph of a scenario's lanelets that are open to `vehicle_class`."""
    _note_unread(root, report)
    user = to_road_user(vehicle_class)
    elements = index_by_id(root.findall("lanelet"), "lanelets", report)
    controls = Controls(root, user, report)
    shapes = report.read_each("lanelets", elements.items(), _read_shape)
    crosswalks, signs = [], {}
    for name, shape in shapes.items():
        if "crosswalk" in get_words(elements[name], "laneletType"):
            crosswalks.append(shape)
        elif not _is_open(elements[name], user):
            report.ignored[f"lanelets closed to {vehicle_class}"].add(name)
        elif (posted := controls.read_signs(elements[name])).closed:
            report.ignored[f"lanelets that a sign closes to {vehicle_class}"].add(name)
        else:
            signs[name] = posted
    if not signs:
        raise no_lanelets_error(len(shapes), vehicle_class)

    successors = _read_successors(elements, shapes, signs, report)
    turns = _read_turns(root, elements, report)
    zones = _find_zone_limits(signs, successors)
    lanelets: list[Lanelet] = []
    # Files made from OpenDRIVE give the type to the roads that leave an intersection as well.
    exits = {after for name in turns for after in successors.get(name, ())}
    for name, posted in signs.items():
        element, shape = elements[name], shapes[name]
        if not (posted.limits or posted.zones):
            by = "the zone or town that a sign begins" if name in zones else "the type of lanelet"
            report.derived[f"speed limits, by {by}"].add(name)
        is_typed = "intersection" in get_words(element, "laneletType") and name not in exits
        lanelet = replace(
            shape,
            speed_limit=min(posted.limits, default=zones.get(name, shape.speed_limit)),
            successors=tuple(successors[name]),
            left=_read_neighbour(element, "adjacentLeft", elements, report),
            right=_read_neighbour(element, "adjacentRight", elements, report),
            # A double line is named from its left, and is crossed from its dashed side.
            may_go_left=_get_marking(element, "left") not in {*UNCROSSABLE, "dashed_solid"},
            may_go_right=_get_marking(element, "right") not in {*UNCROSSABLE, "solid_dashed"},
            no_entry=posted.no_entry,
            in_junction=name in turns or is_typed,
            turn=turns.get(name),
            rule=controls.read_rule(element, posted),
        )
        lanelets += make_two_way(lanelet) if _is_two_way(element, user, report) else [lanelet]
    country = root.get("benchmarkID", "").removeprefix("C-")[:3]
    return build_graph(
        link_back_directions(_pair_neighbours(lanelets)),
        crosswalks,
        report,
        vehicle_class=vehicle_class,
        left_hand_country=is_left_hand_country(country),
    )


def _note_unread(root: Element, report: Report) -> None:
    if (version := root.get("commonRoadVersion", "none")) not in VERSIONS:
        report.warnings[f"format versions other than {' and '.join(VERSIONS)}"].add(version)
    for number, element in enumerate(root):
        if element.tag not in KNOWN_ELEMENTS:
            kind = f"<{element.tag}> elements, which are not read"
            report.warnings[kind].add(element.get("id", f"number {number + 1}"))


def _read_shape(element: Element) -> Lanelet:
    name = element.get("id", "").strip()
    left, right = read_points(element, "leftBound"), read_points(element, "rightBound")
    ribs = build_ribs(name, left, right, paired=True)
    usual = _guess_speed(get_words(element, "laneletType"))
    return Lanelet(id=name, name=name, ribs=ribs, speed_limit=usual)


def _read_turns(root: Element, lanelets: Mapping[str, Element], report: Report) -> dict[str, Turn]:
    """Returns the turn of each lanelet that leads into an intersection from an incoming one."""
    turns: dict[str, Turn] = {}
    for incoming in root.findall("intersection/incoming"):
        for turn, tag in product(sorted(TURNS), ("successors", "outgoing")):
            turns |= dict.fromkeys(read_refs(incoming, tag + turn.title(), lanelets, report), turn)
    return turns


def _includes(users: set[str], user: str) -> bool:
    return user in users or ("vehicle" in users and user not in ("bicycle", "train"))


def _is_two_way(lanelet: Element, user: str, report: Report) -> bool:
    """Says whether `user` may drive both ways on a lanelet.

    The CommonRoad designer allows that to priority vehicles everywhere, which is not believed.
    """
    users = get_words(lanelet, "userBidirectional")
    if user == "priorityVehicle" and user in users and "vehicle" not in users:
        kind = "lanelets that only priority vehicles may drive against, driven as they are drawn"
        report.warnings[kind].add(lanelet.get("id", ""))
        return False
    return _includes(users, user)


def _is_open(lanelet: Element, user: str) -> bool:
    if users := get_words(lanelet, "userOneWay") | get_words(lanelet, "userBidirectional"):
        return _includes(users, user)
    types = get_words(lanelet, "laneletType")
    return user != "train" and all(user in RESERVED[kind] for kind in types & RESERVED.keys())


def _guess_speed(types: set[str]) -> float:
    if types & {"highway", "interstate"}:
        return MOTORWAY
    return COUNTRY if "country" in types else URBAN


def _get_marking(lanelet: Element, side: str) -> str:
    return get_word(lanelet, f"{side}Bound/lineMarking")


def _read_neighbour(
    lanelet: Element, tag: str, lanelets: Mapping[str, Element], report: Report
) -> str | None:
    names = read_refs(lanelet, tag, lanelets, report)
    if not names or (element := lanelet.find(tag)) is None:
        return None
    if (direction := element.get("drivingDir", "").strip()) not in ("same", "opposite"):
        cause = f"{describe(lanelet)}: drivingDir is {direction!r}, not 'same' or 'opposite'"
        report.drop("references", f"{lanelet.get('id')}>{names[0]}", cause)
    return names[0] if direction == "same" else None


def _pair_neighbours(lanelets: list[Lanelet]) -> list[Lanelet]:
    left_of = {x.right: x.id for x in lanelets}
    right_of = {x.left: x.id for x in lanelets}
    return [
        x
        if x.two_way
        else replace(x, left=x.left or left_of.get(x.id), right=x.right or right_of.get(x.id))
        for x in lanelets
    ]


def _find_zone_limits(
    signs: Mapping[str, Signs], successors: Mapping[str, Sequence[str]]
) -> dict[str, float]:
    """Returns the lowest limit of the zones that each lanelet lies in.

    A zone's first sign stands at the start of its lanelet, and its last at the end. A file may
    instead repeat the first on each lanelet of the zone, which then reaches no further.
    """
    limits = {name: min(x.zones.values()) for name, x in signs.items() if x.zones}
    for end in {end for x in signs.values() for end in x.zones}:
        signed = {name: x.zones[end] for name, x in signs.items() if end in x.zones}
        links = [(a, b) for a in signed for b in successors[a] if b in signed]
        repeated = {name for a, b in links if signed[a] == signed[b] for name in (a, b)}
        seen = set(signed)
        for first in sorted(signed.keys() - repeated, key=lambda name: (signed[name], name)):
            inside = [first]
            for name in inside:
                limits[name] = min(limits.get(name, signed[first]), signed[first])
                if end not in signs[name].codes:
                    onward = [x for x in successors[name] if x in signs and x not in seen]
                    seen.update(onward)
                    inside += onward
    return limits


def _read_successors(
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
        for other in read_refs(element, tag, elements, report)
    ]
    links: dict[Link, bool] = {}  # whether its two lanelets meet
    for a, b in (pair for pair in stated if shapes.keys() >= set(pair)):
        if _measure_gap(shapes[b], shapes[a]) < LONGEST_SEAM < _measure_gap(shapes[a], shapes[b]):
            report.warnings["links that ran backwards, and were turned round"].add(f"{a}>{b}")
            a, b = b, a
        links[a, b] = _measure_gap(shapes[a], shapes[b]) <= LONGEST_SEAM
    lanelets = list(shapes.values())
    meeting = [(a.id, b.id) for a, b in match_starts(lanelets, [x.ribs[-1] for x in lanelets])]
    for a, b in _find_loose(meeting, links):
        if a != b:
            report.derived["links between lanelets that meet"].add(f"{a}>{b}")
            links[a, b] = True
    needed = set(_find_loose(list(links), links))
    found: dict[str, list[str]] = {name: [] for name in shapes}
    for (a, b), meets in links.items():
        if meets or (a, b) in needed:
            found[a].append(b)
        elif a in driven:
            report.warnings["links dropped because their lanelets lie apart"].add(f"{a}>{b}")
    return found


def _find_loose(pairs: list[Link], links: Mapping[Link, bool]) -> list[Link]:
    """Returns the pairs whose first has no way on, or whose second no way in, that meets it."""
    left, entered = ({link[end] for link, meets in links.items() if meets} for end in (0, 1))
    return [(a, b) for a, b in pairs if a not in left or b not in entered]


def _measure_gap(lanelet: Lanelet, after: Lanelet) -> float:
    return float(np.hypot(*(after.centre[0] - lanelet.centre[-1])))
