"""Turns a CommonRoad scenario's lanelet network into a lane graph."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from xml.etree.ElementTree import Element

from jaxsim.maps.formats.commonroad.controls import Controls
from jaxsim.maps.formats.commonroad.links import read_successors
from jaxsim.maps.formats.commonroad.values import points, references
from jaxsim.maps.formats.lanelets import Lanelet, Report, lane_graph, ribs_between
from jaxsim.maps.formats.lanelets.assembly import no_lanelets
from jaxsim.maps.formats.lanelets.lanelet import TURNS, Turn
from jaxsim.maps.formats.lanelets.sides import is_left_hand_country
from jaxsim.maps.formats.lanelets.signs import Signs, road_user
from jaxsim.maps.formats.lanelets.speeds import COUNTRY, MOTORWAY, URBAN
from jaxsim.maps.formats.lanelets.two_way import both_ways, link_back_directions
from jaxsim.maps.graph import LaneGraph
from jaxsim.reading.xml_values import describe, first_by_id, word, words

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


def read(root: Element, vehicle_class: str, report: Report) -> LaneGraph:
    _note_unread(root, report)
    user = road_user(vehicle_class)
    elements = first_by_id(root.findall("lanelet"), "lanelets", report)
    controls = Controls(root, user, report)
    shapes = report.read_each("lanelets", elements.items(), _plain)
    crosswalks, signs = [], {}
    for name, shape in shapes.items():
        if "crosswalk" in words(elements[name], "laneletType"):
            crosswalks.append(shape)
        elif not _is_open(elements[name], user):
            report.ignored[f"lanelets closed to {vehicle_class}"].add(name)
        elif (posted := controls.signs(elements[name])).closed:
            report.ignored[f"lanelets that a sign closes to {vehicle_class}"].add(name)
        else:
            signs[name] = posted
    if not signs:
        raise no_lanelets(len(shapes), vehicle_class)

    successors, turns = (
        read_successors(elements, shapes, signs, report),
        _turns(root, elements, report),
    )
    zones = zone_limits(signs, successors)
    lanelets: list[Lanelet] = []
    # Files made from OpenDRIVE give the type to the roads that leave an intersection as well.
    exits = {after for name in turns for after in successors.get(name, ())}
    for name, posted in signs.items():
        element, shape = elements[name], shapes[name]
        if not (posted.limits or posted.zones):
            by = "the zone or town that a sign begins" if name in zones else "the type of lanelet"
            report.derived[f"speed limits, by {by}"].add(name)
        is_typed = "intersection" in words(element, "laneletType") and name not in exits
        lanelet = replace(
            shape,
            speed_limit=min(posted.limits, default=zones.get(name, shape.speed_limit)),
            successors=tuple(successors[name]),
            left=_neighbour(element, "adjacentLeft", elements, report),
            right=_neighbour(element, "adjacentRight", elements, report),
            # A double line is named from its left, and is crossed from its dashed side.
            may_go_left=_marking(element, "left") not in {*UNCROSSABLE, "dashed_solid"},
            may_go_right=_marking(element, "right") not in {*UNCROSSABLE, "solid_dashed"},
            no_entry=posted.no_entry,
            in_junction=name in turns or is_typed,
            turn=turns.get(name),
            rule=controls.rule(element, posted),
        )
        lanelets += both_ways(lanelet) if _is_two_way(element, user, report) else [lanelet]
    country = root.get("benchmarkID", "").removeprefix("C-")[:3]
    return lane_graph(
        link_back_directions(_with_mutual_neighbours(lanelets)),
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


def _plain(element: Element) -> Lanelet:
    name = element.get("id", "").strip()
    left, right = points(element, "leftBound"), points(element, "rightBound")
    ribs = ribs_between(name, left, right, paired=True)
    usual = _usual_speed(words(element, "laneletType"))
    return Lanelet(id=name, name=name, ribs=ribs, speed_limit=usual)


def _turns(root: Element, lanelets: Mapping[str, Element], report: Report) -> dict[str, Turn]:
    """The lanelets that lead into an intersection from its incoming ones."""
    turns: dict[str, Turn] = {}
    for incoming in root.findall("intersection/incoming"):
        for turn, tag in product(sorted(TURNS), ("successors", "outgoing")):
            turns |= dict.fromkeys(references(incoming, tag + turn.title(), lanelets, report), turn)
    return turns


def _includes(users: set[str], user: str) -> bool:
    return user in users or ("vehicle" in users and user not in ("bicycle", "train"))


def _is_two_way(lanelet: Element, user: str, report: Report) -> bool:
    """The CommonRoad designer lets priority vehicles go either way, on every lanelet there is."""
    users = words(lanelet, "userBidirectional")
    if user == "priorityVehicle" and user in users and "vehicle" not in users:
        kind = "lanelets that only priority vehicles may drive against, driven as they are drawn"
        report.warnings[kind].add(lanelet.get("id", ""))
        return False
    return _includes(users, user)


def _is_open(lanelet: Element, user: str) -> bool:
    if users := words(lanelet, "userOneWay") | words(lanelet, "userBidirectional"):
        return _includes(users, user)
    types = words(lanelet, "laneletType")
    return user != "train" and all(user in RESERVED[kind] for kind in types & RESERVED.keys())


def _usual_speed(types: set[str]) -> float:
    return (
        MOTORWAY if types & {"highway", "interstate"} else COUNTRY if "country" in types else URBAN
    )


def _marking(lanelet: Element, side: str) -> str:
    return word(lanelet, f"{side}Bound/lineMarking")


def _neighbour(
    lanelet: Element, tag: str, lanelets: Mapping[str, Element], report: Report
) -> str | None:
    names = references(lanelet, tag, lanelets, report)
    if not names or (element := lanelet.find(tag)) is None:
        return None
    if (direction := element.get("drivingDir", "").strip()) not in ("same", "opposite"):
        cause = f"{describe(lanelet)}: drivingDir is {direction!r}, not 'same' or 'opposite'"
        report.drop("references", f"{lanelet.get('id')}>{names[0]}", cause)
    return names[0] if direction == "same" else None


def _with_mutual_neighbours(lanelets: list[Lanelet]) -> list[Lanelet]:
    left_of = {x.right: x.id for x in lanelets}
    right_of = {x.left: x.id for x in lanelets}
    return [
        x
        if x.two_way
        else replace(x, left=x.left or left_of.get(x.id), right=x.right or right_of.get(x.id))
        for x in lanelets
    ]


def zone_limits(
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
