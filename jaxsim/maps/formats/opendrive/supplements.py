"""Reads the plates under a sign, which say for whom and when it holds."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal
from xml.etree.ElementTree import Element

from jaxsim.maps.formats.opendrive.catalogue import (
    BICYCLES,
    BUSES,
    MOTORCYCLES,
    TRUCKS,
    Order,
    read_code,
)
from jaxsim.maps.formats.opendrive.lane_use import RESTRICTIONS, read_classes
from jaxsim.maps.formats.opendrive.values import Records
from jaxsim.reading.report import Report
from jaxsim.reading.xml_values import describe, get_number

Verdict = Literal["holds", "does not hold", "unknown"]
CARS = RESTRICTIONS["passengercar"]
# German plates, by their numbers before and since 2017.
ONLY = {
    **dict.fromkeys(("104812", "101051", "105235", "105333", "105337"), TRUCKS),
    **dict.fromkeys(("104813", "104814", "104815", "101060"), ("trailer",)),
    **dict.fromkeys(("104810", "101058"), CARS),
    **dict.fromkeys(("104816", "101057"), BUSES),
    **dict.fromkeys(("104612", "101062"), MOTORCYCLES),
    **dict.fromkeys(("104811", "101059", "104910", "104911"), ()),  # caravans and tractors
    **{"104913": TRUCKS + BUSES, "101052": BICYCLES},
}
EXCEPT = {"102410": CARS, "102412": TRUCKS, "102414": BUSES, "102632": BUSES}
EXCEPT |= {"102210": BICYCLES, "102212": MOTORCYCLES, "102630": ("taxi",), "102635": ("delivery",)}
NEVER = re.compile(r"105236|105335|1004\d*")  # on a wet road, or only from some way ahead
EXPLAINING = re.compile(r"100[267]\d*")
PLATE = re.compile(r"10[0-6]\d")
SAME_POST = 0.3  # metres


def find_plates(
    signals: Mapping[Element, Sequence[Element]],
    orders: Mapping[Element, list[Order]],
    report: Report,
) -> dict[Element, list[Element]]:
    """Returns the plates of each sign, given the signals on each road.

    A plate is a signal that orders nothing. A <dependency> ties it to its sign, in either
    direction. One without belongs to the sign above it on its post.
    """
    by_id = {signal.get("id"): signal for own in signals.values() for signal in own}
    plates = defaultdict[Element, list[Element]](list)
    for signal in orders:
        for link in signal.findall("dependency"):
            if (other := by_id.get(link.get("id"))) is None:
                cause = f"signal {link.get('id')!r} is not in the file"
                report.drop("<dependency> elements", describe(signal), cause)
            elif bool(orders[signal]) != bool(orders.get(other)):
                sign, plate = (signal, other) if orders[signal] else (other, signal)
                plates[sign].append(plate)
    tied = {plate for own in plates.values() for plate in own}
    for road, own in signals.items():
        if loose := [x for x in own if x not in tied and not orders.get(x) and _is_plate(x)]:
            places = dict(Records(report, describe(road)).read(own, lambda x: (x, _locate(x))))
            for plate in loose:
                if (above := _find_above(plate, places)) is not None:
                    plates[above].append(plate)
    return plates


def _is_plate(signal: Element) -> bool:
    if entries := signal.findall("semantics/*"):
        return all(entry.tag.startswith("supplementary") for entry in entries)
    return PLATE.fullmatch(read_code(signal)[0]) is not None


def _locate(signal: Element) -> tuple[complex, float]:
    s, t, height = (get_number(signal, name, 0.0) for name in ("s", "t", "zOffset"))
    return complex(s, t), height


def _find_above(plate: Element, places: Mapping[Element, tuple[complex, float]]) -> Element | None:
    if plate not in places:
        return None
    foot, height = places[plate]
    post = [
        signal
        for signal, (other, up) in places.items()
        if abs(other - foot) <= SAME_POST
        and up >= height
        and signal.get("orientation") == plate.get("orientation")
        and not _is_plate(signal)
    ]
    return min(post, key=lambda signal: places[signal][1], default=None)


def judge(sign: Element, order: Order, plates: Sequence[Element], vehicle_class: str) -> Verdict:
    """Says whether an order binds the class. Plates that name classes add up."""
    conditions = [x for plate in plates for x in _read_plate(plate)] + list(_read_stated(sign))
    only = [classes for kind, classes in conditions if kind == "only"]
    if (
        (order.classes is not None and vehicle_class not in order.classes)
        or (only and not any(vehicle_class in classes for classes in only))
        or any(kind == "except" and vehicle_class in classes for kind, classes in conditions)
        or any(kind == "never" for kind, _ in conditions)
    ):
        return "does not hold"
    return "unknown" if any(kind == "unknown" for kind, _ in conditions) else "holds"


def _read_plate(plate: Element) -> Iterator[tuple[str, Sequence[str]]]:
    code, stated = "".join(read_code(plate)), list(_read_stated(plate))
    if code in ONLY or code in EXCEPT:
        yield ("only", ONLY[code]) if code in ONLY else ("except", EXCEPT[code])
    elif NEVER.fullmatch(code):
        yield "never", ()
    elif plate.find("semantics/*") is not None:
        yield from stated
    elif not EXPLAINING.fullmatch(code):
        yield "unknown", ()


def _read_stated(signal: Element) -> Iterator[tuple[str, Sequence[str]]]:
    for entry in signal.iterfind("semantics/*"):
        if entry.tag in ("supplementaryProhibits", "supplementaryAllows") and len(entry):
            yield "except" if entry.tag == "supplementaryAllows" else "only", read_classes(entry)
        elif entry.tag == "supplementaryEnvironment" or entry.get("type") == "in":
            yield "never", ()
        elif entry.tag.startswith("supplementary") and entry.tag != "supplementaryExplanatory":
            yield "unknown", ()
