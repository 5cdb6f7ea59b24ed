"""Recorded road users, in the coordinates and on the clock of their source."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from jaxsim.errors import InputError, PastLimit, unknown_name
from jaxsim.reading.checks import as_floats, as_number, as_point, check_extent
from jaxsim.reading.limits import MAX_SPEED, MAX_TIME, MAX_TRACK_SIZE, MAX_VEHICLES

KINDS = ("car", "truck", "bus", "motorcycle", "bicycle", "pedestrian", "obstacle")
OPTIONAL = ("z", "speed")
SAMPLED = ("time", "x", "y", "heading", *OPTIONAL)  # the fields of a track that hold arrays
SMALLEST = 0.001  # metres long or wide
SAME_TIME = 5e-7  # seconds
MOST_GOAL_STATES, MOST_CORNERS = 256, 4096  # each is tested on every tick
# The length, width and height of each kind, for a format that gives none.
USUAL_SIZES = {
    "car": (4.6, 1.8, 1.5),
    "truck": (8.0, 2.4, 3.2),
    "bus": (12.0, 2.5, 3.2),
    "motorcycle": (2.2, 0.8, 1.5),
    "bicycle": (1.7, 0.65, 1.7),
    "pedestrian": (0.4, 0.5, 1.7),
    "obstacle": (1.0, 1.0, 1.0),
}
# What data sets call each kind.
_OTHER_NAMES = {
    "car": "vehicle auto automobile van taxi parkedvehicle priorityvehicle unknown",
    "truck": "lorry trailer truckbus",
    "bus": "tram train",
    "motorcycle": "motorbike moped scooter",
    "bicycle": "bike cyclist",
    "pedestrian": "person walker pedestrianbicycle",
    "obstacle": "",
}


@dataclass(frozen=True, eq=False, kw_only=True)
class Track:
    """One road user. Positions are of the centre of its box, and headings are in radians."""

    id: str
    time: Float[np.ndarray, " samples"]
    x: Float[np.ndarray, " samples"]
    y: Float[np.ndarray, " samples"]
    heading: Float[np.ndarray, " samples"]
    length: float
    width: float
    kind: str = "car"
    parked: bool = False  # it stays where it first is, for ever
    z: Float[np.ndarray, " samples"] | None = None  # it tells the levels of an overpass apart
    height: float | None = None  # of its box
    speed: Float[np.ndarray, " samples"] | None = None  # by default, it comes from the positions
    gaps: tuple[tuple[float, float], ...] = ()  # the times between which it was not seen

    def __post_init__(self) -> None:
        object.__setattr__(self, "id", str(self.id))
        track = f"track {self.id!r}"
        time = as_floats(f"{track}: its times, in seconds,", self.time, MAX_TIME)
        for name in (x for x in SAMPLED if x not in OPTIONAL or getattr(self, x) is not None):
            values = time if name == "time" else as_floats(f"{track}: {name}", getattr(self, name))
            if values.ndim != 1 or not len(values) or values.shape != time.shape:
                raise InputError(f"{track} needs one {name} for each of its times")
            object.__setattr__(self, name, values)
        if (late := np.flatnonzero(np.diff(time) < SAME_TIME)).size:
            raise InputError(
                f"{track}: its times must rise, but {time[late[0] + 1]:.10g} "
                f"follows {time[late[0]]:.10g}"
            )
        check_extent(track, np.c_[self.x, self.y])
        if not all(SMALLEST <= size <= MAX_TRACK_SIZE for size in (self.length, self.width)):
            raise InputError(
                f"{track} is {self.length:g} × {self.width:g} m; "
                f"each must be above 0, from {SMALLEST:g} to {MAX_TRACK_SIZE:g}"
            )
        if self.kind not in KINDS:
            raise unknown_name("kind of road user", self.kind, KINDS)
        if self.height is not None and not 0 < self.height <= MAX_TRACK_SIZE:
            raise InputError(f"{track} is {self.height:g} m high; it may be {MAX_TRACK_SIZE:g}")
        if len(self.gaps) and as_floats(f"{track}: its gaps", self.gaps, MAX_TIME).shape[1:] != (
            2,
        ):
            raise InputError(f"{track}: each gap is a pair of times, not {self.gaps[0]!r}")


@dataclass(frozen=True, kw_only=True)
class GoalState:
    """What must hold at once to meet a goal. A span is (lowest, highest), or None for any."""

    outline: tuple[tuple[float, float], ...] = ()  # holds the vehicle's centre; () for anywhere
    time: tuple[float, float] | None = None
    speed: tuple[float, float] | None = None
    heading: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if len(self.outline) > MOST_CORNERS:
            raise PastLimit(f"a goal has {len(self.outline)} corners; the limit is {MOST_CORNERS}")
        object.__setattr__(self, "outline", tuple(map(tuple, self.outline)))
        for corner in self.outline:
            as_point("a goal's corner", corner)
        for name in ("time", "speed", "heading"):
            if (span := getattr(self, name)) is not None:
                values = as_floats(f"a goal's {name}", span, MAX_TIME)
                if values.shape != (2,) or values[0] > values[1]:
                    raise InputError(f"a goal's {name} is (lowest, highest), not {span}")


@dataclass(frozen=True, kw_only=True)
class Problem:
    """Where an agent starts among the tracks, where it is to go, and by when.

    Its route leads to `goal`. If it has `goal_states`, it arrives only by meeting one of them.
    """

    time: float
    x: float
    y: float
    heading: float
    speed: float
    goal: tuple[float, float] | None = None
    deadline: float | None = None
    goal_states: tuple[GoalState, ...] = ()

    def __post_init__(self) -> None:
        if len(self.goal_states) > MOST_GOAL_STATES:
            raise PastLimit(
                f"a planning problem has {len(self.goal_states)} goal shapes; "
                f"the limit is {MOST_GOAL_STATES}"
            )
        as_floats("a planning problem's times", [self.time, self.deadline or 0], MAX_TIME)
        as_floats("a planning problem's pose", [self.x, self.y, self.heading])
        as_number("a planning problem's speed", self.speed, MAX_SPEED)
        if self.goal is not None:
            as_point("a planning problem's goal", self.goal)


@dataclass(frozen=True, eq=False)
class Recording:
    """The tracks of recorded road users, and any planning problems that are set among them."""

    tracks: tuple[Track, ...]
    problems: tuple[Problem, ...] = ()
    begin: float | None = None  # when its world starts; by default, with the first track
    warnings: tuple[str, ...] = ()  # what its source holds that is not supported
    derived: tuple[str, ...] = ()  # what its source lacks, and so was worked out by a rule
    ego: str | None = None  # the id of the car that made the recording
    to_predict: tuple[str, ...] = ()  # the ids of the tracks that a benchmark scores
    history_ends: float | None = None  # the last time that a forecast may know of

    def __post_init__(self) -> None:
        object.__setattr__(self, "tracks", tuple(self.tracks))
        if not all(isinstance(track, Track) for track in self.tracks):
            raise InputError("a Recording's tracks must be a list of Track objects")
        check_track_count(len(self.tracks))
        as_number("a recording's begin", self.begin or 0, MAX_TIME)
        seen = set()
        for track in self.tracks:
            if track.id in seen:
                raise InputError(f"two tracks have the id {track.id!r}")
            seen.add(track.id)
        for id in (*filter(None, [self.ego]), *self.to_predict):
            if id not in seen:
                raise unknown_name("track", id, seen)

    @property
    def first_time(self) -> float:
        first = min((float(track.time[0]) for track in self.tracks), default=0.0)
        return first if self.begin is None else self.begin

    @property
    def last_time(self) -> float:
        return max((float(track.time[-1]) for track in self.tracks), default=self.first_time)


def check_track_count(count: int) -> None:
    """Raises `PastLimit` if there are more tracks than a recording may have."""
    if count > MAX_VEHICLES:
        raise PastLimit(f"there are {count:,} tracks; the limit is {MAX_VEHICLES:,}")


def parse_kind(name: str) -> str | None:
    """Returns the one of `KINDS` that a data set means by `name`, or None if it is unknown."""
    word = "".join(filter(str.isalpha, name.lower()))
    return next((kind for kind, x in _OTHER_NAMES.items() if word in (kind, *x.split())), None)
