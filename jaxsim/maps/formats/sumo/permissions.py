"""Lists SUMO's vehicle classes, and tells which of them a lane or a connection lets through."""

from collections.abc import Iterable
from xml.etree.ElementTree import Element

IGNORING = "ignoring"  # heeds no permissions
MOTOR_CLASSES = (
    *("passenger", "private", "emergency", "authority", "army", "vip", "hov", "taxi", "evehicle"),
    *("bus", "coach", "delivery", "truck", "trailer", "motorcycle", "moped"),
)
VEHICLE_CLASSES = (
    *MOTOR_CLASSES,
    *("bicycle", "scooter", "tram", "rail", "rail_urban", "rail_electric", "rail_fast", "subway"),
    *("custom1", "custom2", IGNORING),
)
OLD_NAMES = {
    **{f"public_{name}": name for name in ("emergency", "authority", "army")},
    "public_transport": "bus",
    "transport": "truck",
    "lightrail": "tram",
    "cityrail": "rail_urban",
    "rail_slow": "rail",
}
_OLD_NAME_OF = {name: old for old, name in OLD_NAMES.items()}


def is_open(element: Element, vehicle_class: str) -> bool:
    """Says whether an element's `allow` and `disallow` let the class through."""
    if vehicle_class == IGNORING:
        return True
    names = {vehicle_class, _OLD_NAME_OF.get(vehicle_class), "all"}
    if allowed := element.get("allow", "").split():
        return not names.isdisjoint(allowed)
    return names.isdisjoint(element.get("disallow", "").split())


def is_wanted(lane: Element, classes: Iterable[str]) -> bool:
    """Says whether any class brings a lane into the map. `IGNORING` brings only roadway."""
    return any(
        is_open(lane, member)
        for name in classes
        for member in (MOTOR_CLASSES if name == IGNORING else (name,))
    )


def find_barred(elements: Iterable[Element], classes: Iterable[str]) -> set[str]:
    """Returns the classes that one or more of the elements keep out."""
    return {name for element in elements for name in classes if not is_open(element, name)}


def may_change(lane: Element, attribute: str, vehicle_class: str) -> bool:
    """Says whether a lane's `changeLeft` or `changeRight` attribute lets the class change lane."""
    listed = lane.get(attribute, "all").split()
    return vehicle_class == IGNORING or "all" in listed or vehicle_class in listed
