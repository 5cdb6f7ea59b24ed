"""Recorded road users, in the coordinates and on the clock of their source."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from jaxsim.errors import InputError, unknown_name

KINDS = ("car", "truck", "bus", "motorcycle", "bicycle", "pedestrian")
LONGEST = 100.0  # metres
# What data sets call each kind.
_OTHER_NAMES = {
    "car": "vehicle auto automobile van taxi parkedvehicle priorityvehicle unknown",
    "truck": "lorry trailer truckbus",
    "bus": "tram train",
    "motorcycle": "motorbike moped scooter",
    "bicycle": "bike cyclist",
    "pedestrian": "person walker pedestrianbicycle",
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

    def __post_init__(self) -> None:
        object.__setattr__(self, "id", str(self.id))
        for name in ("time", "x", "y", "heading"):
            values = np.asarray(getattr(self, name), np.float64)
            if values.ndim != 1 or not len(values) or values.shape != np.shape(self.time):
                raise InputError(f"track {self.id!r} needs one {name} for each of its times")
            if not np.isfinite(values).all():
                raise InputError(f"track {self.id!r}: a {name} is not a finite number")
            object.__setattr__(self, name, values)
        if (late := np.flatnonzero(np.diff(self.time) <= 0)).size:
            raise InputError(
                f"track {self.id!r}: its times must rise, but {self.time[late[0] + 1]:.10g} "
                f"follows {self.time[late[0]]:.10g}"
            )
        if not (0 < self.length <= LONGEST and 0 < self.width <= LONGEST):
            raise InputError(
                f"track {self.id!r} is {self.length:g} × {self.width:g} m; "
                f"each must be above 0 and at most {LONGEST:g}"
            )
        if self.kind not in KINDS:
            raise unknown_name("kind of road user", self.kind, KINDS)


@dataclass(frozen=True, kw_only=True)
class Problem:
    """Where an agent starts among the tracks, where it is to go, and by when."""

    time: float
    x: float
    y: float
    heading: float
    speed: float
    goal: tuple[float, float] | None = None
    deadline: float | None = None


@dataclass(frozen=True, eq=False)
class Recording:
    tracks: tuple[Track, ...]
    problems: tuple[Problem, ...] = ()
    begin: float | None = None  # when its world starts; by default, with the first track
    warnings: tuple[str, ...] = ()  # what its source holds that is not supported

    def __post_init__(self) -> None:
        object.__setattr__(self, "tracks", tuple(self.tracks))
        seen = set()
        for track in self.tracks:
            if track.id in seen:
                raise InputError(f"two tracks have the id {track.id!r}")
            seen.add(track.id)

    @property
    def first_time(self) -> float:
        first = min((float(track.time[0]) for track in self.tracks), default=0.0)
        return first if self.begin is None else self.begin


def kind_named(name: str) -> str | None:
    word = "".join(filter(str.isalpha, name.lower()))
    return next((kind for kind, x in _OTHER_NAMES.items() if word in (kind, *x.split())), None)
