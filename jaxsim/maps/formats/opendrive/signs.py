"""Reads a file's signals, and finds the road, place and lanes for which each one holds."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import cos
from xml.etree.ElementTree import Element

from jaxsim.errors import InputError
from jaxsim.maps.formats.opendrive import catalogue
from jaxsim.maps.formats.opendrive.catalogue import Order
from jaxsim.maps.formats.opendrive.header import Header
from jaxsim.maps.formats.opendrive.lane_use import ROADSIDE
from jaxsim.maps.formats.opendrive.roads import Road
from jaxsim.maps.formats.opendrive.strips import Slice, Strip
from jaxsim.maps.formats.opendrive.supplements import find_plates, judge
from jaxsim.maps.formats.opendrive.values import read_enum, read_int
from jaxsim.reading.report import Report
from jaxsim.reading.xml_values import describe, get_attr, get_number, naming

AT_LINE = 0.1  # metres
SQUARE_ON = 0.7  # the cosine of the angle to its road, beyond which an object is for another road


@dataclass(frozen=True, eq=False, kw_only=True)
class Sign:
    """Places a signal's order on a road, where the signal or a reference to it stands."""

    signal: Element  # its id may not be unique
    order: Order
    road: Road
    s: float
    kerb_of: int  # the direction of the traffic on whose side of the road it stands, or 0
    directions: tuple[int, ...]
    lanes: tuple[tuple[int, int], ...] = ()  # ranges of ids; with none it is for every lane
    controller: str | None = None

    @property
    def name(self) -> str:
        return describe(self.signal)

    def is_for(self, strip: Strip) -> bool:
        """Says whether the sign addresses a strip's lane and direction."""
        listed = _is_listed(strip.lane.id, self.lanes)
        return listed and strip.direction in self.directions and not strip.spare

    def find_before(self, slices: Sequence[Slice]) -> list[Strip]:
        """Returns the strips on which traffic comes up to the sign, or else starts beside it."""
        beside = self._find_beside(slices)
        followers = {x for strip in beside for x in strip.successors if x is not strip}
        return [strip for strip in beside if strip not in followers]

    def find_after(self, slices: Sequence[Slice]) -> list[Strip]:
        """Returns the strips that start at the sign, on its own road or on the next."""
        beside = self._find_beside(slices)
        after = [x for x in beside if (x.middle - self.s) * x.direction > 0]
        return after + [
            onward
            for strip in beside
            if strip not in after
            for onward in strip.successors
            if onward.road is not self.road
        ]

    def _find_beside(self, slices: Sequence[Slice]) -> list[Strip]:
        first = bisect_left(slices, self.s - AT_LINE, key=lambda piece: piece.end)
        last = bisect_right(slices, self.s + AT_LINE, key=lambda piece: piece.start)
        return [x for piece in slices[first:last] for x in piece.strips if self.is_for(x)]


def read_signs(
    root: Element, roads: Sequence[Road], header: Header, vehicle_class: str, report: Report
) -> list[Sign]:
    """Returns the signs and lights that bind the class."""
    # A reference may name a signal on a road that was left out.
    signals = {x: list(_read_signals(x)) for x in root.findall("road")}
    orders = _find_orders(signals, header, vehicle_class, report)
    by_id = {x.get("id"): x for own in signals.values() for x in own}
    referred_to = {x.get("id") for x in root.iterfind("road/signals/signalReference")}
    controllers = {
        control.get("signalId"): controller.get("id")
        for controller in root.findall("controller")
        for control in controller.findall("control")
    }
    found: list[Sign] = []
    for road in roads:
        for place in (*signals[road.element], *road.element.iterfind("signals/signalReference")):
            with report.dropping("signals", describe(place)), naming(road.element):
                signal = place if place.tag == "signal" else by_id.get(get_attr(place, "id"))
                if signal is None:
                    raise InputError(f"{describe(place)} refers to no signal in the file")
                alone = signal.get("id") not in referred_to
                found += [
                    _make_sign(signal, place, order, road, alone, controllers.get(signal.get("id")))
                    for order in orders.get(signal, ())
                ]
        for item in road.element.iterfind("objects/object"):
            with report.dropping("objects", describe(item)), naming(road.element):
                found += _read_object(item, road, report)
    return found


def _read_signals(road: Element) -> Iterator[Element]:
    """Yields a road's signals, and the signs on a board as signals at the board's place."""
    for signal in road.iterfind("signals/signal"):
        if signal.get("invalidated") == "true":
            continue
        yield signal
        place = {name: x for name, x in signal.items() if name in ("s", "t", "orientation")}
        for sign in signal.iterfind("staticBoard/sign"):
            own = Element("signal", place | {"zOffset": sign.get("z", "0")} | sign.attrib)
            own.extend(sign)
            own.extend([] if sign.findall("validity") else signal.findall("validity"))
            yield own


def _find_orders(
    signals: dict[Element, list[Element]], header: Header, vehicle_class: str, report: Report
) -> dict[Element, list[Order]]:
    orders: dict[Element, list[Order]] = {}
    for signal in (x for own in signals.values() for x in own):
        with report.dropping("signals", describe(signal)):
            own = catalogue.read_orders(signal, header)
            if not (own or catalogue.read_code(signal)[0]) and (own := catalogue.read_name(signal)):
                report.derived["signals with no type, known by their names"].add(describe(signal))
            if not own and (own := catalogue.guess_limit(signal)):
                what = "unknown signs that show a speed, read as limits"
                report.warnings[what].add(describe(signal))
            orders[signal] = own
    plates = find_plates(signals, orders, report)
    in_use = {plate for own in plates.values() for plate in own}
    binding: dict[Element, list[Order]] = {signal: [] for signal in orders}
    for signal, own in orders.items():
        if not own and signal not in in_use:
            catalogue.note_unused(signal, header, report)
        for order in own:
            verdict = judge(signal, order, plates.get(signal, ()), vehicle_class)
            if verdict == "does not hold":
                what = "signs for other vehicles, for bad weather or for a place further on"
                report.ignored[what].add(describe(signal))
            elif verdict == "unknown" and order.meaning in ("closed", "turn"):
                what = "bans with a condition that is not simulated, which cars ignore"
                report.warnings[what].add(describe(signal))
            else:
                binding[signal].append(order)
                if verdict == "unknown" and order.speed:
                    what = "speed signs with a condition that is not simulated, always in force"
                    report.warnings[what].add(describe(signal))
    return binding


def _make_sign(
    signal: Element, place: Element, order: Order, road: Road, alone: bool, controller: str | None
) -> Sign:
    """Returns the sign at `place`. `alone` says that no <signalReference> names the signal."""
    s, kerb_of = _locate(place, road)
    facing = read_enum(place, "orientation", ("+", "-", "none"), "none")
    directions = {"+": (1,), "-": (-1,), "none": (1, -1)}[facing]
    ends = [(read_int(x, "fromLane"), read_int(x, "toLane")) for x in place.findall("validity")]
    lanes = tuple((min(pair), max(pair)) for pair in ends)
    if set(lanes) == {(0, 0)}:
        # RoadRunner marks the post itself in this way, and leaves the lanes to references.
        if alone and order.meaning == "closed":
            directions = (1, -1)  # such signs stand on both sides, so the side tells nothing
        elif alone and kerb_of and road.junction is None and order.meaning != "light":
            lanes, directions = (), (kerb_of,)
    elif (lanes or road.junction is not None) and (
        order.meaning != "closed" or place is not signal
    ):
        # RoadRunner's orientation is the way that a signal faces, against its traffic.
        listed = [x for x in road.find_section(s).lanes.values() if _is_listed(x.id, lanes)]
        driven = {way for x in listed if x.type not in ROADSIDE for way in road.get_directions(x)}
        directions = tuple(driven) if driven.isdisjoint(directions) else directions
    return Sign(
        signal=signal,
        order=order,
        road=road,
        s=s,
        kerb_of=kerb_of,
        directions=directions,
        lanes=lanes,
        controller=controller,
    )


def _read_object(item: Element, road: Road, report: Report) -> list[Sign]:
    """Returns the speed sign or painted stop that an object stands for, as in CARLA's towns."""
    orders = [x for x in catalogue.read_name(item) if x.meaning in ("speed limit", "stop")]
    if not orders or road.junction is not None:
        return []
    (s, kerb_of), along = _locate(item, road), cos(get_number(item, "hdg", 0.0))
    if abs(along) < SQUARE_ON:
        return []
    report.derived["speed and stop signs, from the names of objects"].add(describe(item))
    directions = (1 if along > 0 else -1,)
    return [
        Sign(signal=item, order=order, road=road, s=s, kerb_of=kerb_of, directions=directions)
        for order in orders
    ]


def _locate(place: Element, road: Road) -> tuple[float, int]:
    s, t = min(max(get_number(place, "s"), 0), road.length), get_number(place, "t", 0.0)
    return s, ((t < 0) - (t > 0)) * (-1 if road.left_hand else 1)


def _is_listed(lane: int, ranges: Sequence[tuple[int, int]]) -> bool:
    return not ranges or any(low <= lane <= high for low, high in ranges)
