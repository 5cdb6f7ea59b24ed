"""Gives each street its speed limits: as signed, as a code implies, or as the law has it there."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jaxsim.maps.formats.lanelet2.elements import Tags
from jaxsim.maps.formats.osm.access import MOTORWAYS, TRUNKS, get_modes
from jaxsim.maps.formats.osm.extract import Extract, Street
from jaxsim.reading.report import Report

# Speeds in this file are in km/h, as OpenStreetMap's are.
MPH = 1.609344
UNITS = {"": 1.0, "km/h": 1.0, "kmh": 1.0, "kph": 1.0, "mph": MPH, "knots": 1.852}
WALK, FASTEST = 7.0, 500.0
IMPLICIT_KEYS = ("maxspeed", "maxspeed:type", "source:maxspeed", "zone:maxspeed", "zone:traffic")


@dataclass(frozen=True)
class Law:
    """Holds a country's general speed limits, in km/h."""

    urban: float = 50.0
    rural: float = 100.0
    motorway: float = 130.0  # also where there is no limit
    living_street: float = 10.0


_LAWS = {
    "AT DE": Law(50, 100, 130, WALK),
    "BA CZ EE HR HU IT LT LU LV MD MK RO SI SK UA": Law(50, 90, 130, 20),
    "GR": Law(50, 90, 130),
    "DK FR NL": Law(50, 80, 130, 15),
    "BE BE-WAL CO ES PT TR": Law(50, 90, 120, 20),
    "BE-VLG CN": Law(50, 70, 120, 20),
    "BE-BRU": Law(30, 70, 120, 20),
    "CH FI IE RS": Law(50, 80, 120, 20),
    "BG PL": Law(50, 90, 140, 20),
    "IL NO": Law(50, 80, 110, WALK),
    "SE": Law(50, 70, 110, WALK),
    "AM AZ BY GE KG RU": Law(60, 90, 110, 20),
    "NA ZA": Law(60, 100, 120),
    "AU KE": Law(50, 100, 110),
    "NZ": Law(50, 100, 100),
    "ID MT NG": Law(50, 80, 100),
    "IN": Law(50, 70, 120),
    "JP": Law(60, 60, 100),
    "KR": Law(50, 60, 100),
    "HK SG TW": Law(50, 50, 90),
    "CA": Law(50, 80, 100),
    "GB": Law(30 * MPH, 60 * MPH, 70 * MPH),
    "US": Law(35 * MPH, 55 * MPH, 65 * MPH),  # each state has its own; these are usual
}
LAWS = {code: law for codes, law in _LAWS.items() for code in codes.split()}
TRUNK_LIMITS = {"AT": 100, "CH": 100, "CZ": 110, "HR": 110, "HU": 110, "PT": 100, "RO": 100}
# The most that is usual on a kind of way with no limit of its own.
USUAL = {
    **dict.fromkeys(("tertiary", "motorway_link", "trunk_link", "primary_link"), 80.0),
    **dict.fromkeys(("secondary_link", "tertiary_link"), 80.0),
    **dict.fromkeys(("residential", "unclassified", "road"), 50.0),
    **dict.fromkeys(("service", "track", "cycleway", "path"), 20.0),
    **dict.fromkeys(("pedestrian", "footway", "bridleway", "ford"), 10.0),
    "unsurfaced": 30.0,
}
RACEWAY = 300.0
_LIGHTS = ("traffic_signals", "street_lamp")
# A point is in town if it has so many buildings, lights or urban streets within so many metres.
TOWN_SIGNS, TOWN_RADIUS = 6, 250.0
SAMPLES = 9  # points of a way that are tested


def split_code(value: str) -> tuple[str, str]:
    """Splits a value such as "DE:urban" into its country and the rest, which may both be ""."""
    match = re.fullmatch(r"([A-Z]{2}(?:-[A-Z]{2,3})?):(.+)", value)
    return (match[1].replace("UK", "GB"), match[2].lower()) if match else ("", "")


class SpeedLimits:
    """Finds the limits of an extract's streets for one vehicle class, in km/h."""

    def __init__(self, extract: Extract, country: str, vehicle_class: str, report: Report) -> None:
        from scipy.spatial import KDTree

        self._extract, self._report = extract, report
        self._country, self._modes = country, get_modes(vehicle_class)
        ways = [x.nodes for x in extract.ways.values() if _is_urban(x.tags) or "building" in x.tags]
        lights = [x for x, tags in extract.node_tags.items() if tags.get("highway") in _LIGHTS]
        points = extract.to_points([*(nodes[len(nodes) // 2] for nodes in ways if nodes), *lights])
        self._town = KDTree(np.c_[points.real, points.imag])

    def find(self, street: Street, direction: str) -> float:
        """Returns the limit for the class in one direction."""
        own = [f"maxspeed:{mode}{x}" for mode in self._modes for x in (f":{direction}", "")]
        keys = [f"maxspeed:{direction}", *IMPLICIT_KEYS, "maxspeed:lanes"]
        general = self._read_stated(street, keys)
        return min(self._read_stated(street, own) or FASTEST, general or self._find_usual(street))

    def _read_stated(self, street: Street, keys: Sequence[str]) -> float | None:
        for key in (key for key in keys if key in street.tags):
            value = street.tags[key]
            if signed := [x for part in re.split("[;|]", value) if (x := _parse_speed(part))]:
                if key != "source:maxspeed":
                    return min(signed)
            elif implied := self._read_implied(value, street.tags):
                kind = f"speed limits of {implied:.0f} km/h, from {value}"
                self._report.derived[kind].add(street.name)
                return implied
            elif key == "maxspeed" and value not in ("signals", "variable"):
                self._report.warnings["ways whose maxspeed is not understood"].add(street.name)
        return None

    def _read_implied(self, value: str, tags: Tags) -> float | None:
        country, kind = split_code(value) if ":" in value else (self._country, value)
        law = LAWS.get(country) or LAWS.get(country[:2], Law())
        if zone := re.fullmatch(r"(?:zone:?)?([0-9]+)( ?mph)?", kind):
            return _parse_speed(zone[1] + " mph" * bool(zone[2] or country in ("GB", "US")))
        is_dual = tags.get("dual_carriageway") == "yes" and country == "GB"
        return {
            **dict.fromkeys(("urban", "nsl_restricted"), law.urban),
            **dict.fromkeys(("rural", "nsl_single"), law.rural),
            **dict.fromkeys(("national", "nsl"), law.motorway if is_dual else law.rural),
            **dict.fromkeys(("motorway", "nsl_dual", "express", "none"), law.motorway),
            **dict.fromkeys(("trunk", "motorroad"), TRUNK_LIMITS.get(country, law.rural)),
            **dict.fromkeys(("urban_motorway", "urban_trunk"), 80.0),
            **dict.fromkeys(("bicycle_road", "cyclestreet", "school", "zone"), 30.0),
            **({"none": RACEWAY} if tags.get("highway") == "raceway" else {}),
            "living_street": law.living_street,
            "walk": WALK,
        }.get(kind)

    def _find_usual(self, street: Street) -> float:
        tags, law = street.tags, LAWS.get(self._country, Law())
        kind = tags["highway"]
        if kind == "raceway":
            limit, where = RACEWAY, "on a race track"
        elif kind == "living_street":
            limit, where = law.living_street, "in a living street"
        elif kind in MOTORWAYS:
            limit, where = law.motorway, "on a motorway"
        elif kind in TRUNKS and "yes" in (tags.get("motorroad"), tags.get("expressway")):
            limit, where = TRUNK_LIMITS.get(self._country, law.rural), "on an expressway"
        elif _is_urban(tags) or self._is_in_town(street):
            limit, where = law.urban, "in an urban area"
        else:
            limit, where = law.rural, "in the country"
        is_us_street = self._country == "US" and kind == "residential"
        most = 25 * MPH if is_us_street else USUAL.get(kind, limit)
        if most < limit:
            limit, where = most, f"for highway={kind}"
        self._report.derived[f"speed limits of {limit:.0f} km/h, as usual {where}"].add(street.name)
        return limit

    def _is_in_town(self, street: Street) -> bool:
        """Says whether most of a way runs among buildings, lights and urban streets."""
        points = self._extract.to_points(street.nodes)
        along = np.r_[0, np.cumsum(abs(np.diff(points)))]
        samples = np.interp(np.linspace(0, along[-1], SAMPLES), along, points)
        distances, _ = self._town.query(np.c_[samples.real, samples.imag], [TOWN_SIGNS])
        return bool(np.median(distances) < TOWN_RADIUS)


def _is_urban(tags: Tags) -> bool:
    kind = tags.get("highway")
    if not kind or kind in MOTORWAYS:
        return False
    walks = [x for key, x in tags.items() if re.fullmatch("sidewalk(:both|:left|:right)?", key)]
    is_paved = any(x not in ("no", "none") for x in walks)
    return kind in ("residential", "living_street") or tags.get("lit", "no") != "no" or is_paved


def _parse_speed(value: str) -> float | None:
    match = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?)\s*(\S*)", value.strip().lower())
    speed = float(match[1]) * UNITS.get(match[2], 0) if match else 0
    return speed if 1 <= speed <= FASTEST else None
