"""Works out which country an extract is in, and which side its traffic keeps to."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from jaxsim.maps.formats.lanelet2.elements import NULL_ISLAND, Tags
from jaxsim.maps.formats.osm.extract import Extract, Street
from jaxsim.maps.formats.osm.speeds import IMPLICIT_KEYS, split_code
from jaxsim.maps.formats.regions import LEFT_HAND, find_left_hand_countries, is_near_border
from jaxsim.reading.report import Report

SIDES = {"left": True, "right": False}
# On a few streets, a tag marks an exception or a slip. On this share, it speaks for the extract.
QUORUM = 0.25


def find_country(extract: Extract, streets: Sequence[Street], left_hand: bool) -> str:
    """Returns the ISO 3166 code of the country whose speed limits apply, or "" if it is unknown."""
    for code in _count_countries(_list_tags(extract)):
        if (code in LEFT_HAND) == left_hand:
            return code
    region = find_left_hand_countries(extract.centre.real, extract.centre.imag) if left_hand else []
    if region and (len(region) == 1 or region[0] in ("GB", "AU")):  # the others are small islands
        return region[0]
    limits = [street.tags["maxspeed"] for street in streets if "maxspeed" in street.tags]
    in_miles = 2 * sum(limit.endswith("mph") for limit in limits) > len(limits)
    return "US" if in_miles and not left_hand else ""


def find_side(extract: Extract, streets: Sequence[Street], report: Report) -> tuple[bool, str]:
    """Returns whether traffic keeps left, and how that is known."""
    ring = _is_clockwise(extract, streets)
    left_hand, reason = _infer_side(extract, streets, ring)
    kind = "ways with another driving_side, which are driven like the rest"
    report.warnings[kind] |= {
        x.name for x in streets if SIDES.get(x.tags.get("driving_side", ""), left_hand) != left_hand
    }
    if ring not in (None, left_hand):
        rings = {x.name for x in streets if x.tags.get("junction") == "roundabout"}
        report.warnings["roundabouts drawn for the other driving side"] |= rings
    return left_hand, reason


def _infer_side(extract: Extract, streets: Sequence[Street], ring: bool | None) -> tuple[bool, str]:
    stated = [SIDES[x] for street in streets if (x := street.tags.get("driving_side")) in SIDES]
    if len(stated) >= QUORUM * len(streets):
        return bool(np.mean(stated) > 0.5), "by driving_side"
    areas = (x.tags for x in extract.relations.values() if "boundary" in x.tags)
    if len(sides := {tags.get("driving_side", "") for tags in areas} & SIDES.keys()) == 1:
        return SIDES[sides.pop()], "by driving_side"
    for code, streets_with_it in _count_countries(street.tags for street in streets).items():
        if streets_with_it >= QUORUM * len(streets):
            return code in LEFT_HAND, "by the country in its tags"
    lon, lat = extract.centre.real, extract.centre.imag
    if is_near_border(lon, lat) or max(abs(lon), abs(lat)) < NULL_ISLAND:
        if ring is not None:
            return ring, "as roundabouts show"
        for code in _count_countries(_list_tags(extract)):
            return code in LEFT_HAND, "by the country in its tags"
    return bool(find_left_hand_countries(lon, lat)), "by where it is"


def _is_clockwise(extract: Extract, streets: Sequence[Street]) -> bool | None:
    """Says whether the roundabouts run clockwise on the whole, or None if they do not tell."""
    turning = 0.0
    for street in streets:
        if street.tags.get("junction") == "roundabout" and street.tags.get("oneway") != "-1":
            steps = np.diff(extract.to_points(street.nodes))
            turning += np.angle(steps[1:] * steps[:-1].conjugate()).sum()
    return bool(turning < 0) if abs(turning) > np.pi else None


def _list_tags(extract: Extract) -> list[Tags]:
    return [*extract.node_tags.values(), *(way.tags for way in extract.ways.values())]


def _count_countries(elements: Iterable[Tags]) -> dict[str, int]:
    """Counts the elements that name each country, the commonest first."""
    votes: Counter[str] = Counter()
    for tags in filter(None, elements):
        codes = {split_code(tags[key])[0][:2] for key in IMPLICIT_KEYS if key in tags}
        codes.add(tags.get("addr:country", "").replace("UK", "GB"))
        votes.update(sorted(code for code in codes if re.fullmatch("[A-Z]{2}", code)))
    return dict(votes.most_common())
