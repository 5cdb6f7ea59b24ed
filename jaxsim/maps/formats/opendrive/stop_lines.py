"""Finds where each light and each sign of priority takes effect."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from jaxsim.maps.formats.opendrive.links import find_junction
from jaxsim.maps.formats.opendrive.signs import AT_LINE, Sign
from jaxsim.maps.formats.opendrive.strips import Slice, Strip
from jaxsim.maps.formats.opendrive.turns import EVERY_TURN, find_approach, find_turns, measure_rest
from jaxsim.reading.report import Report

BINDING, INFORMING = ("light", "stop", "give way"), ("priority", "no priority")
MOUTH = 10.0  # metres from a junction within which a signal that faces away may still be for it


def place_signs(
    signs: Sequence[Sign], slices: Mapping[str, list[Slice]], report: Report
) -> list[tuple[Sign, Strip]]:
    """Pairs each light and sign of priority with the strips that it controls.

    Of two pairs for one strip, the later is the more certain.
    """
    signs = [sign for sign in signs if sign.order.meaning in BINDING + INFORMING]
    stated, inferred = [], []
    for sign in signs:
        own = slices[sign.road.id]
        if lines := _find_behind(sign, own):
            inferred += [(sign, line) for line in lines]
            what = "signals that face away from the junction beside them, applied to it"
            report.derived[what].add(sign.name)
            continue
        for strip in sign.find_before(own):
            if (line := _find_line(sign, strip) or _add_line(sign, strip)) is None:
                continue
            if sign.order.turns == EVERY_TURN or line.road.junction is not None:
                stated.append((sign, line))
            else:  # an arrow also holds the other turns, unless they have a light of their own
                inferred.append((sign, line))
                turns = find_turns(line)
                stated += [(sign, x) for x, turn in turns.items() if turn in sign.order.turns]
    used = {sign.signal for sign, _ in inferred + stated}
    for sign in {x.signal: x for x in signs if x.signal not in used}.values():
        is_binding = sign.order.meaning in BINDING and sign.signal.tag == "signal"
        what = f"{sign.order.meaning} signals that stand before no way onward, left out"
        (report.warnings if is_binding else report.ignored)[what].add(sign.name)
    return inferred + stated


def _find_behind(sign: Sign, slices: list[Slice]) -> list[Strip]:
    """Returns the lines of a signal that faces the traffic which is leaving a junction.

    A light on that traffic's own side hangs beyond the junction, for those who come straight
    across. Otherwise the signal has been turned round, as LGSVL writes them all.
    """
    road, meaning = sign.road, sign.order.meaning
    if road.junction is not None or len(sign.directions) != 1 or meaning not in BINDING:
        return []
    (direction,) = sign.directions
    gone = sign.s if direction > 0 else road.length - sign.s
    if gone > min(MOUTH, road.length / 2) or find_junction(road, -direction) is None:
        return []
    leaving, across_road = sign.find_before(slices), sign.kerb_of == -direction
    if not across_road and any(x.junction is None and find_approach(x, sign.s) for x in leaving):
        return []
    opposite = [x for strip in leaving for x in _find_opposite(strip) if meaning == "light"]
    if sign.lanes or not (across_road or meaning == "light" or (meaning == "stop" and gone < 1)):
        return opposite
    arriving = replace(sign, directions=(-direction,)).find_before(slices)
    turned = [line for strip in arriving if (line := _find_line(sign, strip))]
    return (turned or opposite) if across_road else (opposite or turned)


def _find_opposite(strip: Strip) -> list[Strip]:
    """Returns the strips from which traffic comes straight over a junction onto a strip's road."""
    found, queue = [], [strip]
    for at in queue:
        for before in (x for x in at.predecessors if x not in queue):
            if before.road.junction is not None:
                queue += [before] * (find_turns(before)[before] == "straight")
            elif at.road.junction is not None:
                found.append(before)
            elif before.road is strip.road:
                queue.append(before)
    return found


def _find_line(sign: Sign, strip: Strip) -> Strip | None:
    """Returns the strip that takes a sign's order into the junction that it stands in or before."""
    if strip.junction is None:
        return find_approach(strip, sign.s)
    return None if _has_left_junction(strip) else strip


def _add_line(sign: Sign, strip: Strip) -> Strip | None:
    """Makes a stop line beside a light or a stop sign that is far from any junction."""
    if strip.junction is not None or sign.order.meaning not in ("light", "stop"):
        return None
    if measure_rest(strip, sign.s) > AT_LINE:  # it stands where its road starts
        if len(strip.predecessors) != 1 or strip.predecessors[0].junction is not None:
            return None
        strip = strip.predecessors[0]
    strip.ends_at_line = bool(strip.successors)
    return strip if strip.successors else None


def _has_left_junction(strip: Strip) -> bool:
    """Says whether a strip is the part of a crosswalk that traffic reaches on its way out."""
    if strip.road.junction is not None:
        return False
    seen = set()
    while strip.junction is not None and strip.predecessors and strip not in seen:
        seen.add(strip)
        strip = strip.predecessors[0]
        if strip.road.junction is not None:
            return True
    return False
