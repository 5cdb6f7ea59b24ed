"""What is known about each vehicle."""

from flax import struct
from jaxtyping import Array, Bool, Float, Int, UInt32

from jaxsim.logs.tracks import KINDS
from jaxsim.ops import cos_sin
from jaxsim.road import moves, paths
from jaxsim.road.tables import Tables
from jaxsim.road.tracking import LanePosition, Lapses, Pose

LONGEST_HOLD = 0.5  # seconds for which an action that names a rate may be held


class Vehicles(LanePosition, Lapses):
    """The state of a world's vehicles. Each field is `[vehicles]`, agents first.

    Under `vmap` the same class holds one vehicle.
    """

    x: Float[Array, "*vehicles"]  # the centre of the box
    y: Float[Array, "*vehicles"]
    heading: Float[Array, "*vehicles"]
    speed: Float[Array, "*vehicles"]  # of the centre; negative in reverse
    acceleration: Float[Array, "*vehicles"]  # the mean over the last step
    steering: Float[Array, "*vehicles"]  # the front wheels' angle

    length: Float[Array, "*vehicles"]
    width: Float[Array, "*vehicles"]
    wheelbase: Float[Array, "*vehicles"]  # centred in the box
    max_speed: Float[Array, "*vehicles"]
    max_reverse_speed: Float[Array, "*vehicles"]
    max_acceleration: Float[Array, "*vehicles"]
    max_braking: Float[Array, "*vehicles"]
    max_steering: Float[Array, "*vehicles"]
    max_steering_rate: Float[Array, "*vehicles"]
    friction: Float[Array, "*vehicles"]  # the most that its tyres give in any direction, in g

    id: Int[Array, "*vehicles"]  # the same all its life, and new for whatever takes its place
    kind: Int[Array, "*vehicles"]  # an index into `KINDS`
    # A row of `Tables.destinations`, or -1. In a world where nobody has a route, it is set to None.
    destination: Int[Array, "*vehicles"]
    turn_seed: UInt32[Array, "*vehicles"]  # with no route, decides which way it goes at each fork
    active: Bool[Array, "*vehicles"]  # it will move on the next step
    present: Bool[Array, "*vehicles"]  # sensors see it: it is active, or it has only just finished

    @property
    def walks(self) -> Bool[Array, "*vehicles"]:
        """Which of them are pedestrians."""
        return self.kind == KINDS.index("pedestrian")


class Control(struct.PyTreeNode):
    """What a driver asks of a vehicle. The dynamics apply the vehicle's limits."""

    acceleration: Float[Array, "*vehicles"]  # m/s²
    steering: Float[Array, "*vehicles"]  # the angle to turn the front wheels towards


def make_next_lane(tables: Tables, vehicle: Vehicles) -> paths.NextLane:
    """Returns a function that gives the lane which the vehicle takes at the end of each lane."""
    return moves.head_for(tables, vehicle.destination, vehicle.turn_seed)


def to_pose(vehicle: Vehicles) -> Pose:
    """Returns the vehicle's x and y, and the cosine and sine of its heading."""
    cos, sin = cos_sin(vehicle.heading)
    return vehicle.x, vehicle.y, cos, sin


def find_corners(
    vehicle: Vehicles,
) -> list[tuple[Float[Array, "*vehicles"], Float[Array, "*vehicles"]]]:
    """Returns the (x, y) of each corner of the box, anticlockwise from the front left."""
    cos, sin = cos_sin(vehicle.heading)
    offsets = [(a * vehicle.length, b * vehicle.width) for a, b in _CORNERS]
    return [(vehicle.x + a * cos - b * sin, vehicle.y + a * sin + b * cos) for a, b in offsets]


_CORNERS = ((0.5, 0.5), (-0.5, 0.5), (-0.5, -0.5), (0.5, -0.5))


class Intent(Control):
    """A control, with the wishes behind it for action spaces that work at that level."""

    speed: Float[Array, "*vehicles"]  # what the traffic, the rules and the limit allow
    lane_change: Int[Array, "*vehicles"]  # 1 left, -1 right, 0 neither
    steady_steering: Float[Array, "*vehicles"]  # aims far enough ahead to bear the lag of a rate
