"""Makes new recordings from one: its stretches, and a forecast from its history alone."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from jaxsim.errors import InputError
from jaxsim.logs.tracks import SAME_TIME, SAMPLED, Recording, Track

LOOK_BACK = 0.5  # seconds over which a forecast measures a velocity
STANDING = 0.5  # m/s; a box that moves more slowly only jitters


def cut_stretches(recording: Recording, seconds: float) -> Iterator[Recording]:
    """Yields a recording in stretches of `seconds`, or whole if it is not half as long again."""
    first, span = recording.first_time, recording.last_time - recording.first_time
    if (count := round(span / seconds)) < 2:
        yield recording
        return
    ends = np.array([track.time[[0, -1]] for track in recording.tracks]).T
    for number in range(count):
        begin = first + number * seconds
        end = begin + seconds if number + 1 < count else np.inf
        near = np.flatnonzero((ends[0] <= end) & (ends[1] >= begin))
        tracks = [_cut_track(recording.tracks[index], begin, end) for index in near]
        yield _keep_tracks(recording, list(filter(None, tracks)), begin=begin, history_ends=None)


def forecast(recording: Recording, seconds: float) -> Recording:
    """Returns a recording that begins where the history ends, and knows nothing of the future.

    It has the road users that were seen at that moment. Each holds its velocity for `seconds`.
    """
    if (now := recording.history_ends) is None:
        raise InputError("its format does not say where the history ends")
    tracks = []
    for track in filter(None, (_cut_track(x, now - LOOK_BACK, now) for x in recording.tracks)):
        if track.time[-1] < now - SAME_TIME:
            continue
        place = track.x + 1j * track.y
        velocity = (place[-1] - place[0]) / max(np.ptp(track.time), SAME_TIME)
        path = place[-1] + np.array([0, seconds]) * velocity * (abs(velocity) >= STANDING)
        z = None if track.z is None else track.z[[-1, -1]]
        time, heading = np.array([now, now + seconds]), track.heading[[-1, -1]]
        pose = {"x": path.real, "y": path.imag, "z": z, "heading": heading}
        tracks.append(replace(track, time=time, gaps=(), speed=None, **pose))
    return _keep_tracks(recording, tracks, begin=now, history_ends=now)


def _cut_track(track: Track, begin: float, end: float) -> Track | None:
    if not (kept := (track.time > begin - SAME_TIME) & (track.time < end + SAME_TIME)).any():
        return None
    columns = {name: getattr(track, name) for name in SAMPLED}
    return replace(track, **{name: x[kept] for name, x in columns.items() if x is not None})


def _keep_tracks(
    recording: Recording, tracks: list[Track], begin: float, history_ends: float | None
) -> Recording:
    ids = {track.id for track in tracks}
    return replace(
        recording,
        tracks=tuple(tracks),
        begin=begin,
        history_ends=history_ends,
        ego=recording.ego if recording.ego in ids else None,
        to_predict=tuple(id for id in recording.to_predict if id in ids),
    )
