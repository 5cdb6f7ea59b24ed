"""Finds the strips that are paved, but that no route should run along."""

from collections.abc import Iterable, Iterator, Sequence

from jaxsim.maps.formats.opendrive.strips import Slice, Strip
from jaxsim.reading.report import Report

VANISHING = 0.5  # metres of width at the tip of a taper


def set_aside(slices: Sequence[Slice], usable: float, report: Report) -> None:
    """Mark tapers and shared turning lanes as spare, and take their links away."""
    narrow, shared = [], []
    for piece in slices:
        one_way = {strip.direction for strip in piece.strips if not strip.lane.two_way}
        for strip in piece.strips:
            if strip.junction is None and piece.widths[strip.lane.id] < usable:
                narrow.append(strip)
            if strip.lane.two_way and strip.direction in one_way:
                shared.append(strip)

    for run in _runs(narrow):
        tips = [strip.widths[0] for strip in run if not strip.predecessors]
        tips += [strip.widths[-1] for strip in run if not strip.successors]
        if min(tips, default=usable) < VANISHING:
            _unlink(run)
            what = f"tapers, where a lane starts or ends at a width of {usable:g} m"
            report.derived[what].add(run[0].road.name)
    for run in _runs(shared):
        if {x for strip in run for x in strip.successors + strip.predecessors} <= set(run):
            _unlink(run)
            what = "directions of two-way lanes that lead nowhere, paved but on no route"
            report.derived[what].add(run[0].road.name)
    for piece in slices:
        if {x.direction for x in piece.strips if x.lane.two_way and not x.spare} == {1, -1}:
            what = "two-way lanes, on which oncoming cars do not wait for each other"
            report.warnings[what].add(piece.road.name)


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
    for run in _runs(list(closed)):
        _unlink(run)


def _runs(strips: list[Strip]) -> Iterator[list[Strip]]:
    """The groups that are linked among themselves."""
    left = set(strips)
    for first in strips:
        if first in left:
            left.remove(first)
            run = [first]
            for strip in run:
                linked = [
                    x for x in dict.fromkeys(strip.successors + strip.predecessors) if x in left
                ]
                left.difference_update(linked)
                run += linked
            yield run


def _unlink(run: list[Strip]) -> None:
    """Only the links within the run remain."""
    members = set(run)
    for strip in run:
        strip.spare = True
        for other in [x for x in strip.successors if x not in members]:
            strip.successors.remove(other)
            other.predecessors.remove(strip)
        for other in [x for x in strip.predecessors if x not in members]:
            strip.predecessors.remove(other)
            other.successors.remove(strip)
