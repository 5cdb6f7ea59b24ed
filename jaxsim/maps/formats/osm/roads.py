"""Finds the roads of an extract that a vehicle class may drive on, with their lanes and limits."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from jaxsim.errors import InputError
from jaxsim.maps.formats.osm import access
from jaxsim.maps.formats.osm.extract import Extract, Street
from jaxsim.maps.formats.osm.lanes import Lanes, check_counts, find_lanes
from jaxsim.maps.formats.osm.place import find_country, find_side
from jaxsim.maps.formats.osm.speeds import SpeedLimits
from jaxsim.maps.formats.sumo.permissions import IGNORING, VEHICLE_CLASSES
from jaxsim.reading.report import Report

HEAVY = ("bus", "coach", "delivery", "truck", "trailer")
CLOSED_LIMIT = 30.0  # km/h; low, so that netconvert ranks no closed road above its equals
_SIZE = re.compile("max(weight|weightrating|axleload|height|width|length)")


@dataclass(frozen=True)
class Road:
    """Holds a street with its lanes and speed limits for one vehicle class."""

    street: Street
    lanes: Lanes  # none on a railway, which netconvert reads as it stands
    limits: dict[str, float]  # km/h in each direction

    @property
    def is_open(self) -> bool:
        return not self.lanes or any(map(any, self.lanes.values()))


def find_roads(
    extract: Extract, vehicle_class: str, report: Report
) -> tuple[list[Road], bool, str]:
    """Returns the roads to build, whether traffic keeps left, and how that is known.

    A public road that is closed to the class is built too, as its junctions keep their lights.
    """
    for street in extract.streets:
        check_counts(street)
    public = [x for x in extract.streets if x.tags.get("highway") in access.PUBLIC_ROADS]
    left_hand, reason = find_side(extract, public or extract.streets, report)
    found = _find_open(extract.streets, vehicle_class, left_hand, report)
    if not found:
        classes = [name for name in VEHICLE_CLASSES if name != IGNORING]
        others = [x for x in classes if _find_open(extract.streets, x, left_hand, Report())]
        hint = f"; set vehicle_class to one of: {', '.join(others)}" if others else ""
        raise InputError(
            f"none of its {len(extract.streets)} ways allows the class {vehicle_class!r}{hint}"
        )
    extract.check_size([*public, *(street for street, _ in found)])
    limits = SpeedLimits(extract, find_country(extract, public, left_hand), vehicle_class, report)
    barriers = _find_barriers(extract, [street for street, _ in found], vehicle_class, report)
    roads = []
    for street, lanes in found:
        _note_unsimulated(street, vehicle_class, report)
        own = {direction: limits.find(street, direction) for direction in lanes}
        roads += [Road(piece, lanes, own) for piece in extract.cut(street, barriers)]
    opened = {street.id for street, _ in found}
    for street in (street for street in extract.streets if street.id not in opened):
        kind = street.tags.get("highway", "railway")
        if kind == "raceway" and vehicle_class not in ("vip", IGNORING):
            report.warnings["raceways left out, which need vehicle_class='vip'"].add(street.name)
        else:
            report.ignored[f"{kind} ways closed to the class"].add(street.name)
        if kind in access.PUBLIC_ROADS and vehicle_class not in access.RAILS:
            _note_conditions(street, vehicle_class, report)
            lanes = find_lanes(street, IGNORING, left_hand, report)
            shut = {direction: [False] * len(own) for direction, own in lanes.items()}
            roads += [Road(street, shut, dict.fromkeys(shut, CLOSED_LIMIT))] * bool(shut)
    return roads, left_hand, reason


def _find_open(
    streets: Sequence[Street], vehicle_class: str, left_hand: bool, report: Report
) -> list[tuple[Street, Lanes]]:
    if vehicle_class in access.RAILS:
        return [(x, {}) for x in streets if x.tags.get("railway") in access.RAILS[vehicle_class]]
    # Service roads are mostly driveways and car parks, but a campus or a works has no others.
    for service in (False, True):
        found = [(x, find_lanes(x, vehicle_class, left_hand, report, service)) for x in streets]
        if found := [(street, lanes) for street, lanes in found if lanes]:
            kind = "service roads opened, for want of any other"
            report.derived[kind] |= {street.name for street, _ in found if service}
            break
    return found


def _find_barriers(
    extract: Extract, streets: Sequence[Street], vehicle_class: str, report: Report
) -> set[str]:
    """Returns the nodes that the class cannot pass."""
    if vehicle_class in access.RAILS:
        return set()
    kinds = {*access.PUBLIC_ROADS, "service", "track"}
    arms = count_arms([x for x in extract.streets if x.tags.get("highway") in kinds])
    nodes = {node for street in streets for node in street.nodes}
    barriers = {x for x in nodes if access.is_barred(extract.node_tags[x], vehicle_class)}
    # A gate on a junction's node is meant for one of its arms, and nothing tells which.
    unsure = {node for node in barriers if arms[node] > 2}
    report.warnings["barriers on junctions, which are driven through"] |= unsure
    report.derived["barriers at which roads end"] |= barriers - unsure
    return barriers - unsure


def count_arms(streets: Sequence[Street]) -> Counter[str]:
    """Counts the stretches of street that meet at each node."""
    return Counter(node for x in streets for node in (*x.nodes[1:], *x.nodes[:-1]))


def _note_unsimulated(street: Street, vehicle_class: str, report: Report) -> None:
    tags = street.tags
    _note_conditions(street, vehicle_class, report)
    for kind, applies in {
        "ways for local traffic only, which all may use": (
            access.find_access(tags, vehicle_class)[1] in access.LOCAL
        ),
        "reversible ways, which are driven as they are drawn": tags.get("oneway") == "reversible",
        "ways with a limit for each lane, which have one for all": (
            any(key.startswith("maxspeed:lanes") for key in tags)
        ),
        "limits on weight or size, which are not obeyed": (
            vehicle_class in HEAVY and any(map(_SIZE.fullmatch, tags))
        ),
    }.items():
        if applies:
            report.warnings[kind].add(street.name)


def _note_conditions(street: Street, vehicle_class: str, report: Report) -> None:
    subjects = {"oneway", "maxspeed", "lanes", *access.get_modes(vehicle_class)}
    known = {*subjects, "forward", "backward", "conditional"}
    if any(key.endswith(":conditional") and set(key.split(":")) <= known for key in street.tags):
        report.warnings["restrictions by time or condition, which are not obeyed"].add(street.name)
