"""Reads the map of a ScenarioNet scenario, whose layout depends on the data set it came from."""

from typing import Any, Literal

import numpy as np

from jaxsim.errors import InputError
from jaxsim.logs.scenarionet.outlines import find_bounds, make_drivable_areas
from jaxsim.logs.scenarionet.schema import Beside, Feature, Scenario
from jaxsim.logs.scene import (
    AMBER,
    FLASHING_RED,
    GREEN,
    RED,
    UNKNOWN,
    Line,
    LoggedLane,
    LoggedLight,
    Neighbour,
    StopSign,
    VectorMap,
)
from jaxsim.reading.checks import as_floats, as_number
from jaxsim.reading.limits import MAX_ABREAST, MAX_SPEED
from jaxsim.reading.polyline import Points, left_of, resample, stations

USES: dict[str, Literal["motorway", "bicycle"]] = {
    "LANE_FREEWAY": "motorway",
    "LANE_BIKE_LANE": "bicycle",
}
CONNECTOR = "LANE_SURFACE_UNSTRUCTURE"
EDGES = ("ROAD_EDGE_BOUNDARY", "ROAD_EDGE_MEDIAN")
UNBROKEN = {f"ROAD_LINE_SOLID_{x}" for x in ("DOUBLE_WHITE", "SINGLE_YELLOW", "DOUBLE_YELLOW")}
LETTERS = {
    **dict.fromkeys(("LANE_STATE_STOP", "LANE_STATE_ARROW_STOP", "TRAFFIC_LIGHT_RED"), RED),
    **dict.fromkeys(("LANE_STATE_GO", "LANE_STATE_ARROW_GO", "TRAFFIC_LIGHT_GREEN"), GREEN),
    **dict.fromkeys(
        ("LANE_STATE_CAUTION", "LANE_STATE_ARROW_CAUTION", "TRAFFIC_LIGHT_YELLOW"), AMBER
    ),
    "LANE_STATE_FLASHING_STOP": FLASHING_RED,
}
# These have no speed limits or neighbours, so what their converters write is only a filler.
BARE = ("nuscenes", "av2")
SINGAPORE = ("singapore", "sg-")  # how the names of its maps begin, in nuScenes and in nuPlan
WIDEST = 5.5  # metres between the centres of two lanes that touch


def read_map(scenario: Scenario, step: float) -> VectorMap:
    """Returns a scenario's map, with its lights, whose frames are `step` seconds apart."""
    source, features = scenario.metadata.dataset, scenario.map_features

    def read_line(id: str, points: Any) -> Line:
        line = as_floats(f"the points of map feature {id!r}", [] if points is None else points)
        if not line.size:
            return np.zeros((0, 3))
        if line.ndim != 2 or line.shape[1] not in (2, 3):
            raise InputError(f"the points of map feature {id!r} must be rows of 2 or 3 numbers")
        # The third column of a nuScenes lane is its heading.
        flat = line.shape[1] == 2 or source == "nuscenes"
        return np.c_[line[:, :2], np.zeros(len(line))] if flat else line

    lines = {id: read_line(id, x.polyline) for id, x in features.items()}
    outlines = {id: read_line(id, x.polygon) for id, x in features.items()}

    def find(among: dict[str, Line], *types: str) -> dict[str, Line]:
        return {id: x for id, x in among.items() if features[id].type.startswith(types) and len(x)}

    centres = find(lines, "LANE_")
    middles = {id: _find_middle(x) for id, x in centres.items()}
    # The converters file the outline of the drivable area among the painted lines.
    rim = {id: x for id, x in find(lines, "ROAD_LINE_").items() if id.startswith("boundary_")}
    paved = list(find(outlines, "LANE_").values())
    return VectorMap(
        lanes=tuple(
            _read_lane(id, features[id], x, outlines[id], middles, source)
            for id, x in centres.items()
        ),
        road_edges=tuple(find(lines, *EDGES).values()),
        road_lines=tuple(x for id, x in find(lines, "ROAD_LINE_").items() if id not in rim),
        drivable_areas=make_drivable_areas(list(rim.values()), paved, list(centres.values())),
        driveways=tuple(find(outlines, "DRIVEWAY").values()),
        crosswalks=tuple(find(outlines, "CROSSWALK").values()),
        stop_signs=tuple(
            StopSign(lanes=x.lane, position=_read_point(f"stop sign {id!r}", x.position))
            for id, x in features.items()
            if x.type == "STOP_SIGN"
        ),
        lights=tuple(
            LoggedLight(
                lane=x.lane,
                letters="".join(LETTERS.get(name or "", UNKNOWN) for name in x.state.object_state),
                step=step,
                # nuPlan's converter puts the point 8 m into the junction, to draw the light there.
                stop_point=None
                if source == "nuplan" or x.stop_point is None
                else _read_point(f"the light of lane {x.lane!r}", x.stop_point),
            )
            for x in scenario.dynamic_map_states.values()
            if x.state.object_state
        ),
        left_hand=scenario.metadata.map.startswith(SINGAPORE),
    )


def _read_point(what: str, given: Any) -> tuple[float, float]:
    if (point := as_floats(f"the position of {what}", given)).shape not in ((2,), (3,)):
        raise InputError(f"the position of {what} must be 2 or 3 numbers")
    return float(point[0]), float(point[1])


def _read_lane(
    id: str, given: Feature, centre: Line, outline: Line, middles: dict[str, Points], source: str
) -> LoggedLane:
    limit = given.speed_limit_mps or (given.speed_limit_kmh or 0) / 3.6
    limit = 0 if source in BARE or not limit > 0 else limit
    in_junction: bool | None = given.type == CONNECTOR
    if source == "nuscenes":
        # Early files have one type for all lanes, but an outline only for those between junctions.
        in_junction = in_junction or not len(outline)
    elif source != "nuplan":
        in_junction = in_junction or (given.interpolating and source not in BARE) or None
    left, right = (
        None if source in BARE else _read_neighbours(id, given, side, middles) for side in (1, -1)
    )
    return LoggedLane(
        id=id,
        centre=centre,
        bounds=find_bounds(outline, centre),
        speed_limit=as_number(f"the speed limit of lane {id!r}", limit, MAX_SPEED) or None,
        use=USES.get(given.type, "street"),
        successors=given.exit_lanes,
        left=left,
        right=right,
        in_junction=in_junction,
    )


def _read_neighbours(
    id: str, given: Feature, side: int, middles: dict[str, Points]
) -> tuple[Neighbour, ...] | None:
    """Returns the neighbours on the left, where `side` is 1, or on the right, where it is -1."""
    if not (listed := given.left_neighbor if side > 0 else given.right_neighbor):
        return None if listed is None else ()
    if stretches := [x for x in listed if isinstance(x, Beside)]:
        return tuple(
            Neighbour(
                lane=x.feature_id,
                own_span=(x.self_start_index, x.self_end_index),
                other_span=(x.neighbor_start_index, x.neighbor_end_index),
                may_change=not x.boundaries
                or any(line.boundary_type not in UNBROKEN for line in x.boundaries),
            )
            for x in stretches
        )
    # nuPlan lists the whole carriageway, in no sure order and not always on the right side.
    others = [*(given.left_neighbor or ()), *(given.right_neighbor or ())][:MAX_ABREAST]
    behind, middle, ahead = middles[id]
    normal = side * left_of(ahead - behind) / (np.hypot(*(ahead - behind)) or 1)
    offsets = {
        other: float((middles[other][1] - middle) @ normal)
        for other in others
        if isinstance(other, str) and other in middles
    }
    touching = [other for other, offset in offsets.items() if 0 < offset < WIDEST]
    return (Neighbour(lane=min(touching, key=offsets.__getitem__)),) if touching else None


def _find_middle(line: Line) -> Points:
    """Returns the point half way along a line, between those a metre before and after it."""
    along = stations(line)
    return resample(line[:, :2], along, along[-1] / 2 + np.array([-1.0, 0.0, 1.0]))
