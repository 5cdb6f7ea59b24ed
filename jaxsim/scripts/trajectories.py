"""A trajectory in one world, as clothoids end to end. A straight line is one with no curvature."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float

from jaxsim.ops import Index, Scalar, cos_sin, into_frame, repeat, take, wrap_angle

NODES, WEIGHTS = np.polynomial.legendre.leggauss(8)  # exact to a millionth over a whole circle
SHORTEST = 1e-4  # metres or seconds

Each = Float[Array, " pieces"]


class Pieces(struct.PyTreeNode):
    """Each piece of a trajectory, at its start."""

    x: Each
    y: Each
    heading: Each
    s: Each
    length: Each
    curvature: Each | None = None  # a polyline has none
    sharpening: Each | None = None  # the gain in curvature for each metre
    yaw: tuple[Each, Each] | None = None  # of an actor at its two ends, if the places fix that
    times: tuple[Each, Each] | None = None  # at its two ends

    @property
    def total(self) -> Scalar:
        """The length of the whole trajectory."""
        return self.s[-1] + self.length[-1]

    def find_piece(self, s: Scalar) -> Index:
        """Returns the piece that holds `s`. One of no length holds nothing."""
        rows = jnp.arange(len(self.s), dtype=jnp.int32)
        is_real = self.length > SHORTEST
        first = is_real.argmax().astype(jnp.int32)
        return jnp.where(is_real & (self.s <= s), rows, first).max()

    @jax.jit
    def trace(self, s: Scalar) -> tuple[Scalar, ...]:
        """Returns x, y and the heading at `s`. Past its ends the trajectory runs straight on."""
        own = jax.tree.map(lambda x: take(x, self.find_piece(s)), self)
        inside = jnp.clip(s - own.s, 0, own.length)
        dx, dy, heading = _travel(own, inside)
        (cos, sin), beyond = cos_sin(heading), s - own.s - inside
        return own.x + dx + beyond * cos, own.y + dy + beyond * sin, heading

    def find_yaw(self, s: Scalar) -> Scalar:
        """Returns the angle from the trajectory to the way that its places face, at `s`."""
        assert self.yaw is not None
        own = jax.tree.map(lambda x: take(x, self.find_piece(s)), self)
        share = jnp.clip((s - own.s) / jnp.maximum(own.length, SHORTEST), 0, 1)
        return own.yaw[0] + share * wrap_angle(own.yaw[1] - own.yaw[0])

    def look_up_time(self, time: Scalar) -> tuple[Scalar, Scalar]:
        """Returns the metres along a timed trajectory, and the speed. It goes on at its last."""
        assert self.times is not None
        begins, ends = self.times
        piece = jnp.maximum((begins < time - SHORTEST).sum(dtype=jnp.int32) - 1, 0)
        speed = take(self.length / jnp.maximum(ends - begins, SHORTEST), piece)
        speed = jnp.where(time < begins[0] - SHORTEST, 0, speed)
        return take(self.s, piece) + speed * (time - take(begins, piece)), speed

    def project(self, x: Scalar, y: Scalar) -> tuple[Scalar, Scalar]:
        """Returns the `s` that is nearest to a point, and the heading there."""
        dx, dy, _ = jax.vmap(_travel)(self, self.length)
        share = ((x - self.x) * dx + (y - self.y) * dy) / jnp.maximum(dx**2 + dy**2, SHORTEST)
        share = jnp.clip(share, 0, 1)
        piece = ((self.x + share * dx - x) ** 2 + (self.y + share * dy - y) ** 2).argmin()

        def improve(_: Index, found: tuple[Scalar, Scalar]) -> tuple[Scalar, Scalar]:
            near_x, near_y, heading = self.trace(found[0])
            return found[0] + into_frame(x - near_x, y - near_y, *cos_sin(heading))[0], heading

        guess = take(self.s + share * self.length, piece.astype(jnp.int32))
        return repeat(improve, (guess, jnp.zeros_like(x)), 1 if self.curvature is None else 3)


def join_points(x: Each, y: Each, facing: Each | None, times: Each | None) -> Pieces:
    """Returns the straight pieces between points, each of which may have a heading and a time."""
    dx, dy = jnp.diff(x), jnp.diff(y)
    length, heading = jnp.sqrt(dx**2 + dy**2 + 1e-12), jnp.arctan2(dy, dx)
    return Pieces(
        *(x[:-1], y[:-1], heading, jnp.cumsum(length) - length, length),
        yaw=None if facing is None else (facing[:-1] - heading, facing[1:] - heading),
        times=None if times is None else (times[:-1], times[1:]),
    )


def join_curves(
    start: tuple[Scalar, ...], length: Each, first: Each, last: Each, turn: Each
) -> Pieces:
    """Returns clothoids from a pose, each with its curvature at both ends and a turn before it."""

    def sum_earlier(values: Each) -> Each:
        return jnp.cumsum(values) - values

    heading = start[2] + turn + sum_earlier(turn + length * (first + last) / 2)
    sharpening = (last - first) / jnp.maximum(length, SHORTEST)
    pieces = Pieces(length, length, heading, sum_earlier(length), length, first, sharpening)
    dx, dy, _ = jax.vmap(_travel)(pieces, length)
    return pieces.replace(x=start[0] + sum_earlier(dx), y=start[1] + sum_earlier(dy))


def _travel(piece: Pieces, metres: Scalar) -> tuple[Scalar, ...]:
    """Returns how far east and north some metres of one piece lead, and the heading after them."""
    if piece.curvature is None or piece.sharpening is None:
        cos, sin = cos_sin(piece.heading)
        return metres * cos, metres * sin, piece.heading
    s = metres * np.array([*(NODES + 1) / 2, 1], np.float32)
    heading = piece.heading + s * (piece.curvature + piece.sharpening * s / 2)
    cos, sin = (metres * (x * np.float32(WEIGHTS / 2)).sum() for x in cos_sin(heading[:-1]))
    return cos, sin, heading[-1]
