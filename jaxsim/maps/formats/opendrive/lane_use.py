"""Tells who may use a lane, and who may cross the line at its edge."""

from xml.etree.ElementTree import Element

from jaxsim.maps.formats.opendrive.values import Records, Steps, read_enum
from jaxsim.maps.formats.sumo.permissions import IGNORING, MOTOR_CLASSES, VEHICLE_CLASSES
from jaxsim.reading.xml_values import get_number

# Lane types and access restrictions are in lower case, as files differ.
ROADWAY = {"driving", "bidirectional", "entry", "exit", "onramp", "offramp", "connectingramp"}
ROADWAY |= {"sliplane", "mwyentry", "mwyexit"}
RESERVED = {
    "bus": ("bus", "coach", "emergency", IGNORING),
    "taxi": ("taxi", "emergency", IGNORING),
    "hov": ("hov", "bus", "coach", "emergency", IGNORING),
    "biking": ("bicycle", "scooter"),
    "shared": ("bicycle", "scooter"),
    "tram": ("tram",),
    "rail": tuple(name for name in VEHICLE_CLASSES if name.startswith(("rail", "subway"))),
}
OFF_ROAD = {"border", "median", "curb", "sidewalk", "walking"}  # whatever an <access> allows
ROADSIDE = OFF_ROAD | {"none", "shoulder", "stop", "restricted", "parking"}
KNOWN_TYPES = ROADWAY | ROADSIDE | set(RESERVED)

NARROW_CLASSES = ("bicycle", "scooter", "moped", "motorcycle")
ROAD_CLASSES = (*MOTOR_CLASSES, "bicycle", "scooter", "custom1", "custom2", IGNORING)
RESTRICTIONS = {
    **dict.fromkeys(("simulator", "autonomoustraffic", "throughtraffic"), VEHICLE_CLASSES),
    **dict.fromkeys(("none", "pedestrian"), ()),
    **dict.fromkeys(("truck", "trucks"), ("truck", "trailer")),
    "passengercar": ("passenger", "private", "vip", "hov", "taxi", "evehicle"),
    "bus": ("bus", "coach"),
    "delivery": ("delivery",),
    "emergency": ("emergency", "authority"),
    "taxi": ("taxi",),
    "hov": ("hov",),
    "bicycle": ("bicycle", "scooter"),
    "motorcycle": ("motorcycle", "moped"),
}
# The kinds of vehicle in a sign's <semantics>, where they are not named as above.
CATEGORIES = {"car": "passengercar", "van": "delivery", "heavytruck": "truck"}
CATEGORIES |= {"semitractor": "truck", "semitrailer": "truck"}

# Whether a vehicle may cross a mark to the lane with the higher id, and to the one with the lower.
Crossable = tuple[bool, bool]
LANE_CHANGES: dict[str, Crossable] = {
    "both": (True, True),
    "increase": (True, False),
    "decrease": (False, True),
    "none": (False, False),
}
BARRIERS = ("solid", "solid solid", "curb", "grass", "edge")


def read_type(lane: Element) -> str:
    """Returns a lane's type, in lower case."""
    return lane.get("type", "driving").strip().lower()


def read_users(access: Element) -> list[str]:
    """Returns the users that an <access> names, in an attribute or (from version 1.8) elements."""
    names = [access.get("restriction"), *(x.get("type") for x in access.findall("restriction"))]
    return [name.replace(" ", "").lower() for name in names if name]


def read_classes(entry: Element) -> tuple[str, ...]:
    """Returns the classes that an element of a sign's <semantics> lists."""
    names = [(x.get("type") or x.findtext("type") or "").strip().lower() for x in entry]
    return tuple(x for name in names for x in RESTRICTIONS.get(CATEGORIES.get(name, name), ()))


def read_access(lane: Element, start: float, vehicle_class: str, records: Records) -> Steps[bool]:
    """Returns where the class may use a lane whose section begins at `start`."""

    def read(record: Element) -> tuple[float, str, list[str]]:
        rule = read_enum(record, "rule", ("allow", "deny"), "deny")
        return start + get_number(record, "sOffset", 0.0), rule, read_users(record)

    kind = read_type(lane)
    by_type = vehicle_class in (ROAD_CLASSES if kind in ROADWAY else RESERVED.get(kind, ()))
    rules: dict[float, dict[str, list[str]]] = {}
    for s, rule, names in records.read(lane.findall("access") * (vehicle_class != IGNORING), read):
        rules.setdefault(s, {"allow": [], "deny": []})[rule] += names

    def names_class(names: list[str]) -> bool:
        return any(vehicle_class in RESTRICTIONS.get(name, ()) for name in names)

    def is_open(allow: list[str], deny: list[str]) -> bool:
        allowed = (names_class(allow) and kind not in OFF_ROAD) if allow else by_type
        return allowed and not names_class(deny)

    return Steps(by_type, [(s, is_open(**here)) for s, here in rules.items()])


def read_marks(lane: Element, start: float, records: Records) -> Steps[Crossable]:
    """Returns which ways the mark on a lane's outer edge may be crossed, along the road."""

    def read(mark: Element) -> tuple[float, Crossable]:
        return start + get_number(mark, "sOffset", 0.0), _read_mark(mark, lane)

    return Steps(LANE_CHANGES["both"], records.read(lane.findall("roadMark"), read))


def _read_mark(mark: Element, lane: Element) -> Crossable:
    kind = mark.get("type", "none").lower()
    default = "none" if kind in BARRIERS else "both"
    if kind in ("solid broken", "broken solid"):  # from the inside out; cross from the broken side
        outwards_is_up = get_number(lane, "id") > 0
        default = "increase" if kind.startswith("broken") == outwards_is_up else "decrease"
    return LANE_CHANGES[read_enum(mark, "laneChange", list(LANE_CHANGES), default)]
