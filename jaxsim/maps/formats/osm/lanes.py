"""Counts a way's lanes in each direction, and tells which of them a vehicle class may use."""

import re

from jaxsim.errors import PastLimit
from jaxsim.maps.formats.lanelet2.elements import Tags
from jaxsim.maps.formats.osm.access import CYCLES, MOTORWAYS, get_modes, is_admitted, is_open
from jaxsim.maps.formats.osm.extract import Street
from jaxsim.maps.formats.sumo.permissions import IGNORING
from jaxsim.reading.limits import MAX_ABREAST
from jaxsim.reading.report import Report

FORWARD, BACKWARD = BOTH = ("forward", "backward")
ONEWAY = {
    **dict.fromkeys(("yes", "true", "1", "reversible"), (FORWARD,)),
    **dict.fromkeys(("-1", "reverse"), (BACKWARD,)),
    **dict.fromkeys(("no", "false", "0", "alternating"), BOTH),
}
TWO_LANES = {"motorway", "trunk", "primary", "raceway"}  # each way if untagged, as in netconvert
RESERVED_FOR = ("bus", "psv", "taxi", "hov")
_COUNT = re.compile("lanes(:.*)?|tracks")

# For each direction, whether each lane is open, from the driver's left.
Lanes = dict[str, list[bool]]


def check_counts(street: Street) -> None:
    """Refuses too many lanes before netconvert, which would build whatever it is asked to."""
    for key, value in street.tags.items():
        counts = re.findall("[0-9]+", value.partition("@")[0]) if _COUNT.fullmatch(key) else []
        if max([*map(float, counts), value.count("|") * ("lanes" in key)]) > MAX_ABREAST:
            raise PastLimit(f"way {street.name!r}: its {key} are over the limit of {MAX_ABREAST}")


def find_directions(tags: Tags, vehicle_class: str = IGNORING) -> tuple[str, ...]:
    """Returns the directions in which the class may drive, which may be against a one-way sign."""
    modes = get_modes(vehicle_class)
    for key in (f"oneway:{mode}" for mode in modes):
        if tags.get(key) in ONEWAY:
            return ONEWAY[tags[key]]
    own = "cycleway" if vehicle_class in CYCLES else "busway" if "psv" in modes else None
    if own and any(k.startswith(own) and v.startswith("opposite") for k, v in tags.items()):
        return BOTH
    implied = tags.get("highway") in MOTORWAYS or tags.get("junction") in ("roundabout", "circular")
    return ONEWAY.get(tags.get("oneway", ""), (FORWARD,) if implied else BOTH)


def find_lanes(
    street: Street, vehicle_class: str, left_hand: bool, report: Report, service: bool = False
) -> Lanes:
    """Returns the lanes of a street, or nothing if the class may use none of them."""
    tags, usual, lanes = street.tags, find_directions(street.tags), {}
    directions = find_directions(tags, vehicle_class)
    allowed = [x for x in directions if is_open(tags, vehicle_class, x, service)]
    for direction in (x for x in BOTH if allowed and (x in usual or x in allowed)):
        count = _count_lanes(tags, direction, usual)
        lanes[direction] = [direction in allowed] * count
        if direction in allowed and direction in usual and vehicle_class != IGNORING:
            suffixes = (f":{direction}", *[""] * (len(usual) == 1))
            lists = _read_lists(street, suffixes, count, vehicle_class, report)
            kerb = _find_bus_lanes(tags, suffixes, count, left_hand)
            lanes[direction] = [_may_use(lists, x, x in kerb, vehicle_class) for x in range(count)]
    return lanes if any(map(any, lanes.values())) else {}


def _read_count(tags: Tags, key: str) -> int:
    """Returns a count, the least of a list such as "2;3", or 0 if there is none."""
    counts = re.findall(r"[0-9]+\.?[0-9]*", tags.get(key, ""))
    return min((int(float(x)) for x in counts), default=0)


def _count_lanes(tags: Tags, direction: str, usual: tuple[str, ...]) -> int:
    if own := _read_count(tags, f"lanes:{direction}"):
        return own
    if direction not in usual:
        return 1
    if not (total := _read_count(tags, "lanes")):
        arrows = tags.get(f"turn:lanes:{direction}", tags.get("turn:lanes", "") * (len(usual) == 1))
        return arrows.count("|") + 1 if arrows else 1 + (tags.get("highway") in TWO_LANES)
    total -= _read_count(tags, "lanes:both_ways")
    other = _read_count(tags, f"lanes:{BACKWARD if direction == FORWARD else FORWARD}")
    if len(usual) == 1:
        contraflow = any(k.startswith("busway") and v == "opposite_lane" for k, v in tags.items())
        return max(total - (other or contraflow), 1)
    return max(total - other if other else (total + (direction == FORWARD)) // 2, 1)


def _read_lists(
    street: Street, suffixes: tuple[str, ...], count: int, vehicle_class: str, report: Report
) -> dict[str, list[str]]:
    """Returns, for each mode that has a tag such as `bus:lanes`, its value on each lane."""

    def values(mode: str) -> list[str]:
        given = (street.tags.get(f"{mode}:lanes{suffix}") for suffix in suffixes)
        return next(([x.strip() for x in value.split("|")] for value in given if value), [])

    # These lists include cycle lanes, which the count does not.
    cycle_lanes = {i for i, x in enumerate(values("bicycle")) if x == "designated"}
    cycle_lanes |= {i for i, x in enumerate(values("cycleway")) if x == "lane"}
    lists = {}
    for mode in (*get_modes(vehicle_class), *RESERVED_FOR):
        if len(own := values(mode)) > count:
            own = [x for i, x in enumerate(own) if i not in cycle_lanes]
        if len(own) == count:
            lists[mode] = own
        elif own:
            report.warnings["ways whose access by lane does not fit their lanes"].add(street.name)
    # A cyclist keeps to the roadway where its own lane is not built.
    return {} if vehicle_class in CYCLES else lists


def _find_bus_lanes(tags: Tags, suffixes: tuple[str, ...], count: int, left_hand: bool) -> range:
    """Returns the bus lanes that a way gives only by their number or their side."""
    keys = [f"lanes:{mode}{suffix}" for mode in ("bus", "psv") for suffix in suffixes]
    if any(f"{mode}:lanes{x}" in tags for mode in ("bus", "psv") for x in suffixes):
        return range(0)
    buses, is_oneway = max(_read_count(tags, key) for key in keys), len(suffixes) > 1
    if not is_oneway:
        buses = buses or max(_read_count(tags, "lanes:bus"), _read_count(tags, "lanes:psv")) // 2
    on_left = left_hand
    for side in ("", ":both", ":left", ":right"):
        is_left = (side == ":left") == (suffixes[0] == f":{FORWARD}")  # as the driver sees it
        if tags.get(f"busway{side}") != "lane":
            continue
        if side in ("", ":both") or is_left == left_hand:
            buses = buses or 1
        elif is_oneway:
            buses, on_left = buses or 1, is_left
    buses = min(buses, count - 1)  # mappers often leave them out of the count
    return range(buses) if on_left else range(count - buses, count)


def _may_use(lists: dict[str, list[str]], lane: int, is_bus_lane: bool, vehicle_class: str) -> bool:
    modes = get_modes(vehicle_class)
    reserved = {x for x in RESERVED_FOR if x in lists and lists[x][lane] == "designated"}
    reserved |= {"psv"} if is_bus_lane else set()
    if reserved & set(modes):
        return True
    for mode in modes:
        if mode in lists and lists[mode][lane]:
            # "vehicle:lanes=yes|yes" does not undo a reservation, but "taxi:lanes=yes|yes" does.
            is_general = mode in ("vehicle", "access")
            return is_admitted(lists[mode][lane], vehicle_class) and not (reserved and is_general)
    return not reserved or vehicle_class in (*CYCLES, "emergency", "authority")
