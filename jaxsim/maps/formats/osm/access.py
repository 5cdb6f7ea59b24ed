"""Tells which ways, barriers and turns OpenStreetMap's access tags open to a vehicle class."""

from jaxsim.maps.formats.lanelet2.elements import Tags
from jaxsim.maps.formats.sumo.permissions import IGNORING

_MOTOR = ("motor_vehicle", "vehicle", "access")
_CAR = ("motorcar", *_MOTOR)
# The keys that speak of each class, the narrowest first. Any other class is a car.
MODES = {
    "taxi": ("taxi", "psv", *_CAR),
    "hov": ("hov", *_CAR),
    "evehicle": ("electric_vehicle", *_CAR),
    "bus": ("bus", "psv", *_MOTOR),
    "coach": ("coach", "tourist_bus", *_CAR),
    "delivery": ("goods", *_CAR),
    "truck": ("hgv", *_CAR),
    "trailer": ("hgv_articulated", "hgv", *_CAR),
    "motorcycle": ("motorcycle", *_MOTOR),
    "moped": ("moped", *_MOTOR),
    "bicycle": ("bicycle", "vehicle", "access"),
    "scooter": ("small_electric_vehicle", "bicycle", "vehicle", "access"),
    **dict.fromkeys(("emergency", "authority"), ("emergency", *_CAR)),
    "army": ("military", *_CAR),
    IGNORING: (),
}
CYCLES = ("bicycle", "scooter")
WELCOME = {"yes", "designated", "permissive", "official"}
LOCAL = {"destination", "customers"}
TOLERATED = {"discouraged", "unknown", "public", "optional_sidepath"}
# A value may also name who is let in, as "bus" does. These name a purpose.
PURPOSES = {"delivery": {"delivery"}, "private": {"private", "permit", "residents"}}

MOTORWAYS = {"motorway", "motorway_link"}
TRUNKS = {"trunk", "trunk_link"}
STREETS = {
    *("primary", "secondary", "tertiary", "primary_link", "secondary_link", "tertiary_link"),
    *("unclassified", "residential", "living_street", "road", "unsurfaced"),
}
PUBLIC_ROADS = MOTORWAYS | TRUNKS | STREETS
PATHS = {"cycleway", "path", "footway", "bridleway"}
# Who uses the other kinds of highway, unless a tag says more.
USERS = {
    "service": {"delivery", *CYCLES, IGNORING},
    "track": {"motorcycle", "moped", *CYCLES, IGNORING},
    **{kind: {"bus", IGNORING} for kind in ("busway", "bus_guideway")},
    **{kind: set(CYCLES) for kind in ("cycleway", "path")},
    **{kind: set() for kind in ("pedestrian", "footway", "bridleway")},
    "raceway": {"vip", IGNORING},
    "ford": {"army", IGNORING},
}
RAILS = {
    "tram": {"tram"},
    "subway": {"subway"},
    "rail_urban": {"light_rail"},
    **{x: {"rail", "narrow_gauge", "preserved"} for x in ("rail", "rail_electric", "rail_fast")},
}

OPENINGS = {"no", "entrance", "cattle_grid", "toll_booth", "border_control", "kerb", "sally_port"}
OPENINGS |= {"height_restrictor", "arch"}
GATES = {"gate", "lift_gate", "swing_gate", "sliding_gate", "sliding_beam", "hampshire_gate", "yes"}
NARROWS = {"bollard", "block", "cycle_barrier", "planter", "chain", "motorcycle_barrier"}
TRAPS = {"bus_trap", "sump_buster"}


def get_modes(vehicle_class: str) -> tuple[str, ...]:
    """Returns the access keys that apply to a vehicle class, the narrowest first."""
    return MODES.get(vehicle_class, _CAR)


def find_access(tags: Tags, vehicle_class: str, direction: str = "") -> tuple[str, str]:
    """Returns the narrowest mode that the tags speak of, and its value. Both are "" if none."""
    for mode in get_modes(vehicle_class):
        if value := tags.get(f"{mode}:{direction}") or tags.get(mode):
            return mode, value
    return "", ""


def is_admitted(value: str, vehicle_class: str) -> bool:
    """Says whether the value of an access tag lets the class in."""
    allowed = WELCOME | LOCAL | TOLERATED | PURPOSES.get(vehicle_class, set())
    allowed |= set(get_modes(vehicle_class))
    return any(x.strip() in allowed for x in value.split(";"))


def is_open(tags: Tags, vehicle_class: str, direction: str, service: bool = False) -> bool:
    """Says whether a way lets the class in. With `service`, service roads count as streets."""
    kind = tags.get("highway", "")
    if tags.get("area") == "yes" or not (kind in PUBLIC_ROADS or kind in USERS):
        return False
    if kind in MOTORWAYS or tags.get("motorroad") == "yes":
        usual = vehicle_class not in (*CYCLES, "moped")
    else:
        is_street = kind in PUBLIC_ROADS or (service and kind == "service")
        usual = is_street or vehicle_class in USERS[kind]
    mode, value = find_access(tags, vehicle_class, direction)
    if not mode:
        return usual
    if usual:
        return is_admitted(value, vehicle_class)
    # "access=yes" on a footway welcomes those whom footways are for, and not cars.
    return mode != "access" and (value in WELCOME or value in get_modes(vehicle_class))


def is_barred(node: Tags, vehicle_class: str) -> bool:
    """Says whether a node's barrier stops the class. A gate is open unless a tag shuts it."""
    kind = node.get("barrier", "no")
    if kind == "no" or vehicle_class == IGNORING:
        return False
    mode, value = find_access(node, vehicle_class)
    if kind in OPENINGS | GATES:
        return not is_admitted(value, vehicle_class) if mode else node.get("locked") == "yes"
    if mode and (mode != "access" or not is_admitted(value, vehicle_class)):
        return not is_admitted(value, vehicle_class)
    if kind in TRAPS:
        return vehicle_class not in ("bus", "coach", *CYCLES)
    return not (kind in NARROWS and vehicle_class in CYCLES)


def find_restriction(tags: Tags, vehicle_class: str) -> str:
    """Returns what a relation forbids the class, such as "no_left_turn", or "" if nothing."""
    modes, (kind, _, only_for) = get_modes(vehicle_class), tags.get("type", "").partition(":")
    exempt = {x.strip() for x in tags.get("except", "").split(";")}
    if kind != "restriction" or exempt & set(modes) or only_for not in ("", *modes):
        return ""
    keys = [*(f"restriction:{mode}" for mode in modes), "restriction"]
    return next((tags[key] for key in keys if key in tags), "")
