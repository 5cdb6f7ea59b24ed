"""Takes the lanes and turns that signs forbid off every route."""

from collections.abc import Mapping, Sequence

from jaxsim.maps.formats.opendrive.catalogue import code_of
from jaxsim.maps.formats.opendrive.signs import Sign
from jaxsim.maps.formats.opendrive.spare_lanes import close
from jaxsim.maps.formats.opendrive.strips import Slice, Strip
from jaxsim.maps.formats.opendrive.turns import junction_ahead, turns_from
from jaxsim.reading.report import Report

STUB = 20.0  # metres from the start of a road, within which a sign closes all of it
NO_ENTRY = ("267", "R51")


def apply_bans(signs: Sequence[Sign], slices: Mapping[str, list[Slice]], report: Report) -> None:
    banned: list[Strip] = []
    for sign in signs:
        if sign.order.meaning not in ("closed", "turn"):
            continue
        find = _closed_strips if sign.order.meaning == "closed" else _banned_turns
        if (strips := find(sign, slices[sign.road.id])) is None:
            what = "bans that are unclear or leave no way on, which cars ignore"
            report.warnings[what].add(sign.name)
        elif strips:
            report.derived["lanes and turns that a sign closes, paved but on no route"].add(
                sign.name
            )
            banned += strips
        else:
            report.ignored["bans on ways that the lanes do not offer"].add(sign.name)
    close(banned)


def _closed_strips(sign: Sign, slices: list[Slice]) -> list[Strip] | None:
    """Returns the strips from a sign to where other traffic joins."""
    if len(sign.directions) > 1:
        return None
    own = [x for piece in slices for x in piece.strips]
    closed = [x for x in own if sign.is_for(x)]
    if closed and len(closed) == len(own) and "".join(code_of(sign.signal)) in NO_ENTRY:
        return None  # it is meant for those who would go the wrong way
    gone = sign.s if sign.directions[0] > 0 else sign.road.length - sign.s
    if gone > STUB:
        closed = [x for x in closed if (x.middle - sign.s) * x.direction > 0]
    members = dict.fromkeys(closed + sign.strips_after(slices))
    for strip in (closed := list(members)):
        for after in strip.successors if strip.road.junction is None else ():
            if after not in members and all(x in members for x in after.predecessors):
                members[after] = None
                closed.append(after)
    return closed


def _banned_turns(sign: Sign, slices: list[Slice]) -> list[Strip] | None:
    turns: dict[Strip, str] = {}
    for strip in sign.strips_before(slices):
        if (line := strip if strip.junction else junction_ahead(strip, sign.s)) is not None:
            turns |= turns_from(line)
    banned = [strip for strip, turn in turns.items() if turn not in sign.order.turns]
    return None if banned and len(banned) == len(turns) and not sign.road.junction else banned
