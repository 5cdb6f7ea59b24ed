"""Gives each strip its limit, from signs, speed records and the type of its road."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from heapq import heappop, heappush
from itertools import count, pairwise

from jaxsim.maps.formats.opendrive.catalogue import Order
from jaxsim.maps.formats.opendrive.header import Header
from jaxsim.maps.formats.opendrive.signs import Sign
from jaxsim.maps.formats.opendrive.strips import Slice, Strip
from jaxsim.reading.report import Report

# Three kinds of limit lie over one another. The signs of each kind end those of the later kinds.
PLACES = ("town", "end of town", "motorway")
ZONES = ("zone", "end of zone")
POSTED = ("speed limit", "end of limit")
AREAS = ("town", "zone")  # these hold on every road that they lead to


def apply_limits(
    signs: Sequence[Sign], slices: Mapping[str, list[Slice]], header: Header, report: Report
) -> None:
    """Sets each strip's speed. That of a junction's strip stays None unless the file states it."""
    signs = [sign for sign in signs if sign.order.meaning in PLACES + ZONES + POSTED]
    numbered = [sign for sign in signs if sign.order.meaning in ("speed limit", "zone")]
    for sign in (x for x in numbered if not x.order.speed):
        report.warnings["speed signs with no value, which cars ignore"].add(sign.name)
        signs.remove(sign)
    reach = _Reach(slices, header)
    places = reach.spread(_select(signs, PLACES, ()))
    zones = reach.spread(_select(signs, ZONES, PLACES))
    posted = reach.spread(_select(signs, POSTED, PLACES + ZONES))
    used = {sign.signal for layer in (places, zones, posted) for sign in layer.values()}
    for sign in signs:
        if sign.order.speed and sign.signal not in used:
            report.ignored["speed signs that stand before no lane"].add(sign.name)
    for strip in (x for own in slices.values() for piece in own for x in piece.strips):
        own = [layer.get(strip) for layer in (posted, zones, places)]
        first = next((x for x in own if x is not None and x.order.speed), None)
        if first and (strip.road.junction is None or strip.speed or first.road is strip.road):
            strip.speed = _apply_sign(first, strip)
        if strip.speed is None and strip.junction is None:
            strip.speed = find_default(strip, header, report)


def find_default(strip: Strip, header: Header, report: Report) -> float:
    """Returns the limit that the type of a strip's road has, and reports it unless it is stated."""
    record = strip.road.type(strip.middle)
    kind = record.get("type", "unknown")
    limit = header.find_limit(kind, record)
    if header.get_stated(kind) is None:
        what = f"speed limits of {limit * 3.6:.0f} km/h, for lanes on a road of type {kind!r}"
        report.derived[what].add(strip.road.name)
    return limit


def _apply_sign(sign: Sign, strip: Strip) -> float | None:
    """Returns a strip's limit under a sign.

    A posted limit replaces a speed record, an area can only lower it, and other signs yield to it.
    """
    limit, meaning = sign.order.speed, sign.order.meaning
    if limit is None or strip.speed is None:
        return limit
    if meaning in AREAS or (strip.road.junction is not None and sign.road is not strip.road):
        return min(limit, strip.speed)
    return limit if meaning == "speed limit" else strip.speed


def _select(signs: Sequence[Sign], own: Sequence[str], ending: Sequence[str]) -> list[Sign]:
    """Returns the signs of one kind, and then as signs with no speed, all that ends them."""
    found = [sign for sign in signs if sign.order.meaning in own]
    found.sort(key=lambda sign: (sign.order.speed is None, sign.order.speed))
    if not found:
        return []
    end = Order("end of limit")
    # Oncoming traffic leaves an area where it begins, whether or not the file has the sign's back.
    backs = [
        replace(sign, order=end, directions=(-sign.directions[0],), lanes=())
        for sign in found
        if sign.order.meaning in AREAS and len(sign.directions) == 1
    ]
    return found + backs + [replace(x, order=end) for x in signs if x.order.meaning in ending]


class _Reach:
    """Follows signs along the lanes, across the ends of roads."""

    def __init__(self, slices: Mapping[str, list[Slice]], header: Header) -> None:
        self._slices, self._header = slices, header
        self._rows: dict[Strip, list[Strip]] = {}  # each strip with those that run beside it
        self._opening = defaultdict[Strip, list[Strip]](list)  # the lanes that start after it
        for own in slices.values():
            for direction in (1, -1):
                rows = [
                    [x for x in piece.strips if x.direction == direction and not x.spare]
                    for piece in own[::direction]
                ]
                self._rows |= {strip: row for row in rows for strip in row}
                for before, row in pairwise([[], *rows]):
                    feeding = [x for strip in row for x in strip.predecessors] or before
                    for strip in feeding:
                        self._opening[strip] += [x for x in row if not x.predecessors]

    def spread(self, signs: Sequence[Sign]) -> dict[Strip, Sign]:
        """Returns the nearest sign behind each strip. Of two at one place, the first counts."""
        found: dict[Strip, Sign] = {}
        queue: list[tuple[float, int, Strip, Sign, float]] = []
        turn = count()
        for sign in signs:
            own = self._slices[sign.road.id]
            before = sign.find_before(own)
            for strip in sign.find_after(own):
                base = self._get_base((before or [strip])[0])
                heappush(queue, (0.0, next(turn), strip, sign, base))
        while queue:
            metres, _, strip, sign, base = heappop(queue)
            if strip not in found:
                found[strip] = sign
                if strip.road is sign.road and strip.road.junction is None:
                    base = self._get_base(strip)
                for after in self._find_onward(strip, sign, base):
                    heappush(queue, (metres + strip.length, next(turn), after, sign, base))
        return found

    def _find_onward(self, strip: Strip, sign: Sign, base: float) -> Iterator[Strip]:
        """Yields the next strips that a sign holds on. Without it, its road's limit is `base`."""
        is_for_all = not sign.lanes or (
            strip.road is sign.road and all(map(sign.is_for, self._rows[strip]))
        )
        is_area, limit = sign.order.meaning in AREAS, sign.order.speed
        for after in strip.successors + self._opening[strip] * is_for_all:
            if after.road is strip.road or after.road.junction is not None or limit is None:
                yield after
            elif is_area:
                if self._get_base(after) <= base:
                    yield after
            elif self._get_base(after) == base and len(self._find_feeders(after)) <= 1:
                yield after

    def _get_base(self, strip: Strip) -> float:
        record = strip.road.type(strip.middle)
        return strip.speed or self._header.find_limit(record.get("type", "unknown"), record)

    def _find_feeders(self, strip: Strip) -> set[str]:
        """Returns the ordinary roads whose traffic comes onto a strip or one beside it."""
        queue = [x for own in self._rows[strip] for x in own.predecessors]
        for at in queue:
            queue += [x for x in at.predecessors if at.road.junction is not None and x not in queue]
        return {x.road.id for x in queue if x.road.junction is None}
