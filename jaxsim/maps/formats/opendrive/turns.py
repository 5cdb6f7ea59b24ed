"""Follows a strip to the junction ahead, and tells the turns there apart."""

import numpy as np

from jaxsim.maps.formats.opendrive.strips import Strip
from jaxsim.maps.signal_programs import STRAIGHT_ON
from jaxsim.reading.polyline import segment_headings, wrap

EVERY_TURN = frozenset(("left", "straight", "right", "back"))
U_TURN = np.radians(150)
REACH = 40.0  # metres before a junction within which a light or a sign is for that junction


def measure_rest(strip: Strip, s: float) -> float:
    """Returns the metres from the distance `s` to the end of a strip, as it is driven."""
    return strip.end - s if strip.direction > 0 else s - strip.start


def find_approach(strip: Strip, s: float) -> Strip | None:
    """Returns the last strip before the next junction, fork or merge, if that is within reach."""
    ahead, seen = measure_rest(strip, s), {strip}
    while ahead <= REACH and strip.successors:
        after = strip.successors[0]
        if after.junction is not None or len(strip.successors) + len(after.predecessors) > 2:
            return strip
        if after in seen:
            break
        ahead, strip = ahead + after.length, after
        seen.add(after)
    return None


def find_turns(first: Strip) -> dict[Strip, str]:
    """Returns the connecting roads' strips that `first` leads onto or is, each with its turn."""
    found, queue = {}, [first]
    for strip in queue:
        if strip.road.junction is not None:
            found[strip] = _classify_turn(strip)
        else:  # a crosswalk may lie before them
            queue += [x for x in strip.successors if x.junction is not None and x not in queue]
    return found


def _classify_turn(strip: Strip) -> str:
    way = [strip]
    for links, at in (("predecessors", 0), ("successors", -1)):
        while onward := [
            x for x in getattr(way[at], links) if x.road.junction is not None and x not in way
        ]:
            way.insert(len(way) if at else 0, onward[0])
    pieces = [x for x in way if x.length > 0] or way
    start, end = (segment_headings(pieces[i].course[:, :2])[i] for i in (0, -1))
    angle = float(wrap(end - start))
    if abs(angle) > U_TURN:
        return "back"
    return "straight" if abs(angle) < STRAIGHT_ON else "left" if angle > 0 else "right"
