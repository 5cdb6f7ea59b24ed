"""Finds where the rows of one id cannot be of one road user."""

import numpy as np
from jaxtyping import Bool

from jaxsim.errors import InputError
from jaxsim.logs.csv.motion import Points, Rows, stride
from jaxsim.reading.columns import Table
from jaxsim.reading.report import Report

FASTEST = 100.0  # m/s
HARD = 6.0  # m/s², of braking or speeding up
SLACK = 4.0  # metres; some simulators change lanes in one step
GAP = 3.0  # times a track's usual step
LONG_GAP = 30.0  # seconds
BEHIND, FAR_BEHIND = 10.0, 30.0  # metres
BACKWARDS = -0.2  # the cosine of an angle that a turn, even a U-turn, stays within


def split_road_users(
    table: Table, points: Points, id: str, rows: Rows, report: Report
) -> list[Rows]:
    """Returns the rows of each road user that had this id, without any stray positions."""
    time = table.numbers["time"]
    jumps = _jumps(points[rows], time[rows])
    if (strays := np.r_[False, jumps] & np.r_[jumps, False]).any():
        if (strays[2:] & strays[1:-1] & strays[:-2]).any() or strays.sum() > 1 + len(rows) / 10:
            raise InputError(
                f"line {table.lines[rows[strays.argmax()]]}: track {id!r} jumps to and fro, so the "
                f"column {table.titles['id']!r} gives one id to two road users at once"
            )
        report.warnings["tracks with stray positions, which are left out"].add(id)
        rows = rows[~strays]
        jumps = _jumps(points[rows], time[rows])
    if len(rows) < 3:
        return [rows]
    steps = np.diff(time[rows])
    breaks = np.flatnonzero(jumps | (steps > max(GAP * np.quantile(steps, 0.5, method="lower"), 1)))
    runs = np.split(rows, breaks + 1)
    cuts = [
        step + 1
        for step, before, after in zip(breaks, runs, runs[1:], strict=False)
        if jumps[step] or _is_another(table, points, before, after)
    ]
    if cuts:
        kind = f"ids that {table.titles['id']!r} uses again, split into a track for each road user"
        report.warnings[kind].add(id)
    return np.split(rows, cuts)


def _jumps(points: Points, time: np.ndarray) -> Bool[np.ndarray, " steps"]:
    """Flags the steps that are longer than the speed around them allows."""
    distances, jumps = abs(np.diff(points)), np.zeros(len(points) - 1, bool)
    if not len(moves := np.flatnonzero(distances)):
        return jumps
    # A logger may repeat a position until its sensor has a new one.
    held = time[moves] - time[np.r_[0, moves[:-1] + 1]]
    spans = np.maximum(np.diff(time)[moves] + np.minimum(held, 1), 1e-6)
    speeds = np.pad(distances[moves] / spans, 2, mode="reflect")
    around = np.median(np.lib.stride_tricks.sliding_window_view(speeds, 5), axis=1)
    reach = spans * np.minimum(1.5 * around + HARD * spans / 2, FASTEST)
    jumps[moves] = distances[moves] > reach + SLACK + stride(points)
    return jumps


def _is_another(table: Table, points: Points, before: Rows, after: Rows) -> bool:
    """Returns whether the road user that appears after a gap cannot be the one that vanished."""
    time, lengths = table.numbers["time"], table.numbers["length"]
    sizes = [own[own > 0] for own in (lengths[before], lengths[after])]
    if all(map(len, sizes)):
        short, long = sorted(np.median(own) for own in sizes)
        if long > 1.5 * short + 1:
            return True
    way, span = points[after[0]] - points[before[-1]], time[after[0]] - time[before[-1]]
    if (distance := abs(way)) < BEHIND:
        return False
    speeds, is_behind = [], []
    for run in (before[::-1], after):
        near = run[: max(2, np.searchsorted(abs(time[run] - time[run[0]]), 1.0, "right"))]
        velocity = (points[near[-1]] - points[run[0]]) / (time[near[-1]] - time[run[0]] or 1)
        speeds.append(abs(velocity))
        # One that reverses may go on backwards, or drive off forwards.
        fronts = [
            np.exp(1j * table.numbers["heading"][run[0]]),
            *[velocity] * int(speeds[-1] > 0.5),
        ]
        is_behind.append(all(np.cos(np.angle(way / front)) < BACKWARDS for front in fronts))
    if (any(is_behind) and distance > FAR_BEHIND) or (all(is_behind) and min(speeds) > 0.5):
        return True
    # To cover so little, it had to stop unseen. That takes room, and a bridge would only crawl.
    had_to_stop = distance < span * min(speeds) / 3
    has_no_room = distance < sum(speed**2 for speed in speeds) / (2 * HARD)
    return bool(had_to_stop and (has_no_room or (span > LONG_GAP and distance > 5 * FAR_BEHIND)))
