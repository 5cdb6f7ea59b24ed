"""The parts of a ScenarioNet scenario that are read. Arrays are checked where they are used."""

from typing import Any

from pydantic import Field

from jaxsim.logs.documents import Part


class States(Part):
    """An object in each frame."""

    position: Any
    heading: Any
    valid: Any
    length: Any = None
    width: Any = None
    height: Any = None


class Origin(Part):
    """What the source data set says of an object."""

    type: str | None = None


class Object(Part):
    """A road user, or a thing such as a cone."""

    type: str
    state: States
    metadata: Origin = Origin()


class Boundary(Part):
    """The marking along a stretch of a Waymo lane."""

    boundary_type: str


class Beside(Part):
    """A neighbour as Waymo gives it. The other data sets give only an id."""

    feature_id: str
    self_start_index: int
    self_end_index: int
    neighbor_start_index: int
    neighbor_end_index: int
    boundaries: tuple[Boundary, ...] = ()


class Feature(Part):
    """A lane, line, outline or sign of the map."""

    type: str
    polyline: Any = None
    polygon: Any = None
    position: Any = None
    lane: tuple[str, ...] = ()  # those that a stop sign governs
    exit_lanes: tuple[str, ...] | None = None
    left_neighbor: tuple[Beside | str, ...] | None = None
    right_neighbor: tuple[Beside | str, ...] | None = None
    interpolating: bool = False
    # pandas, through which nuPlan's maps pass, has NaN for a limit that is not known.
    speed_limit_mps: float | None = Field(None, allow_inf_nan=True)
    speed_limit_kmh: float | None = None


class Shown(Part):
    """What a light shows in each frame."""

    object_state: list[str | None]


class Light(Part):
    """The light of one lane."""

    lane: str
    state: Shown
    stop_point: Any = None


class Metadata(Part):
    """Where a scenario comes from, its clock, and the tracks that matter."""

    ts: Any
    dataset: str = ""
    map: str = ""
    coordinate: str = "right-handed"
    metadrive_processed: bool = False
    sdc_id: str | None = None
    current_time_index: int | None = None
    tracks_to_predict: dict[str, Any] = Field(default_factory=dict)


class Scenario(Part):
    """The content of one file."""

    id: str
    metadata: Metadata
    tracks: dict[str, Object]
    map_features: dict[str, Feature]
    dynamic_map_states: dict[str, Light] = Field(default_factory=dict)
