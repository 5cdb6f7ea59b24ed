"""Joins strips outside junctions into the longest runs of side-by-side lanes that they allow."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from heapq import heapify, heappop, heappush
from itertools import accumulate, groupby, pairwise
from typing import TypeVar

from jaxsim.maps.formats.opendrive.links import measure_gap
from jaxsim.maps.formats.opendrive.strips import NO_WIDTH, Slice, Strip
from jaxsim.maps.searches import follow_chains
from jaxsim.reading.report import Report

JOINABLE = 0.3  # metres between the ends of strips that become one lane
ROOM_TO_CHANGE = 40.0  # metres; a road mark that holds for less does not get a lane of its own
SHORTEST_LIMIT = 10.0  # metres; nor does a speed limit that holds for less

# For each lane but the last: whether cars may go from it to the next, and back. None is a barrier.
Changes = tuple[tuple[bool, bool] | None, ...]
Value = TypeVar("Value", bound=Hashable)


@dataclass(frozen=True, eq=False)
class Row:
    """Holds the strips of a slice that run in one direction, from the driver's right to left."""

    strips: list[Strip]
    changes: Changes

    @property
    def length(self) -> float:
        return self.strips[0].length


@dataclass(frozen=True, eq=False)
class Carriageway:
    """Holds the lanes that become one `Lane.road`, from the driver's right to left."""

    lanes: list[list[Strip]]
    speeds: tuple[float | None, ...]
    changes: Changes


def find_carriageways(slices: Sequence[Slice], report: Report) -> Iterator[Carriageway]:
    """Yields the carriageways, split wherever a speed limit or a road mark changes."""
    rows = [row for piece in slices for way in (1, -1) if (row := _make_row(piece, way))]
    for chain in _find_chains(rows):
        lengths, first, last = [row.length for row in chain], chain[0].strips, chain[-1].strips
        name = first[0].road.name
        linked = any(x.predecessors for x in first) or any(x.successors for x in last)
        if sum(lengths) < JOINABLE and not linked:
            report.ignored["lanes with no length and no links"].add(name)
            continue
        speeds = [tuple(strip.speed for strip in row.strips) for row in chain]
        changes = [row.changes for row in chain]
        settled = (
            _merge_short(speeds, lengths, SHORTEST_LIMIT),
            _merge_short(changes, lengths, ROOM_TO_CHANGE),
        )
        if settled[0] != speeds:
            report.ignored[f"speed limits that hold for under {SHORTEST_LIMIT:g} m"].add(name)
        if settled[1] != changes:
            report.ignored[f"changes of road mark for under {ROOM_TO_CHANGE:g} m"].add(name)
        for _, members in groupby(zip(chain, *settled, strict=True), key=lambda item: item[1:]):
            run, limits, marked = zip(*members, strict=True)
            lanes = [list(strips) for strips in zip(*(row.strips for row in run), strict=True)]
            opened = _open_marks(lanes, marked[0])
            if opened != marked[0]:
                what = "lane changes across a road mark, where a lane starts or ends"
                report.derived[what].add(lanes[0][0].road.name)
            yield Carriageway(lanes, limits[0], opened)


def _make_row(piece: Slice, direction: int) -> Row | None:
    strips = [x for x in piece.strips if x.direction == direction]
    tapers = {x.lane.id for x in strips if x.spare and not x.lane.two_way}
    strips = [x for x in strips if x.junction is None and not x.spare]
    changes: list[tuple[bool, bool] | None] = []
    for right, left in pairwise(strips):
        between = [x for x in piece.widths if right.lane.id < x < left.lane.id]
        if any(piece.widths[x] > NO_WIDTH and x not in tapers for x in between):
            changes.append(None)
        elif right.lane.id < 0 < left.lane.id:
            changes.append((True, True))
        else:
            inner = min(right.lane, left.lane, key=lambda lane: abs(lane.id))
            up, down = inner.marks(right.middle)
            changes.append((up, down) if direction > 0 else (down, up))
    return Row(strips[::direction], tuple(changes[::direction])) if strips else None


def _find_chains(rows: list[Row]) -> Iterator[list[Row]]:
    """Yields the runs of rows in which every lane simply continues."""
    by_first = {row.strips[0]: row for row in rows}
    following = {}
    for row in rows:
        onward = [x.successors[0] for x in row.strips if _can_join(x)]
        after = by_first.get(onward[0]) if len(onward) == len(row.strips) else None
        if after is not None and after.strips == onward:
            following[row] = after
    for chain in follow_chains(rows, following):
        is_loop = following.get(chain[-1]) is chain[0]
        if is_loop and len(chain) > 1:  # a loop is two roads, so each has a way on
            along = list(accumulate(member.length for member in chain))
            half = min(range(1, len(chain)), key=lambda i: abs(2 * along[i - 1] - along[-1]))
            yield from (chain[:half], chain[half:])
        else:
            yield chain


def _can_join(strip: Strip) -> bool:
    if strip.ends_at_line or len(strip.successors) != 1:
        return False
    (after,) = strip.successors
    return len(after.predecessors) == 1 and measure_gap(strip, after) <= JOINABLE


def _merge_short(values: list[Value], lengths: list[float], shortest: float) -> list[Value]:
    """Returns the values, with each run under `shortest` given that of its longer neighbour."""
    count = len(values)
    size, own = dict(enumerate(lengths)), list(values)
    before, after = list(range(-1, count - 1)), list(range(1, count + 1))

    def absorb(run: int) -> None:
        """Extends a run over the one that follows it."""
        size[run] += size.pop(after[run])
        after[run] = after[after[run]]
        if after[run] < count:
            before[after[run]] = run

    def absorb_equals(run: int) -> None:
        while after[run] < count and own[after[run]] == own[run]:
            absorb(run)

    for run in range(count):
        if run in size:
            absorb_equals(run)
    queue = [(metres, run) for run, metres in size.items()]
    heapify(queue)
    while len(size) > 1 and queue[0][0] < shortest:
        metres, run = heappop(queue)
        if size.get(run) == metres:
            beside = [x for x in (before[run], after[run]) if x in size]
            own[run] = own[max(beside, key=size.__getitem__)]
            run = before[run] if before[run] >= 0 and own[before[run]] == own[run] else run
            absorb_equals(run)
            heappush(queue, (size[run], run))
    return [own[run] for run in sorted(size) for _ in range(run, after[run])]


def _open_marks(lanes: list[list[Strip]], changes: Changes) -> Changes:
    """Returns `changes`, opened so that cars may leave a lane that ends or enter a new one."""
    allowed = [None if change is None else list(change) for change in changes]
    for leaving, linked in (
        (True, [i for i, lane in enumerate(lanes) if lane[-1].successors]),
        (False, [i for i, lane in enumerate(lanes) if lane[0].predecessors]),
    ):
        for index in range(len(lanes)) if linked else ():
            nearest = min(linked, key=lambda other: abs(other - index))
            leftwards = (nearest > index) == leaving
            for change in allowed[min(index, nearest) : max(index, nearest)]:
                if change is not None:
                    change[0 if leftwards else 1] = True
    return tuple(None if change is None else (change[0], change[1]) for change in allowed)
