"""What Lanelet2's tags say about who may drive, how fast, and across which lines."""

import re

from jaxsim.errors import InputError
from jaxsim.maps.lanelet2.elements import Tags
from jaxsim.maps.lanelets.lanelet import COUNTRY, MOTORWAY, URBAN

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
PLAY_STREET = 7 / 3.6
UNITS = {
    **dict.fromkeys(("", "km/h", "kmh", "kph"), 1 / 3.6),
    **dict.fromkeys(("m/s", "mps"), 1.0),
    **dict.fromkeys(("mph", "m/h"), 0.44704),
}
_ANSWERS = {"yes": True, "true": True, "1": True, "no": False, "false": False, "0": False}


def flag(tags: Tags, key: str, owner: str, default: bool = False) -> bool:
    if (answer := _ANSWERS.get(tags[key].lower()) if key in tags else default) is None:
        raise InputError(f"{owner}: {key}={tags[key]!r} is neither yes nor no")
    return answer


def lineage(participant: str) -> list[str]:
    """The names that cover a participant, the narrowest first."""
    words = participant.split(":")
    return [":".join(words[:count]) for count in range(len(words), 0, -1)]


def key_for(tags: Tags, key: str, participant: str) -> str:
    """The form of a key that is meant for this participant, or else the plain one."""
    return next((own for name in lineage(participant) if (own := f"{key}:{name}") in tags), key)


def is_open(tags: Tags, participant: str, owner: str) -> bool | None:
    """None if the subtype is unknown. Once any participant is named, all others are kept out."""
    if flag(tags, "no_drivable_lane", owner):
        return False
    if any(key.startswith("participant:") for key in tags):
        return flag(tags, key_for(tags, "participant", participant), owner)
    users = USERS.get(tags.get("subtype", ""))
    return None if users is None else not set(users).isdisjoint(lineage(participant))


def speed(given: str, owner: str) -> float:
    match = re.fullmatch(r"(\+?[\d.]+(?:e[+-]?\d+)?)\s*(\S*)", given.lower())
    try:
        if match and 0 < (value := float(match[1]) * UNITS[match[2]]) < float("inf"):
            return value
    except (KeyError, ValueError):
        pass
    raise InputError(f"{owner}: {given!r} is not a speed above 0, such as '50' or '30 mph'")


def usual_speed(tags: Tags) -> float:
    by_location = COUNTRY if tags.get("location") == "nonurban" else URBAN
    by_subtype = {"highway": MOTORWAY, "play_street": PLAY_STREET}
    return by_subtype.get(tags.get("subtype", ""), by_location)


def may_cross(line: Tags, to_left: bool, owner: str) -> bool:
    """Whether a lane change may cross a line, to the left or right as the line is drawn."""
    if "lane_change" in line:
        return flag(line, "lane_change", owner)
    if "lane_change:left" in line or "lane_change:right" in line:
        return flag(line, "lane_change:left" if to_left else "lane_change:right", owner)
    # A double line is named from its left, and is crossed from its dashed side.
    crossable = ("dashed", "solid_dashed" if to_left else "dashed_solid")
    return line.get("type") in ("line_thin", "line_thick") and line.get("subtype") in crossable
