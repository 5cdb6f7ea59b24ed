"""Tells what a <signal> orders, by its <semantics>, its country's code or else its name."""

import re
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from jaxsim.maps.formats.opendrive.countries import (
    CODES,
    IN_MILES,
    OWN_NUMBERS,
    Meaning,
    get_limit,
    read_country,
    to_key,
)
from jaxsim.maps.formats.opendrive.header import Header
from jaxsim.maps.formats.opendrive.lane_use import RESTRICTIONS, ROAD_CLASSES, read_classes
from jaxsim.maps.formats.opendrive.turns import EVERY_TURN
from jaxsim.maps.formats.opendrive.values import SPEED_UNITS, read_speed
from jaxsim.maps.formats.sumo.permissions import MOTOR_CLASSES
from jaxsim.reading.report import Report
from jaxsim.reading.xml_values import describe, get_number

CROSSWALK = "1000003"
MEANINGS = {
    (code[:2], to_key(code[3:])): meaning
    for meaning, codes in CODES.items()
    for code in codes.split()
}
WORDS: dict[str, Meaning] = {  # what converters write in place of a code
    **{"STOP": "stop", "YIELD": "give way", "TRAFFICLIGHT": "light"},
    **{"SPEEDLIMIT": "speed limit", "MAXSPEED": "speed limit"},
}
SEMANTICS: dict[str, Meaning] = {
    **{"maximum": "speed limit", "maximumEnd": "end of limit", "zone": "zone"},
    **{"zoneEnd": "end of zone", "stop": "stop", "4way": "stop", "yield": "give way"},
    **{"priorityRoad": "priority", "priorityToTheRightRule": "no priority"},
    "trafficLight": "light",
}
# RoadRunner leaves the type of some signs empty, and writes others as objects.
NAMES: dict[str, Meaning] = {
    r"signal_\dlight": "light",
    r"(sign|stencil)_stop(?!_?ahead)": "stop",
    r"sign_yield(?!_?ahead)": "give way",
    r"speed_?(limit)?_?(?P<value>\d{1,3})(?!\d)": "speed limit",
}
TRUCKS, BICYCLES = RESTRICTIONS["truck"], RESTRICTIONS["bicycle"]
BUSES, MOTORCYCLES = RESTRICTIONS["bus"], RESTRICTIONS["motorcycle"]
# The classes that each German or American sign keeps out.
CLOSING = {
    **dict.fromkeys(("250", "267", "R5-1", "239", "242.1"), ROAD_CLASSES),
    **dict.fromkeys(("260", "R5-3", "237", "240", "241"), MOTOR_CLASSES),
    **dict.fromkeys(("253", "R5-2"), TRUCKS),
    **dict.fromkeys(("254", "R5-6"), BICYCLES),
    **{"255": MOTORCYCLES, "257-54": BUSES, "257-55": RESTRICTIONS["passengercar"]},
    "251": tuple(name for name in MOTOR_CLASSES if name not in MOTORCYCLES),
}
# The turns that each German or American sign leaves open.
TURNING = {
    **{"209-10": "left", "209-20": "right", "209-30": "straight", "211-10": "left"},
    **{"211-20": "right", "214-10": "left straight", "214-20": "right straight"},
    **{"214-30": "left right", "R3-1": "left straight back", "R3-2": "straight right"},
    **{"R3-3": "straight", "R3-18": "straight right", "R3-27": "left right back"},
    **dict.fromkeys(("272", "R3-4"), "left straight right"),
}
ARROWS = {"10": "left back", "20": "right", "30": "straight", "40": "left straight back"}
ARROWS |= {"50": "straight right"}  # by the subtype of a light

# Patterns for the plain codes of signs that give no order above.
NOT_FOR_CARS = re.compile(r"10000(02|07|08|13|14|15)")
RESTRICTING = re.compile(r"20[89]|21[0-4]|24[45]\d?|25\d|26\d|27[3567]\d?|720|R[3-5]\d+|R1011.?")
NO_LIMITS = re.compile(r"27[59]|38[01]|R24|W\d+|SHI")  # minimum and advisory speeds


@dataclass(frozen=True)
class Order:
    """Says what a sign or a light demands, and of whom."""

    meaning: Meaning
    speed: float | None = None
    classes: tuple[str, ...] | None = None  # the vehicle classes that it binds; None is all
    turns: frozenset[str] = EVERY_TURN  # that a light is for, or that a sign leaves open


def read_code(signal: Element) -> tuple[str, str]:
    """Returns a signal's plain type and subtype. Some files give both as its type."""
    kind, subtype = (signal.get(name, "").strip() for name in ("type", "subtype"))
    kind, subtype = ("" if x in ("-1", "none") else x for x in (kind, subtype))
    if not subtype and (both := re.fullmatch(r"([\d.]+|\D+\d{2,3})-(\d+)", kind)):
        kind, subtype = both.groups()
    return to_key(kind), to_key(subtype)


def read_orders(signal: Element, header: Header) -> list[Order]:
    """Returns what a signal orders, which for most signs is nothing."""
    stated = [order for entry in header.get_semantics(signal) if (order := _read_stated(entry))]
    return stated or _read_coded(signal, header)


def read_name(element: Element) -> list[Order]:
    """Returns the order that the name of a RoadRunner asset stands for, if any."""
    for pattern, meaning in NAMES.items():
        if found := re.match(pattern, element.get("name", ""), re.IGNORECASE):
            posted = int(found.groupdict().get("value", 0)) * SPEED_UNITS[_find_unit(element)]
            return [Order(meaning, posted or None)]
    return []


def _read_stated(entry: Element) -> Order | None:
    if entry.tag == "prohibited" and (classes := read_classes(entry)):
        return Order("closed", classes=classes)
    meaning = SEMANTICS.get(entry.get("type", "")) if entry.tag in ("speed", "priority") else None
    if meaning in ("speed limit", "zone") and "value" in entry.attrib:
        return Order(meaning, read_speed(entry, "value", "km/h"))
    return Order(meaning) if meaning else None


def _read_coded(signal: Element, header: Header) -> list[Order]:
    (kind, subtype), country = read_code(signal), read_country(signal)
    is_shared = country not in OWN_NUMBERS or kind == "274" or len(kind) == len(CROSSWALK)
    catalogues = [country] + ["DE"] * is_shared + ["US"] * (country in ("", "DE", "CA"))
    for code, rest in ((kind + subtype, ""), (kind, subtype)):
        known = (MEANINGS[x, code] for x in catalogues if (x, code) in MEANINGS)
        if meaning := next(known, WORDS.get(code)):
            return [_to_order(signal, meaning, code, rest, header)]
        if country in ("", "DE", "US"):
            closing = [Order("closed", classes=x) for k, x in CLOSING.items() if to_key(k) == code]
            turning = [x.split() for key, x in TURNING.items() if to_key(key) == code]
            if orders := closing + [Order("turn", turns=frozenset(x)) for x in turning]:
                return orders
    return []


def _to_order(signal: Element, meaning: Meaning, code: str, subtype: str, header: Header) -> Order:
    if meaning == "light" and subtype in ARROWS and code not in ("1000001", "1000009"):
        return Order(meaning, turns=frozenset(ARROWS[subtype].split()))
    if meaning == "speed limit":
        return Order(meaning, _get_speed(signal, code, subtype), TRUCKS if code == "R22" else None)
    if meaning == "zone":
        usual = 20 * SPEED_UNITS["mph"] if read_country(signal) == "GB" else 30 / 3.6
        return Order(meaning, _get_speed(signal, code, subtype) or usual)
    if meaning == "walking zone":
        return Order("zone", get_limit("townPlayStreet"))
    if meaning in ("town", "end of town", "motorway"):
        road_type = "rural" if meaning == "end of town" else meaning
        owner = signal if read_country(signal) else Element("signal", country="DE")
        return Order(meaning, header.find_limit(road_type, owner))
    return Order(meaning)


def _find_unit(signal: Element) -> str:
    return "mph" if read_country(signal) in IN_MILES else "km/h"


def _get_speed(signal: Element, code: str, subtype: str) -> float | None:
    """Returns the speed on a sign, from its value or else from its subtype."""
    unit = "mph" if code in ("R21", "R22") else _find_unit(signal)
    shown = int(subtype) if subtype.isdecimal() and len(subtype) <= 3 else 0
    if signal.get("value") and (value := get_number(signal, "value")) > 0:
        if code != "C31" or value > 12 or signal.get("unit"):
            return read_speed(signal, "value", unit)
        shown = round(value)
    if code == "C31" and shown <= 12:  # Sweden numbers its signs in tens
        shown *= 10
    elif code == "274":
        # Germany's subtypes 51 to 63 meant 10 to 130 km/h until 2017, and later the speed itself.
        is_old = "" < signal.get("countryRevision", "") < "2017"
        shown = 10 * (shown - 50) if 50 < shown < 64 and (shown != 60 or is_old) else shown
    is_speed = shown == 20 if code == "2741" else 5 <= shown <= 140
    return shown * SPEED_UNITS[unit] if is_speed else None


def guess_limit(signal: Element) -> list[Order]:
    """Reads an unknown sign that shows a speed as a limit, as nearly all such signs are."""
    kind, shows_speed = read_code(signal)[0], signal.get("unit") in SPEED_UNITS
    if not shows_speed or not signal.get("value") or NO_LIMITS.fullmatch(kind):
        return []
    is_known = read_country(signal) in ("", "DE") and re.fullmatch(r"\d{3,7}", kind)
    if is_known or signal.find("semantics") is not None:
        return []
    return [Order("speed limit", limit)] if (limit := read_speed(signal, "value")) else []


def note_unused(signal: Element, header: Header, report: Report) -> None:
    """Reports a signal that gives no order: as a warning, unless it is known to be harmless."""
    (code, _), country = read_code(signal), read_country(signal)
    kind, name = signal.get("type", ""), describe(signal)
    rules = [x for x in header.get_semantics(signal) if x.tag in ("lane", "prohibited", "speed")]
    rules += [x for x in header.get_semantics(signal) if x.get("type") == "turnOnRedAllowed"]
    if code == CROSSWALK:
        return
    if NOT_FOR_CARS.fullmatch(code):
        report.ignored["amber lamps, and lights for walkers, cyclists and trams"].add(name)
    elif signal.get("dynamic") == "yes":
        report.warnings[f"changing signals of unknown type {kind!r}, which cars ignore"].add(name)
    elif rules:
        report.warnings[f"signs with <{rules[0].tag}> semantics that cars ignore"].add(name)
    elif code and country not in ("", "DE", "US") and not header.get_semantics(signal):
        report.warnings[f"signs of {country} that are not known, which cars ignore"].add(name)
    elif RESTRICTING.fullmatch(code):
        what = f"signs of type {kind!r} that restrict traffic, which cars ignore"
        report.warnings[what].add(name)
    else:
        report.ignored[f"signs and markings of type {kind!r}"].add(name)
