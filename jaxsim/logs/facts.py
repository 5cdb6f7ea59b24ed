"""Simple facts about a recording, by which scenes are chosen and envs are sized."""

import numpy as np

from jaxsim.logs.tracks import Recording, Track

WORTH_TAKING = (1.0, 5.0)  # the least seconds and metres of a track that is given to an agent
OWN_ROWS = 128  # tracks that each get a row of their own; any more share rows
HANDED_ON = 5.0  # seconds from the end of a track until its agent's row may go to another
TURN = np.radians(45)


def is_moving(track: Track) -> bool:
    """Says whether a track gets anywhere. The jitter of a standing vehicle's box does not count."""
    seconds, metres = WORTH_TAKING
    reach = np.hypot(np.ptp(track.x), np.ptp(track.y))
    return not track.parked and bool(np.ptp(track.time) >= seconds and reach >= metres)


def is_motor_vehicle(track: Track) -> bool:
    """Says whether a track is neither a pedestrian nor a cyclist."""
    return track.kind not in ("pedestrian", "bicycle")


def list_moving_vehicles(recording: Recording) -> list[Track]:
    """Returns the tracks that `take_over="all"` may make agents of."""
    return [x for x in recording.tracks if is_motor_vehicle(x) and is_moving(x)]


def count_agents(recording: Recording) -> int:
    """Returns how many agents can drive every moving vehicle, one after another if need be."""
    if len(tracks := list_moving_vehicles(recording)) <= OWN_ROWS:
        return len(tracks)
    # A second is added, since each end is rounded to a tick.
    starts, ends = np.sort([(x.time[0], x.time[-1] + HANDED_ON + 1) for x in tracks], axis=0).T
    return int((np.arange(len(starts)) + 1 - np.searchsorted(ends, starts)).max())


def count_predicted(recording: Recording) -> int:
    """Returns how many of the tracks that are to be predicted an agent could drive."""
    return sum(x.id in recording.to_predict for x in recording.tracks if is_motor_vehicle(x))


def count_turns(recording: Recording) -> int:
    """Returns how many moving vehicles end up facing another way than they began."""
    turned = (np.unwrap(x.heading)[[0, -1]] for x in list_moving_vehicles(recording))
    return sum(int(abs(last - first) > TURN) for first, last in turned)
