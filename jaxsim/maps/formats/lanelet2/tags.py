"""What Lanelet2's tags say about who may drive, how fast, and across which lines."""

from jaxsim.maps.formats.lanelet2.elements import Relation, Tags, Way
from jaxsim.maps.formats.lanelets.speeds import (
    COUNTRY,
    KMH,
    MOTORWAY,
    PLAY_STREET,
    URBAN,
    parse_speed,
)
from jaxsim.reading.report import Report

# What Lanelet2 calls each vehicle class. Any other is a "vehicle:car".
PARTICIPANTS = {
    **dict.fromkeys(("bus", "coach"), "vehicle:bus"),
    **dict.fromkeys(("truck", "trailer"), "vehicle:truck"),
    **dict.fromkeys(("motorcycle", "moped"), "vehicle:motorcycle"),
    **dict.fromkeys(("emergency", "authority"), "vehicle:emergency"),
    **dict.fromkeys(("bicycle", "scooter"), "bicycle"),
    **dict.fromkeys(("tram", "subway"), "train"),
    **dict.fromkeys(("rail", "rail_urban", "rail_electric", "rail_fast"), "train"),
    "taxi": "vehicle:taxi",
    "evehicle": "vehicle:car:electric",
}
USERS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("", "lane", "highway"), ("vehicle",)),
    **dict.fromkeys(("road", "play_street", "exit"), ("vehicle", "bicycle")),
    **dict.fromkeys(("emergency_lane", "road_shoulder"), ("vehicle:emergency",)),
    **dict.fromkeys(("bicycle_lane", "shared_walkway"), ("bicycle",)),
    **dict.fromkeys(("walkway", "crosswalk", "stairs", "pedestrian_lane"), ()),
    "bus_lane": ("vehicle:bus", "vehicle:emergency", "vehicle:taxi"),
    "rail": ("train",),
}
_ANSWERS = {"yes": True, "true": True, "1": True, "no": False, "false": False, "0": False}


def read_flag(owner: Way | Relation, key: str, report: Report, *, default: bool = False) -> bool:
    """Reads a yes or a no. Anything else counts as the default, as it does in Lanelet2."""
    given = owner.tags.get(key)
    if given is not None and given.lower() not in _ANSWERS:
        name = owner.name if isinstance(owner, Relation) else f"way {owner.id!r}"
        report.drop("tags", owner.id, f"{name}: {key}={given!r} is neither yes nor no")
    return _ANSWERS.get((given or "").lower(), default)


def _list_names(participant: str) -> list[str]:
    """Returns the names that cover a participant, the narrowest first."""
    words = participant.split(":")
    return [":".join(words[:count]) for count in range(len(words), 0, -1)]


def find_key(tags: Tags, key: str, participant: str) -> str:
    """Returns the form of a key that is meant for this participant, or else the plain one."""
    return next((own for name in _list_names(participant) if (own := f"{key}:{name}") in tags), key)


def is_open(lanelet: Relation, participant: str, report: Report) -> bool | None:
    """Says whether a participant may use a lanelet, or returns None for an unknown subtype."""
    if read_flag(lanelet, "no_drivable_lane", report):
        return False
    if any(key.startswith("participant:") for key in lanelet.tags):  # naming one bars the rest
        return read_flag(lanelet, find_key(lanelet.tags, "participant", participant), report)
    users = USERS.get(lanelet.tags.get("subtype", ""))
    return None if users is None else not set(users).isdisjoint(_list_names(participant))


def read_limit(lanelet: Relation, participant: str, report: Report) -> float | None:
    """Returns the limit in m/s that a lanelet's tags give a participant, if they give one."""
    if (key := find_key(lanelet.tags, "speed_limit", participant)) in lanelet.tags:
        with report.dropping("tags", lanelet.id):
            return parse_speed(lanelet.tags[key], lanelet.name, KMH)
    return None


def guess_speed(tags: Tags) -> float:
    """Returns the usual limit in m/s for a lanelet of this subtype and location."""
    by_location = COUNTRY if tags.get("location") == "nonurban" else URBAN
    by_subtype = {"highway": MOTORWAY, "play_street": PLAY_STREET}
    return by_subtype.get(tags.get("subtype", ""), by_location)


def may_cross(line: Way, to_left: bool, report: Report) -> bool:
    """Says whether a lane change may cross a line, to the left or right as the line is drawn."""
    given = line.tags
    if "lane_change" in given:
        return read_flag(line, "lane_change", report)
    if "lane_change:left" in given or "lane_change:right" in given:
        return read_flag(line, "lane_change:left" if to_left else "lane_change:right", report)
    # A double line is named from its left, and is crossed from its dashed side.
    crossable = ("dashed", "dashed_dashed", "solid_dashed" if to_left else "dashed_solid")
    return given.get("type") in ("line_thin", "line_thick") and given.get("subtype") in crossable
