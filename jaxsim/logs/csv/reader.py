"""Reads tracks from a CSV file with a row for each road user at each time."""

import numpy as np
from jaxtyping import Bool

from jaxsim.errors import InputError, PastLimit
from jaxsim.logs.csv.headings import RADIANS, mend_headings
from jaxsim.logs.csv.motion import Points, Rows, find_legs, find_median, find_stride
from jaxsim.logs.csv.rows import SEVERAL_SCENES, check_filled, group_rows, sort_rows
from jaxsim.logs.csv.scales import METRES, SECONDS, SPEEDS, check_sizes, get_points, mend_scales
from jaxsim.logs.tracks import KINDS, Recording, Track, parse_kind
from jaxsim.reading.columns import Column, Table, read_table
from jaxsim.reading.csv_cells import Source
from jaxsim.reading.limits import MAX_TIME
from jaxsim.reading.report import Report

COLUMNS = {
    "id": Column(("id", "trackid", "track", "vehicleid", "agentid", "objectid")),
    "time": Column(("time", "t", "timestamp"), SECONDS),
    "x": Column(("x", "xcenter", "xcentre", "positionx"), METRES),
    "y": Column(("y", "ycenter", "ycentre", "positiony"), METRES),
    "heading": Column(("heading", "yaw", "psi", "orientation"), RADIANS),
    "length": Column(("length",), METRES),
    "width": Column(("width",), METRES),
    "kind": Column(("kind", "type", "class", "agenttype", "objecttype"), required=False),
    "case": Column(("caseid",), required=False),
}
# Replay takes its speeds from the positions, so these serve only to check the units.
SPEED_COLUMNS = {
    "speed": Column(("speed", "velocity", "v", "vel"), SPEEDS),
    **{f"v{x}": Column((f"v{x}", f"{x}velocity", f"velocity{x}"), SPEEDS) for x in "xy"},
}
POSE = ("time", "x", "y", "heading")
PERSON = 1.2  # metres long at most
FASTEST = 100.0  # m/s
HARD = 6.0  # m/s², of braking or speeding up
SLACK = 4.0  # metres; some simulators change lanes in one step
GAP = 3.0  # times a track's usual step
LONG_GAP = 30.0  # seconds
BEHIND, FAR_BEHIND = 10.0, 30.0  # metres
BACKWARDS = -0.2  # the cosine of an angle that a turn, even a U-turn, stays within


def read_tracks(source: Source) -> Recording:
    """Reads a CSV file's tracks. It mends what the positions prove wrong, and warns of that."""
    table, report = read_table(source, COLUMNS, SPEED_COLUMNS), Report()
    tracks = _group_rows(table)
    check_sizes(table, list(tracks.values()))
    legs = find_legs(get_points(table), list(tracks.values()))
    if remarks := mend_scales(table, list(tracks.values()), legs):
        legs = find_legs(get_points(table), list(tracks.values()))  # the positions may be rescaled
    for key in SPEED_COLUMNS:  # they have served, and take up memory
        table.numbers.pop(key, None)
    if (time := abs(table.numbers["time"][row := abs(table.numbers["time"]).argmax()])) > MAX_TIME:
        raise PastLimit(
            f"line {table.lines[row]}: a time of {time:g} s is past the limit of "
            f'{MAX_TIME:g}; if it is not seconds, name the unit, as in "time (ms)"'
        )
    on_foot = [
        _find_kind(table, *x) == "pedestrian" or _find_size(table, x[1]) < PERSON
        for x in tracks.items()
    ]
    remarks += mend_headings(table, list(tracks), legs, np.array(on_foot), report)

    found, points = [], get_points(table)
    for id, rows in tracks.items():
        whole = _build_track(table, id, rows, rows)  # so that no split hides a fault
        for number, own in enumerate(_split_road_users(table, points, id, rows, report), 1):
            name = id
            while number > 1 and name in tracks:
                name += f"#{number}"
            found.append(whole if len(own) == len(rows) else _build_track(table, name, own, rows))
    return Recording(tuple(found), warnings=(*remarks, *report.warnings.to_lines()))


def _group_rows(table: Table) -> dict[str, Rows]:
    check_filled(table, "id", *POSE)
    if "case" in table.texts and (count := len(group_rows(table, "case"))) > 1:
        raise InputError(SEVERAL_SCENES.format(count))
    tracks = {id: sort_rows(table, id, rows, POSE) for id, rows in group_rows(table, "id").items()}
    for id, rows in tracks.items():
        for key in ("length", "width"):
            if np.isnan(table.numbers[key][rows]).all():
                raise InputError(f"track {id!r}, from line {table.lines[rows[0]]}, has no {key}")
    return tracks


def _find_size(table: Table, rows: Rows, key: str = "length") -> float:
    """Returns the median length or width of the rows that give one, or NaN if none does."""
    return find_median(table.numbers[key][rows])


def _find_kind(table: Table, id: str, rows: Rows) -> str | None:
    """Returns the first kind that the rows name, if any."""
    kinds = table.texts.get("kind")
    if not kinds or not (named := next((kinds[row] for row in rows if kinds[row]), "")):
        return None
    if (kind := parse_kind(named)) is None:
        raise InputError(f"track {id!r} is a {named!r}, not one of: {', '.join(KINDS)}")
    return kind


def _build_track(table: Table, id: str, rows: Rows, of_id: Rows) -> Track:
    """Builds one road user. What its `rows` leave out comes from `of_id`, all those of its id."""
    time, x, y, heading = (table.numbers[key][rows] for key in POSE)
    length, width = (
        _find_size(table, of_id, key) if np.isnan(own := _find_size(table, rows, key)) else own
        for key in ("length", "width")
    )
    kind = _find_kind(table, id, rows) or _find_kind(table, id, of_id) or "car"
    return Track(id=id, time=time, x=x, y=y, heading=heading, length=length, width=width, kind=kind)


def _split_road_users(
    table: Table, points: Points, id: str, rows: Rows, report: Report
) -> list[Rows]:
    """Returns the rows of each road user that had this id, without any stray positions."""
    time = table.numbers["time"]
    jumps = _flag_jumps(points[rows], time[rows])
    if (strays := np.r_[False, jumps] & np.r_[jumps, False]).any():
        if (strays[2:] & strays[1:-1] & strays[:-2]).any() or strays.sum() > 1 + len(rows) / 10:
            raise InputError(
                f"line {table.lines[rows[strays.argmax()]]}: track {id!r} jumps to and fro, so the "
                f"column {table.titles['id']!r} gives one id to two road users at once"
            )
        report.warnings["tracks with stray positions, which are left out"].add(id)
        rows = rows[~strays]
        jumps = _flag_jumps(points[rows], time[rows])
    if len(rows) < 3:
        return [rows]
    steps = np.diff(time[rows])
    breaks = np.flatnonzero(jumps | (steps > max(GAP * np.sort(steps)[(len(steps) - 1) // 2], 1)))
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


def _flag_jumps(points: Points, time: np.ndarray) -> Bool[np.ndarray, " steps"]:
    """Flags the steps that are longer than the speed around them allows."""
    distances, jumps = abs(np.diff(points)), np.zeros(len(points) - 1, bool)
    if not len(moves := np.flatnonzero(distances)):
        return jumps
    # A logger may repeat a position until its sensor has a new one.
    held = time[moves] - time[np.r_[0, moves[:-1] + 1]]
    spans = np.maximum(np.diff(time)[moves] + np.minimum(held, 1), 1e-6)
    speeds = np.pad(distances[moves] / spans, 2, mode="reflect")
    around = np.sort(np.lib.stride_tricks.sliding_window_view(speeds, 5))[:, 2]
    reach = spans * np.minimum(1.5 * around + HARD * spans / 2, FASTEST)
    jumps[moves] = distances[moves] > reach + SLACK + find_stride(points)
    return jumps


def _is_another(table: Table, points: Points, before: Rows, after: Rows) -> bool:
    """Says whether the road user that appears after a gap cannot be the one that vanished."""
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
