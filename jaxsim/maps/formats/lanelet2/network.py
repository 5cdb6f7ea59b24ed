"""Turns a Lanelet2 map into a lane graph."""

from contextlib import suppress
from dataclasses import replace
from xml.etree.ElementTree import Element

from jaxsim.errors import InputError
from jaxsim.maps.formats.lanelet2 import tags
from jaxsim.maps.formats.lanelet2.bounds import Directed, Strip, read_strip
from jaxsim.maps.formats.lanelet2.elements import Elements, Relation
from jaxsim.maps.formats.lanelet2.links import link
from jaxsim.maps.formats.lanelet2.neighbours import with_neighbours
from jaxsim.maps.formats.lanelet2.regulations import RegulationReader, Regulations
from jaxsim.maps.formats.lanelets import Lanelet, Report, lane_graph
from jaxsim.maps.formats.lanelets.assembly import no_lanelets
from jaxsim.maps.formats.lanelets.lanelet import TURNS
from jaxsim.maps.formats.lanelets.sides import is_left_hand_country
from jaxsim.maps.formats.lanelets.signs import road_user
from jaxsim.maps.formats.lanelets.speeds import KMH
from jaxsim.maps.formats.lanelets.two_way import BACK, both_ways
from jaxsim.maps.formats.regions import left_hand_countries
from jaxsim.maps.graph import LaneGraph
from jaxsim.reading.xml_values import number

DRIVABLE_AREAS = {"parking", "parking_lot", "freespace", "exit", "road", "highway", "play_street"}
# It copies CommonRoad's limits, which are in m/s, into `sign_type` with no unit.
DESIGNER = "commonroad-scenario-designer"


def read(root: Element, vehicle_class: str, report: Report) -> LaneGraph:
    participant = tags.PARTICIPANTS.get(vehicle_class, "vehicle:car")
    elements = Elements(root, report=report)
    relations = {k: x for k, x in elements.relations.items() if x.tags.get("type") == "lanelet"}
    strips, crosswalks, closed = {}, [], []
    for name, relation in relations.items():
        subtype = relation.tags.get("subtype", "")
        is_open = tags.is_open(relation, participant, report)
        with report.dropping("lanelets", name):
            if subtype == "crosswalk":
                crosswalks.append(_plain(relation, read_strip(relation, elements, report)))
            elif is_open:
                strips[name] = read_strip(relation, elements, report)
            elif is_open is None:
                report.warnings[f"lanelets of the unknown subtype {subtype!r}, left out"].add(name)
            else:
                report.ignored[f"{subtype} lanelets closed to {vehicle_class}".strip()].add(name)
                closed.append(relation)
    _note_areas(elements, report)

    unit = 1.0 if root.get("generator") == DESIGNER else KMH
    regulations = RegulationReader(elements, strips, road_user(vehicle_class), unit, report).read()
    directed = []
    for name, strip in strips.items():
        if regulations[name].signs.closed:
            report.ignored[f"lanelets that a sign closes to {vehicle_class}"].add(name)
            closed.append(relations[name])
        else:
            directed += _directions(relations[name], strip, regulations[name], participant, report)
    if not directed:
        raise no_lanelets(len(closed) + len(crosswalks), vehicle_class)
    return lane_graph(
        with_neighbours(link(directed, closed, elements, report), report),
        crosswalks,
        report,
        vehicle_class=vehicle_class,
        left_hand_country=_is_in_left_hand_country(root, [relations[name] for name in strips]),
    )


def _is_in_left_hand_country(root: Element, lanelets: list[Relation]) -> bool:
    """Goes by the lanelets' `region`, or else by where the first node with a latitude is."""
    if regions := {x.tags["region"][:2] for x in lanelets if x.tags.get("region")}:
        return any(map(is_left_hand_country, regions))
    for node in root.iterfind("node"):
        with suppress(InputError):
            return bool(left_hand_countries(number(node, "lon"), number(node, "lat")))
    return False


def _plain(relation: Relation, strip: Strip) -> Lanelet:
    usual = tags.usual_speed(relation.tags)
    return Lanelet(id=relation.id, name=relation.id, ribs=strip.ribs, speed_limit=usual)


def _directions(
    relation: Relation, strip: Strip, regulations: Regulations, participant: str, report: Report
) -> list[Directed]:
    lanelet, given, signs = _plain(relation, strip), relation.tags, regulations.signs
    limit = min(signs.limits or signs.zones.values(), default=None)
    if (limit := limit or tags.speed_limit(relation, participant, report)) is None:
        report.derived["speed limits, by the subtype and location of lanelets"].add(relation.id)
    lanelet = replace(
        lanelet,
        speed_limit=limit or lanelet.speed_limit,
        in_junction="intersection_area" in given,
        turn=next((turn for turn in TURNS if turn == given.get("turn_direction")), None),
        rule=regulations.rule(),
        no_entry=signs.no_entry,
        yields_to=tuple(name + end for name in regulations.yields_to for end in ("", BACK)),
    )
    if tags.flag(relation, tags.key_for(given, "one_way", participant), report, default=True):
        return [Directed(lanelet, strip.left, strip.right)]
    forward, back = both_ways(lanelet)
    return [
        Directed(forward, strip.left, strip.right),
        Directed(back, strip.right.turned(), strip.left.turned()),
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
