"""Deals a recording's vehicles to the agents, on the host, where agents start only on tracks.

The tracks that they get are the cast. An agent starts when its track is first on the road, and
its goal is where the track last is. In a long recording, it then goes on to another track.
"""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from jaxsim.errors import InputError
from jaxsim.logs import facts
from jaxsim.traffic.replay.resampling import FOR_EVER, Resampled

CASTS = ("all", "sdc", "predicted")  # the values of `replay.take_over` that make one
PRESENT = "present"  # for a forecast: each vehicle that is in a lane at the start, with no goal
IN_LANE = 0.25  # of a lane's width; a vehicle that stands further from the centre is parked


class Part(NamedTuple):
    """The stretch of one track that an agent can drive."""

    track: int
    starts: Bool[np.ndarray, " ticks"]  # the points of the track at which it may start
    first_entry: int  # the ticks of the first and the last of those
    last_entry: int
    goal: int  # a point of the track, or -1


class Cast(NamedTuple):
    """The tracks that a recording's agents take."""

    given: Int[np.ndarray, " agents"]  # the first track of each agent, or -1
    next: dict[int, int]  # the track that follows one
    parts: list[Part]


def cast_tracks(
    sampled: Resampled, points: list[dict[str, Any]], take_over: str, agents: int, dt: float
) -> Cast:
    """Returns the cast. With too few agents, the recording car and those to predict come first.

    Args:
        points: Each track's columns of `Points`, and "on_road".
    """
    recording, tracks = sampled.recording, sampled.tracks
    if take_over == "sdc" and recording.ego is None:
        raise InputError('replay.take_over is "sdc", but the log names no recording car')
    wanted = {"sdc": (recording.ego,), "predicted": recording.to_predict}.get(take_over)
    numbers = [
        number
        for number, track in enumerate(tracks)
        if facts.is_motor_vehicle(track.source) and (wanted is None or track.source.id in wanted)
    ]

    def rank(part: Part) -> tuple[Any, ...]:
        id, metres = tracks[part.track].source.id, points[part.track]["metres_left"][0]
        return id != recording.ego, id not in recording.to_predict, part.first_entry, -metres

    found = (_find_part(sampled, number, points[number], take_over, dt) for number in numbers)
    parts = sorted(filter(None, found), key=rank)
    if parts and agents > 1:  # the world starts with the first agent, and must pass over no other
        earliest = min(range(len(parts)), key=lambda place: parts[place].first_entry)
        parts.insert(0, parts.pop(earliest))
    given, following, dealt = np.full(agents, -1), {}, []
    last, free_at = given.copy(), np.full(agents, -FOR_EVER)
    for part in parts if agents else ():
        if free_at[row := int(free_at.argmin())] > part.first_entry:
            continue
        if last[row] < 0:
            given[row] = part.track
        else:
            following[int(last[row])] = part.track
        last[row], free_at[row] = part.track, tracks[part.track].last + round(facts.HANDED_ON / dt)
        dealt.append(part)
    return Cast(given, following, dealt)


def _find_part(
    sampled: Resampled, number: int, points: dict[str, Any], take_over: str, dt: float
) -> Part | None:
    track = sampled.tracks[number]
    ticks = track.first + np.arange(len(points["x"]))
    usable = points["on_road"] & points["seen"] & (points["lane"] >= 0)
    usable &= np.cos(points["heading"] - points["lane_heading"]) > 0
    aside = np.abs(points["offset"]) / np.maximum(points["lane_width"], 1e-3)
    starts, goal = np.zeros_like(usable), -1
    if take_over == PRESENT:
        starts[0] = usable[0] and (aside[0] < IN_LANE or facts.is_moving(track.source))
    elif facts.is_moving(track.source) and (in_reach := usable & (aside < 1)).any():
        goal = int(np.flatnonzero(in_reach)[-1])
        seconds, metres = facts.WORTH_TAKING
        starts = usable & (points["metres_left"] - points["metres_left"][goal] >= metres)
        starts &= (ticks[goal] - ticks) * dt >= seconds
    if not starts.any() and take_over in ("sdc", "predicted"):  # asked for, though it goes nowhere
        starts, goal = points["seen"], -1
    entries = ticks[starts].tolist()
    return Part(number, starts, entries[0], entries[-1], goal) if entries else None
