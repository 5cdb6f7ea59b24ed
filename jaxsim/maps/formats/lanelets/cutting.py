"""Cuts lanelets where junctions begin and end, so that each piece is inside one or outside."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
import shapely

from jaxsim.maps.formats.lanelets import overlaps
from jaxsim.maps.formats.lanelets.lanelet import LONGEST_TURN, Lanelet, find_predecessors, find_rows
from jaxsim.maps.formats.lanelets.overlaps import Overlap, Span
from jaxsim.maps.right_of_way import ONCOMING
from jaxsim.reading.polyline import wrap
from jaxsim.reading.report import Report

# These are all in metres.
MARK = 1.0  # of junction at a fork, a merge or a stop line where nothing overlaps
SLIVER = 3.0  # less than this of a lanelet is not left outside a junction
AT_END = 0.5  # a stop line this near a lanelet's end is at that end
STAGGER = 6.0  # between stop lines of one road
ROOM_TO_WAIT = 10.0  # a junction that begins no further before a stop line is moved to it
STUB = 2.0  # left outside a junction at the edge of the map, for its ways to begin or end on
LINE_REACH = 2.0  # by which a stop line may miss a lanelet's centre


@dataclass
class Pieces:
    """Lanelets after cutting. Each piece is a lanelet too, with its `in_junction` decided."""

    lanelets: dict[str, Lanelet] = field(default_factory=dict)
    parts: dict[str, list[str]] = field(default_factory=dict)  # of each whole lanelet, in order
    past_lines: set[str] = field(default_factory=set)  # those that begin at a stop line


def cut(lanelets: Mapping[str, Lanelet], crosswalks: Sequence[Lanelet], report: Report) -> Pieces:
    """Cuts the lanelets into pieces that each lie wholly inside a junction or wholly outside."""
    before = find_predecessors(lanelets)
    found = list(overlaps.find_overlaps(lanelets))
    contested = _find_contested(lanelets, before, found, crosswalks)
    blocked = _find_head_on(lanelets, found)
    lines, rule_at = _find_stop_lines(lanelets, before, report)
    past_ends = {
        after
        for key, s in lines.items()
        if s == lanelets[key].length
        for after in lanelets[key].successors
    }
    lines = dict.fromkeys(past_ends, 0.0) | lines
    for key in past_ends:
        contested[key].append((0.0, MARK))

    pieces, slices = Pieces(), {}
    for row in find_rows(lanelets):
        shares, inside = _find_cuts([lanelets[key] for key in row], contested, lines)
        for key in row:
            lanelet = lanelets[key]
            ends = _move_to_line(shares * lanelet.length, inside, lines.get(key))
            spans = dict(enumerate(zip(pairwise(ends), inside, strict=True)))
            _add_stubs(spans, not before[key], not lanelet.successors and key not in blocked)
            slices[key] = {
                number: f"{key}#{place}" if place else key
                for place, number in enumerate(sorted(spans))
            }
            pieces.parts[key] = list(slices[key].values())
            for number, piece in slices[key].items():
                (start, end), in_junction = spans[number]
                s = rule_at.get(key, lanelet.length)
                has_rule = start <= s + 1e-6 < end or s >= end > lanelet.length - 1e-6
                pieces.lanelets[piece] = replace(
                    lanelet,
                    id=piece,
                    ribs=lanelet.cut_ribs(start, end),
                    in_junction=in_junction,
                    rule=lanelet.rule if has_rule else None,
                )
                if abs(start - lines.get(key, np.inf)) < 1e-6 or (key in past_ends and not start):
                    pieces.past_lines.add(piece)
        for place, key in enumerate(row):
            right = slices[row[place - 1]] if place else {}
            left = slices[row[place + 1]] if place + 1 < len(row) else {}
            for number, piece in slices[key].items():
                sides = replace(
                    pieces.lanelets[piece], left=left.get(number), right=right.get(number)
                )
                pieces.lanelets[piece] = sides
    for parts in pieces.parts.values():
        for piece, after in pairwise(parts):  # a first piece keeps its id, so other links hold
            pieces.lanelets[piece] = replace(pieces.lanelets[piece], successors=(after,))
    return pieces


def _find_contested(
    lanelets: Mapping[str, Lanelet],
    before: Mapping[str, list[str]],
    found: Sequence[Overlap],
    crosswalks: Sequence[Lanelet],
) -> dict[str, list[Span]]:
    spans: dict[str, list[Span]] = {key: [] for key in lanelets}
    for overlap in found:
        spans[overlap.first].append(overlap.spans[0])
        spans[overlap.second].append(overlap.spans[1])
    for _, key, (start, end) in overlaps.find_crossed(lanelets, crosswalks):
        spans[key].append((start - MARK, end + MARK))
    for key, lanelet in lanelets.items():
        if lanelet.in_junction and lanelet.length < LONGEST_TURN:
            spans[key].append((0.0, lanelet.length))
        if any(len(lanelets[other].successors) > 1 for other in before[key]):
            spans[key].append((0.0, MARK))
        if any(len(before[other]) > 1 for other in lanelet.successors):
            spans[key].append((lanelet.length - MARK, lanelet.length))
    return spans


def _find_head_on(lanelets: Mapping[str, Lanelet], found: Sequence[Overlap]) -> set[str]:
    """Returns the lanelets that end on an oncoming lane, and so are no way out of a junction."""
    blocked = set()
    for overlap in found:
        pair = list(zip((overlap.first, overlap.second), overlap.spans, strict=True))
        a, b = (lanelets[key].get_heading(sum(span) / 2) for key, span in pair)
        if abs(wrap(a - b)) > ONCOMING:
            blocked |= {key for key, (_, end) in pair if end > lanelets[key].length - AT_END}
    return blocked


def _find_stop_lines(
    lanelets: Mapping[str, Lanelet], before: Mapping[str, list[str]], report: Report
) -> tuple[dict[str, float], dict[str, float]]:
    """Returns how far along lanelets traffic halts, and where on its own each rule holds."""
    lines, rule_at = {}, {}
    for key, lanelet in lanelets.items():
        if lanelet.rule is None or not lanelet.rule.halts:
            continue
        on, s = key, lanelet.length
        if lanelet.rule.lines:
            line = shapely.MultiLineString(lanelet.rule.lines)
            near = [key, *before[key], *lanelet.successors]
            gaps = [round(lanelets[other].path.distance(line), 2) for other in near]
            if min(gaps) <= LINE_REACH:
                on = near[int(np.argmin(gaps))]
                path = lanelets[on].path
                s = path.project(shapely.get_point(shapely.shortest_line(path, line), 0))
            else:
                kind = "lanelets that their stop line misses, so that traffic halts at their end"
                report.warnings[kind].add(lanelet.name)
        length = lanelets[on].length
        s = length if s > max(length - AT_END, length / 2) else 0.0 if s < AT_END else s
        lines[on] = s
        rule_at[key] = s if on == key else 0.0 if on in before[key] else lanelet.length
    return lines, rule_at


def _find_cuts(
    row: Sequence[Lanelet], contested: Mapping[str, list[Span]], lines: Mapping[str, float]
) -> tuple[np.ndarray, list[bool]]:
    """Returns the shares of their length at which a row is cut, and which pieces are inside."""
    length = float(np.mean([lanelet.length for lanelet in row]))
    spans = [
        (start * length / x.length, end * length / x.length)
        for x in row
        for start, end in contested[x.id]
    ]
    spans = [
        (0.0 if start < SLIVER else start, length if end > length - SLIVER else end)
        for start, end in _merge(spans, SLIVER)
    ]
    halts = [(lines[x.id] * length / x.length,) * 2 for x in row if x.id in lines]
    for first, last in _merge(halts, STAGGER):
        at_end = first > length - 1e-6
        if at_end or first > ROOM_TO_WAIT:  # whatever lies before the line is another junction
            clear = max(0.0, first - STUB)
            earlier = [(start, min(end, clear)) for start, end in spans if start < clear]
            spans = earlier + [(max(start, first), end) for start, end in spans if end > first]
        if not at_end:
            spans = _merge([*spans, (first, min(last + MARK, length))], MARK)
    spans = [(start, end) for start, end in spans if end - start > 1e-3]
    edges = np.unique(np.r_[0.0, np.ravel(spans) / length, 1.0].round(9))
    middles = (edges[1:] + edges[:-1]) * length / 2
    return edges, [any(start < at < end for start, end in spans) for at in middles]


def _merge(spans: Sequence[Span], gap: float) -> list[Span]:
    found: list[Span] = []
    for start, end in sorted(spans):
        if found and start - found[-1][1] < gap:
            found[-1] = (found[-1][0], max(found[-1][1], end))
        else:
            found.append((start, end))
    return found


def _move_to_line(ends: np.ndarray, inside: Sequence[bool], line: float | None) -> list[float]:
    """Moves the cut that the row shares to this lanelet's own stop line."""
    moved = ends.tolist()
    for i in range(1, len(inside)) if line is not None else ():
        if inside[i] and ends[i] - 1e-3 < line < min(ends[i + 1] - AT_END, ends[i] + STAGGER):
            moved[i] = line
    return moved


def _add_stubs(spans: dict[int, tuple[Span, bool]], at_start: bool, at_end: bool) -> None:
    last = len(spans) - 1
    (start, end), inside = spans[0]
    if at_start and inside:
        edge = start + min(STUB, (end - start) / 3)
        spans[-1], spans[0] = ((start, edge), False), ((edge, end), True)
    (start, end), inside = spans[last]
    if at_end and inside:
        edge = end - min(STUB, (end - start) / 2)
        spans[last], spans[last + 1] = ((start, edge), True), ((edge, end), False)
