"""Finds the strips that are paved but on no route: tapers, dead ends and what signs forbid."""

from collections.abc import Iterable, Mapping, Sequence

from jaxsim.maps.formats.opendrive.catalogue import read_code
from jaxsim.maps.formats.opendrive.signs import Sign
from jaxsim.maps.formats.opendrive.strips import Slice, Strip
from jaxsim.maps.formats.opendrive.turns import find_approach, find_turns
from jaxsim.maps.searches import find_groups
from jaxsim.reading.report import Report

VANISHING = 0.5  # metres of width at the tip of a taper
STUB = 20.0  # metres from the start of a road, within which a sign closes all of it
NO_ENTRY = ("267", "R51")


def set_aside(slices: Sequence[Slice], usable: float, report: Report) -> None:
    """Marks tapers and shared turning lanes as spare, and takes their links away."""
    narrow, shared = [], []
    for piece in slices:
        one_way = {strip.direction for strip in piece.strips if not strip.lane.two_way}
        for strip in piece.strips:
            if strip.junction is None and piece.widths[strip.lane.id] < usable:
                narrow.append(strip)
            if strip.lane.two_way and strip.direction in one_way:
                shared.append(strip)

    for run in _group_runs(narrow):
        tips = [strip.widths[0] for strip in run if not strip.predecessors]
        tips += [strip.widths[-1] for strip in run if not strip.successors]
        if min(tips, default=usable) < VANISHING:
            _unlink(run)
            what = f"tapers, where a lane starts or ends at a width of {usable:g} m"
            report.derived[what].add(run[0].road.name)
    for run in _group_runs(shared):
        if {x for strip in run for x in strip.successors + strip.predecessors} <= set(run):
            _unlink(run)
            what = "directions of two-way lanes that lead nowhere, paved but on no route"
            report.derived[what].add(run[0].road.name)
    for piece in slices:
        if {x.direction for x in piece.strips if x.lane.two_way and not x.spare} == {1, -1}:
            what = "two-way lanes, on which oncoming cars do not wait for each other"
            report.warnings[what].add(piece.road.name)


def apply_bans(signs: Sequence[Sign], slices: Mapping[str, list[Slice]], report: Report) -> None:
    """Marks as spare the lanes and turns that signs forbid, and reports unclear bans."""
    banned: list[Strip] = []
    for sign in signs:
        if sign.order.meaning not in ("closed", "turn"):
            continue
        find = _find_closed if sign.order.meaning == "closed" else _find_banned
        if (strips := find(sign, slices[sign.road.id])) is None:
            what = "bans that are unclear or leave no way on, which cars ignore"
            report.warnings[what].add(sign.name)
        elif strips:
            what = "lanes and turns that a sign closes, paved but on no route"
            report.derived[what].add(sign.name)
            banned += strips
        else:
            report.ignored["bans on ways that the lanes do not offer"].add(sign.name)
    close(banned)


def _find_closed(sign: Sign, slices: list[Slice]) -> list[Strip] | None:
    """Returns the strips from a sign to where other traffic joins, or None if that is unclear."""
    if len(sign.directions) > 1:
        return None
    own = [x for piece in slices for x in piece.strips]
    closed = [x for x in own if sign.is_for(x)]
    if closed and len(closed) == len(own) and "".join(read_code(sign.signal)) in NO_ENTRY:
        return None  # it is meant for those who would go the wrong way
    gone = sign.s if sign.directions[0] > 0 else sign.road.length - sign.s
    if gone > STUB:
        closed = [x for x in closed if (x.middle - sign.s) * x.direction > 0]
    members = dict.fromkeys(closed + sign.find_after(slices))
    for strip in (closed := list(members)):
        for after in strip.successors if strip.road.junction is None else ():
            if after not in members and all(x in members for x in after.predecessors):
                members[after] = None
                closed.append(after)
    return closed


def _find_banned(sign: Sign, slices: list[Slice]) -> list[Strip] | None:
    turns: dict[Strip, str] = {}
    for strip in sign.find_before(slices):
        if (line := strip if strip.junction else find_approach(strip, sign.s)) is not None:
            turns |= find_turns(line)
    banned = [strip for strip, turn in turns.items() if turn not in sign.order.turns]
    return None if banned and len(banned) == len(turns) and not sign.road.junction else banned


def close(strips: Sequence[Strip], suspects: Iterable[Strip] = ()) -> None:
    """Marks strips as spare, and with them the ways across junctions that they leave stranded.

    A connecting road among `suspects` is stranded too if it has no way in or no way out.
    """
    closed = dict.fromkeys(strips)
    queue = [*suspects, *(x for strip in strips for x in strip.predecessors + strip.successors)]
    for strip in queue:
        links = (strip.predecessors, strip.successors)
        is_stranded = any(all(x in closed for x in own) for own in links)
        if is_stranded and strip.junction is not None and strip not in closed:
            closed[strip] = None
            queue += strip.predecessors + strip.successors
    for run in _group_runs(list(closed)):
        _unlink(run)


def _group_runs(strips: list[Strip]) -> Iterable[list[Strip]]:
    """Returns the groups of strips that are linked among themselves."""
    members, runs = set(strips), dict[Strip, list[Strip]]()
    links = [(strip, after) for strip in strips for after in strip.successors if after in members]
    for strip, first in find_groups(strips, links).items():
        runs.setdefault(first, []).append(strip)
    return runs.values()


def _unlink(run: list[Strip]) -> None:
    """Marks a run as spare, and removes its links to all other strips."""
    members = set(run)
    for strip in run:
        strip.spare = True
        for other in [x for x in strip.successors if x not in members]:
            strip.successors.remove(other)
            other.predecessors.remove(strip)
        for other in [x for x in strip.predecessors if x not in members]:
            strip.predecessors.remove(other)
            other.successors.remove(strip)
