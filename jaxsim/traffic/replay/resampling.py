"""One recording on the world's ticks and in its coordinates. NumPy only."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil, floor

import numpy as np
from jaxtyping import Bool, Float

from jaxsim.errors import InputError, unknown_name
from jaxsim.logs.tracks import GoalState, Problem, Recording, Track
from jaxsim.reading.limits import MAX_DURATION, MAX_TRACK_POINTS
from jaxsim.reading.polyline import wrap

ON_A_TICK = 1e-3  # the part of a tick by which a time in a file may be off
SAME_TICK = 1e-9  # a sample that is this near a tick needs no curve through it
WHEELBASE = 0.6  # of the length
FOR_EVER = 1 << 30


@dataclass(frozen=True)
class Ticks:
    """One track at each tick, in local coordinates."""

    source: Track
    first: int
    pose: Float[np.ndarray, "3 ticks"]
    z: Float[np.ndarray, " ticks"]  # NaN where the source has none
    speed: Float[np.ndarray, " ticks"]  # and so is this
    seen: Bool[np.ndarray, " ticks"]  # it is false in the gaps of the source

    @property
    def last(self) -> int:
        return FOR_EVER if self.source.parked else self.first + self.pose.shape[1] - 1


class Resampled:
    """A recording on the world's clock and in local coordinates, with a pose for each tick."""

    def __init__(
        self, recording: Recording, begin: float | None, origin: np.ndarray, dt: float
    ) -> None:
        begin = recording.first_time if begin is None else begin
        self.recording, self.begin, self._origin, self._dt = recording, begin, origin, dt
        ticks = sum(np.ptp(track.time) / dt for track in recording.tracks)
        last = max((track.time[-1] for track in recording.tracks), default=begin)
        if last - begin > MAX_DURATION:
            raise InputError(
                f"the tracks cover {last - begin:.3g} s, and the limit is {MAX_DURATION:g}; "
                'if their times are not seconds, name the unit, as in "time (ms)"'
            )
        if ticks > MAX_TRACK_POINTS:
            raise InputError(f"the tracks need {ticks:.3g} points; the limit is {MAX_TRACK_POINTS}")
        self.tracks = [x for track in recording.tracks if (x := self._ticks(track))]
        ends = [x.first if x.source.parked else x.last for x in self.tracks]
        self.frames = max(ends, default=0) + 2
        self.end = max((x.last for x in self.tracks if not x.source.parked), default=FOR_EVER)
        if recording.tracks and not self.tracks:
            raise InputError("no track is there on any tick from begin on")

    def given(self, take_over: str | Sequence[str], agents: int) -> list[int]:
        """Returns the number of the track that `take_over` names for each agent, or -1."""
        ids = [] if isinstance(take_over, str) else list(take_over)
        numbers = {track.source.id: number for number, track in enumerate(self.tracks)}
        for id in ids:
            if id not in numbers:
                raise unknown_name("track to take over", id, numbers)
            if not is_drivable(self.tracks[numbers[id]].source):
                raise InputError(f"track {id!r} is parked or on foot, so no agent can drive it")
        chosen = [self.tracks[numbers[id]] for id in ids]
        if chosen and max(x.first for x in chosen) >= min(x.last for x in chosen):
            raise InputError(f"the tracks {', '.join(ids)} are never on the road together")
        return [numbers[id] for id in ids] + [-1] * (agents - len(ids))

    def problems(self, most: int, agents: int) -> dict[str, Float[np.ndarray, " agents"]]:
        """Returns the first `most` planning problems as columns, padded with NaN."""
        names = ("tick", "x", "y", "heading", "speed", "goal_x", "goal_y", "deadline")
        table = np.full((agents, len(names)), np.nan)
        for row, problem in zip(table, self.recording.problems[:most], strict=False):
            row[:] = self._problem(problem)
        return dict(zip(names, table.T, strict=True))

    def goal_states(self, most: int) -> list[list[GoalState]]:
        """Returns those of the first problems, in local coordinates and on the world's clock."""
        return [
            [
                replace(
                    goal,
                    outline=tuple(np.reshape(goal.outline, (-1, 2)) - self._origin),
                    time=goal.time and (goal.time[0] - self.begin, goal.time[1] - self.begin),
                )
                for goal in problem.goal_states
            ]
            for problem in self.recording.problems[:most]
        ]

    def _problem(self, problem: Problem) -> list[float]:
        deadline = np.nan if problem.deadline is None else problem.deadline
        tick, end = np.round((np.array([problem.time, deadline]) - self.begin) / self._dt)
        start, goal = (
            np.array([(problem.x, problem.y), problem.goal or (np.nan,) * 2]) - self._origin
        )
        if tick < 0:
            raise InputError(f"a planning problem starts at {problem.time:g} s, before begin")
        return [tick, *start, problem.heading, problem.speed, *goal, end]

    def _ticks(self, track: Track) -> Ticks | None:
        from scipy.interpolate import PchipInterpolator

        times = (track.time - self.begin) / self._dt
        first, last = max(0, ceil(times[0] - ON_A_TICK)), floor(times[-1] + ON_A_TICK)
        pose = np.stack([track.x - self._origin[0], track.y - self._origin[1], track.heading])
        if track.parked:
            last = first
        if last < first:
            return None
        ticks = np.clip(np.arange(first, last + 1), *times[[0, -1]])
        z, speed = (
            np.full(len(ticks), np.nan) if x is None else np.interp(ticks, times, x)
            for x in (track.z, track.speed)
        )
        seen = np.ones(len(ticks), bool)
        for start, end in (np.reshape(track.gaps, (-1, 2)) - self.begin) / self._dt:
            seen &= (ticks < start + ON_A_TICK) | (ticks > end - ON_A_TICK)
        if track.parked or len(times) == 1:
            return Ticks(track, first, pose[:, :1], z, speed, seen)
        pose[2] = np.unwrap(pose[2])
        samples = np.searchsorted(times, ticks - ON_A_TICK)
        if (np.abs(times[samples] - ticks) < SAME_TICK).all():
            return Ticks(track, first, pose[:, samples], z, speed, seen)
        # It passes through every sample, and never overshoots between two.
        return Ticks(track, first, PchipInterpolator(times, pose, axis=1)(ticks), z, speed, seen)


def is_drivable(track: Track) -> bool:
    """Says whether an agent can take over a track: it is on wheels, and not parked."""
    return not track.parked and track.kind != "pedestrian"


def derive_motion(track: Ticks, dt: float) -> dict[str, Float[np.ndarray, " ticks"]]:
    """Returns a track's motion on each tick. Speed comes from the positions, unless it is given."""

    def rate(values: np.ndarray) -> np.ndarray:
        return np.gradient(values, dt) if len(values) > 1 else np.zeros(1)

    x, y, heading = track.pose
    velocity = rate(x + 1j * y)
    speed = np.copysign(abs(velocity), (velocity * np.exp(-1j * heading)).real)
    speed = np.where(np.isnan(track.speed), speed, track.speed)
    curvature = rate(heading) * speed / np.maximum(speed**2, 1)
    return {
        "x": x,
        "y": y,
        "heading": wrap(heading),
        "speed": speed,
        "metres_left": np.cumsum(np.r_[0, abs(np.diff(x + 1j * y))[::-1]])[::-1],
        "acceleration": rate(speed),
        "steering": np.clip(np.arctan(WHEELBASE * track.source.length * curvature), -0.6, 0.6),
    }
