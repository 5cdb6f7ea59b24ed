"""The reader for SUMO networks (`.net.xml`)."""

from dataclasses import replace
from itertools import pairwise
from xml.etree.ElementTree import Element

import numpy as np
from jaxtyping import Float

from jaxsim.errors import InputError, unknown_name
from jaxsim.maps.graph import Junction, Lane, LaneGraph
from jaxsim.maps.linking import link
from jaxsim.maps.xml_file import describe, number, text

DEFAULT_WIDTH = 3.2
VEHICLE_CLASSES = (
    *("passenger", "private", "emergency", "authority", "army", "vip", "hov", "taxi", "evehicle"),
    *("bus", "coach", "delivery", "truck", "trailer", "motorcycle", "moped", "bicycle", "scooter"),
    *("tram", "rail", "rail_urban", "rail_electric", "rail_fast", "subway", "custom1", "custom2"),
)
Place = tuple[str, float]  # an edge's id and a lane's index on it, as connections name a lane


def read_sumo(net: Element, vehicle_class: str) -> LaneGraph:
    """The lanes that `vehicle_class` may use, with their links and junction areas."""
    if vehicle_class not in VEHICLE_CLASSES:
        raise unknown_name("vehicle class", vehicle_class, VEHICLE_CLASSES)
    # Lanes are numbered by their order: on internal edges, real files repeat index="0".
    places: dict[Place, tuple[Element, Element]] = {
        (text(edge, "id"), position): (edge, lane)
        for edge in net.findall("edge")
        for position, lane in enumerate(edge.findall("lane"))
    }
    lane_ids = {place: text(lane, "id") for place, (_, lane) in places.items()}
    links = _links(net, lane_ids, vehicle_class)
    usable = _usable_lanes(places, links, vehicle_class)
    kept = {place: pair for place, pair in places.items() if lane_ids[place] in usable}

    lanes = [_lane(edge, lane) for edge, lane in kept.values()]
    if any(lane.heights is not None for lane in lanes):  # SUMO leaves out a height of zero
        lanes = [replace(x, heights=np.zeros(())) if x.heights is None else x for x in lanes]
    left_hand = net.get("lefthand", "").lower() in ("true", "1")
    _set_neighbours(lanes, kept, left_hand, vehicle_class)

    index = {lane.id: position for position, lane in enumerate(lanes)}
    ends_at = {text(lane, "id"): edge.get("to") for edge, lane in kept.values()}
    entered = set()
    for source, target in links:
        if source in index and target in index:
            link(lanes, index[source], index[target], ends_at[source])
            entered.add(ends_at[source])
    areas = [
        Junction(text(junction, "id"), _shape(junction)[:, :2])
        for junction in net.findall("junction")
        if text(junction, "id") in entered and len(junction.get("shape", "").split()) >= 3
    ]
    return LaneGraph(tuple(lanes), tuple(areas), left_hand)


def _allows(element: Element, vehicle_class: str) -> bool:
    names = {vehicle_class, "all"}
    if allowed := element.get("allow", "").split():
        return not names.isdisjoint(allowed)
    return names.isdisjoint(element.get("disallow", "").split())


def _is_road(edge: Element) -> bool:
    return edge.get("function", "normal") == "normal"


def _links(net: Element, lane_ids: dict[Place, str], vehicle_class: str) -> list[tuple[str, str]]:
    """Pairs of lane ids, along each connection from a road, through its `via` lanes, to a road."""

    def lane_id(connection: Element, side: str) -> str:
        edge, lane = text(connection, side), number(connection, f"{side}Lane")
        if (edge, lane) not in lane_ids:
            raise InputError(f"a connection names lane {lane:g} of edge {edge!r}: no such lane")
        return lane_ids[edge, lane]

    connections = [(lane_id(c, "from"), lane_id(c, "to"), c) for c in net.findall("connection")]
    # An internal lane's own connection only tells whether another `via` follows. Its `fromLane`
    # is wrong wherever the lane's index is, so the target always comes from the road's connection.
    onward = {(source, target): c.get("via") for source, target, c in connections}
    roads = {text(edge, "id") for edge in net.findall("edge") if _is_road(edge)}
    known = set(lane_ids.values())
    links: list[tuple[str, str]] = []
    for source, target, connection in connections:
        if connection.get("from") not in roads or not _allows(connection, vehicle_class):
            continue
        chain, via = [source], connection.get("via")
        while via:
            if via not in known or via in chain:
                raise InputError(f"a connection goes via {via!r}, which is missing or repeats")
            chain.append(via)
            via = onward.get((via, target))
        links += pairwise([*chain, target])
    return links


def _usable_lanes(
    places: dict[Place, tuple[Element, Element]], links: list[tuple[str, str]], vehicle_class: str
) -> set[str]:
    """The ids of the open road lanes, and of the open internal lanes that join two of them."""
    open_lanes = [pair for pair in places.values() if _allows(pair[1], vehicle_class)]
    roads = {text(lane, "id") for edge, lane in open_lanes if _is_road(edge)}
    if not roads:
        lanes = [lane for edge, lane in places.values() if _is_road(edge)]
        others = [name for name in VEHICLE_CLASSES if any(_allows(x, name) for x in lanes)]
        hint = f"; set vehicle_class to one of: {', '.join(others)}" if others else ""
        raise InputError(f"none of its {len(lanes)} lanes allows the class {vehicle_class!r}{hint}")
    internal = {text(x, "id") for edge, x in open_lanes if edge.get("function") == "internal"}

    def reached(pairs: list[tuple[str, str]]) -> set[str]:
        found = set(roads)
        while new := {b for a, b in pairs if a in found and b in internal and b not in found}:
            found |= new
        return found

    return reached(links) & reached([(target, source) for source, target in links])


def _shape(element: Element) -> Float[np.ndarray, "points 2_or_3"]:
    try:
        points = [[float(x) for x in point.split(",")] for point in text(element, "shape").split()]
    except InputError:
        raise
    except ValueError:
        points = []
    if not points or any(len(point) not in (2, 3) for point in points):
        raise InputError(f"{describe(element)}: the shape is not a list of x,y or x,y,z points")
    size = max(map(len, points))
    return np.array([[*point, 0.0][:size] for point in points])


def _lane(edge: Element, lane: Element) -> Lane:
    shape = _shape(lane)
    shape = shape if len(shape) > 1 else shape[[0, 0]]
    road = text(edge, "id")
    return Lane(
        id=text(lane, "id"),
        road=road,
        centreline=shape[:, :2],
        widths=np.array(number(lane, "width", DEFAULT_WIDTH)),
        speed_limit=number(lane, "speed"),
        heights=shape[:, 2] if shape.shape[1] == 3 else None,
        # An internal edge is named ":<junction>_<number>".
        junction=None if _is_road(edge) else road[1:].rpartition("_")[0],
    )


def _set_neighbours(
    lanes: list[Lane],
    kept: dict[Place, tuple[Element, Element]],
    left_hand: bool,
    vehicle_class: str,
) -> None:
    """Link adjacent lanes of a road. Internal lanes of one edge can diverge, so they get none."""

    def may_change(place: Place, attribute: str) -> bool:
        return not {vehicle_class, "all"}.isdisjoint(kept[place][1].get(attribute, "all").split())

    index = {place: position for position, place in enumerate(kept)}
    for low, high in pairwise(sorted(kept)):
        if high != (low[0], low[1] + 1) or not _is_road(kept[low][0]):
            continue
        right, left = (high, low) if left_hand else (low, high)
        if may_change(right, "changeLeft"):
            lanes[index[right]] = replace(lanes[index[right]], left=index[left])
        if may_change(left, "changeRight"):
            lanes[index[left]] = replace(lanes[index[left]], right=index[right])
