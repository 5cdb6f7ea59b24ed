"""How two movements of a junction meet, packed into one integer."""

from typing import Any, NamedTuple

SIGNS = ("none", "stop", "all_way_stop")
# The paths stay apart; cross; merge or run too close to pass; or leave the same lane.
APART, CROSS, FOLLOW, QUEUE = range(4)
BEFORE, AFTER = 12.0, 6.0  # metres before the line and after the exit that zones can cover
ZONE_BITS = 7
LONGEST_CAR, WIDEST_CAR = 6.0, 2.1  # a larger vehicle gets the zones of a bus
SIZE_PAIRS = 4


class Conflict(NamedTuple):
    """How our movement meets another, with the zone of each.

    A zone is the stretch, measured from the stop line, in which a body can touch one on the other.
    """

    kind: Any  # APART, CROSS, FOLLOW or QUEUE
    yields: Any  # ours gives way; in a QUEUE, both are the same movement
    start: Any
    end: Any
    their_start: Any
    their_end: Any


def pack(conflict: Conflict) -> Any:
    """Packs a conflict into one integer. Its zones are in whole steps of the junction's unit."""
    bits = conflict.kind << 1 | conflict.yields
    for steps in conflict[2:]:
        bits = bits << ZONE_BITS | steps
    return bits


def unpack(bits: Any, unit: Any) -> Conflict:
    """Unpacks a conflict, with its zones in metres. `unit` is the metres in one step."""
    zones = [
        (bits >> place * ZONE_BITS & (1 << ZONE_BITS) - 1).astype(unit.dtype) * unit - BEFORE
        for place in (3, 2, 1, 0)
    ]
    return Conflict(bits >> 4 * ZONE_BITS + 1, bits >> 4 * ZONE_BITS & 1 == 1, *zones)


def is_long(length: Any, width: Any) -> Any:
    """Says whether a vehicle is larger than a car, and so needs the conflict zones of a bus."""
    return (length > LONGEST_CAR) | (width > WIDEST_CAR)
