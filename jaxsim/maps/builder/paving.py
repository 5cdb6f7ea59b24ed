"""The shape of a built junction: its paved area, and the crossings on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from jaxsim.errors import InputError
from jaxsim.maps.builder.roads import Carriageway
from jaxsim.maps.graph import Lane
from jaxsim.maps.rules import Crossing
from jaxsim.reading.polyline import CHORD_ERROR, Points, Vector, direction, join_poses, left_of

CROSSING_WIDTH, STOP_LINE_GAP = 4.0, 1.0  # metres
SAME_ARM = np.cos(np.radians(20))


@dataclass(frozen=True, eq=False)
class Mouth:
    """Where one direction of a road meets a junction."""

    road: str
    corners: Points  # of each lane
    outwards: float  # the heading away from the junction

    @classmethod
    def from_way(cls, way: Carriageway, lanes: Sequence[Lane], *, entering: bool) -> "Mouth":
        """Returns the mouth at a carriageway's end if it is `entering`, or else at its start."""
        end, heading = (-1, way.end_heading) if entering else (0, way.start_heading)
        corners = [
            lanes[i].centreline[end] + side * lanes[i].widths[end] * left_of(direction(heading))
            for i in way.lanes
            for side in (-0.5, 0.5)
        ]
        return cls(way.name, np.array(corners), heading + np.pi * entering)

    @cached_property
    def middle(self) -> Vector:
        return self.corners.mean(axis=0)

    @cached_property
    def kerbs(self) -> Points:
        """The right and the left corner, looking out of the junction."""
        across = self.corners @ left_of(direction(self.outwards))
        return self.corners[[across.argmin(), across.argmax()]]

    def shares_arm(self, other: "Mouth") -> bool:
        """Says whether both mouths face the same way, as the two directions of a road do."""
        return bool(np.cos(self.outwards - other.outwards) > SAME_ARM)


def outline_hull(mouths: Sequence[Mouth]) -> Points:
    """Returns the outline of a junction whose kerbs run straight from each road to the next."""
    import shapely

    corners = np.concatenate([mouth.corners for mouth in mouths])
    return shapely.get_coordinates(shapely.MultiPoint(corners).convex_hull)


def outline_rounded(mouths: Sequence[Mouth], inside: Sequence[Lane]) -> Points:
    """Returns the outline of a junction with curved kerbs, widened to cover the lanes `inside`."""
    centre = np.mean([mouth.middle for mouth in mouths], axis=0)
    around = sorted(mouths, key=lambda mouth: np.arctan2(*(mouth.middle - centre)[::-1]))
    kerb = []
    for mouth, following in zip(around, [*around[1:], around[0]], strict=True):
        kerb.append(mouth.kerbs)
        if not mouth.shares_arm(following):
            start, end = mouth.kerbs[1], following.kerbs[0]
            kerb.append(join_poses(start, mouth.outwards + np.pi, end, following.outwards))
    return outline_lanes(inside, np.concatenate(kerb))


def outline_lanes(lanes: Sequence[Lane], area: Points | None = None) -> Points:
    """Returns the outer edge of some lanes and an area together."""
    import shapely

    lines = [shapely.LineString(lane.centreline) for lane in lanes]
    parts = list(shapely.buffer(lines, [lane.widths.min() / 2 for lane in lanes], cap_style="flat"))
    if area is not None:
        paved = shapely.make_valid(shapely.Polygon(area), method="structure", keep_collapsed=False)
        roomy = paved.buffer(0.1)  # a lane's end is never quite square with the road's
        parts = [paved, *(part for part in parts if not roomy.contains(part))]
    whole = shapely.union_all(parts)
    if whole.geom_type != "Polygon":
        whole = whole.convex_hull
    return shapely.get_coordinates(whole.exterior.simplify(CHORD_ERROR / 2))


def place_crossings(
    junction: str, crossed: Sequence[Mouth], mouths: Sequence[Mouth], outline: Points
) -> list[Crossing]:
    """Returns a kerb-to-kerb crossing just past the stop line on the arm of each of `crossed`."""
    import shapely

    area = shapely.Polygon(outline)
    crossings, lines = [], []
    for number, mouth in enumerate(crossed):
        if any(mouth.shares_arm(earlier) for earlier in crossed[:number]):
            continue
        inwards = -direction(mouth.outwards)
        arm = [other for other in mouths if other.shares_arm(mouth)]
        stop_line = max((other.middle - mouth.middle) @ inwards for other in arm)
        middle = mouth.middle + (stop_line + STOP_LINE_GAP + CROSSING_WIDTH / 2) * inwards
        across = middle + np.outer([-1, 1], area.length * left_of(inwards))
        cut = shapely.get_coordinates(area.intersection(shapely.LineString(across)))
        far_side = middle + CROSSING_WIDTH / 2 * inwards
        others = [other for other in mouths if other not in arm]
        if len(cut) < 2 or any(_reaches(other, far_side, inwards) for other in others):
            raise _no_room_error(junction, mouth.road)
        along = cut @ left_of(inwards)
        start, end = map(tuple, cut[[along.argmin(), along.argmax()]].tolist())
        name = f"{junction}:{mouth.road}"
        crossings.append(
            Crossing(id=name, junction=junction, start=start, end=end, width=CROSSING_WIDTH)
        )
        lines.append((mouth.road, shapely.LineString([start, end])))
    for (road, line), (_, other_line) in combinations(lines, 2):
        if line.intersects(other_line):
            raise _no_room_error(junction, road)
    return crossings


def _reaches(mouth: Mouth, edge: Vector, inwards: Vector) -> bool:
    """Says whether a road, carried on into the junction, would pass a crossing's inner edge."""
    heading = -direction(mouth.outwards)
    past_edge = (mouth.kerbs - edge) @ inwards
    if abs(heading @ inwards) < np.sqrt(0.5):  # from the side: look where it passes the crossing
        side = left_of(inwards)
        past_edge += (edge - mouth.kerbs) @ side / (heading @ side) * (heading @ inwards)
    return bool(past_edge.min() < 0)


def _no_room_error(junction: str, road: str) -> InputError:
    return InputError(
        f"junction {junction!r} has no room for a crossing over {road!r}: end the road "
        f"at least {STOP_LINE_GAP + CROSSING_WIDTH:g} m before the kerb of the road that it meets"
    )
