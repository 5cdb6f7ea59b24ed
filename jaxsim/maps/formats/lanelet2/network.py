"""Turns a Lanelet2 map into a lane graph. It links lanelets by shared nodes, and mends slips."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from xml.etree.ElementTree import Element

import numpy as np

from jaxsim.errors import InputError
from jaxsim.maps.formats.lanelet2 import tags
from jaxsim.maps.formats.lanelet2.bounds import Directed, Strip, read_strip
from jaxsim.maps.formats.lanelet2.elements import Elements, Relation
from jaxsim.maps.formats.lanelet2.neighbours import add_neighbours
from jaxsim.maps.formats.lanelet2.regulations import RegulationReader, Regulations
from jaxsim.maps.formats.lanelets.assembly import build_graph, no_lanelets_error
from jaxsim.maps.formats.lanelets.lanelet import CLOSEST_RIBS, LEFT, RIGHT, TURNS, Lanelet, Ribs
from jaxsim.maps.formats.lanelets.sides import is_left_hand_country
from jaxsim.maps.formats.lanelets.signs import to_road_user
from jaxsim.maps.formats.lanelets.speeds import KMH
from jaxsim.maps.formats.lanelets.two_way import BACK, make_two_way
from jaxsim.maps.formats.regions import find_left_hand_countries
from jaxsim.maps.graph import LaneGraph
from jaxsim.maps.linking import LONGEST_SEAM
from jaxsim.maps.signal_programs import STRAIGHT_ON
from jaxsim.reading.polyline import wrap
from jaxsim.reading.report import Report
from jaxsim.reading.xml_values import get_number

DRIVABLE_AREAS = {"parking", "parking_lot", "freespace", "exit", "road", "highway", "play_street"}
# This tool copies CommonRoad's limits, which are in m/s, into `sign_type` with no unit.
DESIGNER = "commonroad-scenario-designer"
NARROWEST_END = 2.0  # metres; a narrower end is a taper, which traffic leaves by changing lanes
BLEND = 10.0  # metres over which a loose end is bent to meet another lanelet


def read(root: Element, vehicle_class: str, report: Report) -> LaneGraph:
    """Returns the lane graph of a map's lanelets that are open to `vehicle_class`."""
    participant = tags.PARTICIPANTS.get(vehicle_class, "vehicle:car")
    elements = Elements(root, report=report)
    relations = {k: x for k, x in elements.relations.items() if x.tags.get("type") == "lanelet"}
    strips, crosswalks, closed = {}, [], []
    for name, relation in relations.items():
        subtype = relation.tags.get("subtype", "")
        is_open = tags.is_open(relation, participant, report)
        with report.dropping("lanelets", name):
            if subtype == "crosswalk":
                crosswalks.append(_to_lanelet(relation, read_strip(relation, elements, report)))
            elif is_open:
                strips[name] = read_strip(relation, elements, report)
            elif is_open is None:
                report.warnings[f"lanelets of the unknown subtype {subtype!r}, left out"].add(name)
            else:
                report.ignored[f"{subtype} lanelets closed to {vehicle_class}".strip()].add(name)
                closed.append(relation)
    _note_areas(elements, report)

    unit = 1.0 if root.get("generator") == DESIGNER else KMH
    user = to_road_user(vehicle_class)
    regulations = RegulationReader(elements, strips, user, unit, report).read()
    directed = []
    for name, strip in strips.items():
        if regulations[name].signs.closed:
            report.ignored[f"lanelets that a sign closes to {vehicle_class}"].add(name)
            closed.append(relations[name])
        else:
            directed += _direct(relations[name], strip, regulations[name], participant, report)
    if not directed:
        raise no_lanelets_error(len(closed) + len(crosswalks), vehicle_class)
    return build_graph(
        add_neighbours(_link(directed, closed, elements, report), report),
        crosswalks,
        report,
        vehicle_class=vehicle_class,
        left_hand_country=_is_in_left_hand_country(root, [relations[name] for name in strips]),
    )


def _is_in_left_hand_country(root: Element, lanelets: list[Relation]) -> bool:
    """Says whether traffic keeps left, by the lanelets' `region` or else the first node's place."""
    if regions := {x.tags["region"][:2] for x in lanelets if x.tags.get("region")}:
        return any(map(is_left_hand_country, regions))
    for node in root.iterfind("node"):
        with suppress(InputError):
            return bool(find_left_hand_countries(get_number(node, "lon"), get_number(node, "lat")))
    return False


def _to_lanelet(relation: Relation, strip: Strip) -> Lanelet:
    usual = tags.guess_speed(relation.tags)
    return Lanelet(id=relation.id, name=relation.id, ribs=strip.ribs, speed_limit=usual)


def _direct(
    relation: Relation, strip: Strip, regulations: Regulations, participant: str, report: Report
) -> list[Directed]:
    lanelet, given, signs = _to_lanelet(relation, strip), relation.tags, regulations.signs
    limit = min(signs.limits or signs.zones.values(), default=None)
    if (limit := limit or tags.read_limit(relation, participant, report)) is None:
        report.derived["speed limits, by the subtype and location of lanelets"].add(relation.id)
    lanelet = replace(
        lanelet,
        speed_limit=limit or lanelet.speed_limit,
        in_junction="intersection_area" in given,
        turn=next((turn for turn in TURNS if turn == given.get("turn_direction")), None),
        rule=regulations.to_rule(),
        no_entry=signs.no_entry,
        yields_to=tuple(name + end for name in regulations.yields_to for end in ("", BACK)),
    )
    if tags.read_flag(relation, tags.find_key(given, "one_way", participant), report, default=True):
        return [Directed(lanelet, strip.left, strip.right)]
    forward, back = make_two_way(lanelet)
    return [
        Directed(forward, strip.left, strip.right),
        Directed(back, strip.right.reverse(), strip.left.reverse()),
    ]


def _note_areas(elements: Elements, report: Report) -> None:
    areas = [
        (x.tags.get("subtype", ""), x.id)
        for x in elements.relations.values()
        if x.tags.get("type") not in ("lanelet", "regulatory_element")
    ]
    areas += [(x.tags.get("type", ""), x.id) for x in elements.ways.values() if "area" in x.tags]
    for kind, name in areas:
        if kind in DRIVABLE_AREAS:
            report.warnings[f"{kind} areas, which count as off the road"].add(name)
        else:
            report.ignored[f"{kind} areas".strip()].add(name)


def _link(
    directed: Sequence[Directed], closed: list[Relation], elements: Elements, report: Report
) -> list[Directed]:
    """Gives each lanelet its successors, among which are those of `closed` that it leads to."""
    directed = _face_traffic(directed, report)
    entrances = _find_inlets(closed, elements)
    starting_at: defaultdict[tuple[str, str], list[Lanelet]] = defaultdict(list)
    for one in directed:
        starting_at[one.start].append(one.lanelet)
    found = {}
    for one in directed:
        lanelet = one.lanelet
        onward = [x.id for x in starting_at[one.end] if x.name != lanelet.name or x is lanelet]
        onward += entrances.get(frozenset(one.end), [])
        found[lanelet.id] = replace(lanelet, successors=tuple(onward))
    _join_loose_ends(directed, found, report)
    return [one._replace(lanelet=found[one.lanelet.id]) for one in directed]


def _face_traffic(directed: Sequence[Directed], report: Report) -> list[Directed]:
    """Turns round a lanelet that joins others only backwards, as its bounds' roles are swapped."""
    starts, ends = {x.start for x in directed}, {x.end for x in directed}
    strips = {(x.start, x.end) for x in directed}
    linked = [x for x in directed if x.start in ends or x.end in starts]
    ways_in, ways_on = {x.end for x in linked}, {x.start for x in linked}
    found = []
    for one in directed:
        start, end = one.end[::-1], one.start[::-1]
        is_alone = not (one.start in ends or one.end in starts or (start, end) in strips)
        bridges = start in ends and end in starts
        follows = start in ways_in and start not in starts
        precedes = end in ways_on and end not in ends
        if is_alone and (bridges or follows or precedes):
            kind = "lanelets drawn against the traffic that they join, and turned round"
            report.warnings[kind].add(one.lanelet.name)
            turned = replace(one.lanelet, ribs=one.lanelet.ribs[::-1, ::-1])
            found.append(Directed(turned, one.right.reverse(), one.left.reverse()))
        else:
            found.append(one)
    return found


def _find_inlets(closed: list[Relation], elements: Elements) -> dict[frozenset[str], list[str]]:
    """Maps the pairs of nodes at which closed lanelets may begin to their ids."""

    def ends(relation: Relation, role: str) -> list[str]:
        ways = (elements.ways.get(x[2]) for x in relation.members if x[:2] == (role, "way"))
        return [way.nodes[end] for way in ways if way and way.nodes for end in (0, -1)]

    return {
        frozenset(pair): [relation.id]
        for relation in closed
        for pair in product(ends(relation, "left"), ends(relation, "right"))
    }


def _join_loose_ends(
    directed: Sequence[Directed], lanelets: dict[str, Lanelet], report: Report
) -> None:
    """Links a dead end to the lanelets that carry on from only one of its two end nodes."""
    at_corner: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
    for one in directed:
        for corner in enumerate(one.start):
            at_corner[corner].append(one.lanelet.id)
    entered = {after for lanelet in lanelets.values() for after in lanelet.successors}
    for one in (x for x in directed if not lanelets[x.lanelet.id].successors):
        key = one.lanelet.id
        touching = [x for corner in enumerate(one.end) for x in at_corner[corner]]
        gaps = _find_next(key, touching, lanelets)
        if not gaps:
            continue
        # Its end moves to the nearest lanelet that others lead to. Unentered ones move to it.
        taken = sorted(gaps.keys() & entered, key=lambda name: (gaps[name], name))[:1]
        ribs = lanelets[key].ribs
        if taken:
            backwards = replace(lanelets[key], ribs=ribs[::-1])
            ribs = _bend_to(lanelets[taken[0]].ribs[0], backwards)[::-1]
        free = [name for name in gaps if name not in entered]
        for name in free:
            lanelets[name] = replace(lanelets[name], ribs=_bend_to(ribs[-1], lanelets[name]))
        lanelets[key] = replace(lanelets[key], ribs=ribs, successors=(*taken, *free))
        entered.update(free)
        kind = "lanelets that share only one end node, and were joined"
        report.warnings[kind] |= {f"{key}>{name}" for name in (*taken, *free)}


def _find_next(key: str, others: list[str], lanelets: Mapping[str, Lanelet]) -> dict[str, float]:
    """Returns those of `others` that go on from a lanelet, with the gap between their centres."""
    lanelet, found = lanelets[key], {}
    for other in (lanelets[name] for name in others):
        gap = float(np.hypot(*(other.centre[0] - lanelet.centre[-1])))
        widths = [
            np.hypot(*(x[LEFT, :2] - x[RIGHT, :2])) for x in (lanelet.ribs[-1], other.ribs[0])
        ]
        is_in_line = abs(wrap(other.headings[0] - lanelet.headings[-1])) < STRAIGHT_ON
        is_other = other.name != lanelet.name
        if is_other and is_in_line and gap < LONGEST_SEAM and min(widths) > NARROWEST_END:
            found[other.id] = gap
    return found


def _bend_to(rib: Ribs, lanelet: Lanelet) -> Ribs:
    """Returns a lanelet's ribs, with its start moved onto `rib`."""
    blend = BLEND if lanelet.length > BLEND + CLOSEST_RIBS else lanelet.length
    ribs = np.concatenate(
        [lanelet.cut_ribs(0, blend), lanelet.ribs[lanelet.stations > blend + CLOSEST_RIBS]]
    )
    weight = (1 - replace(lanelet, ribs=ribs).stations / blend).clip(0)
    return ribs + weight[:, None, None] * (rib - ribs[0])
