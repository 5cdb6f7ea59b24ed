"""The state of a script in one world, and the view of it that a tick reads and changes."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from jaxsim.ops import Flag, Index, Scalar, Values, cos_sin, where_each
from jaxsim.scripts import roads
from jaxsim.scripts.expressions import Expression, evaluate
from jaxsim.scripts.parameters import read_from
from jaxsim.scripts.program import Script
from jaxsim.scripts.roads import Frames, Spot
from jaxsim.sim.model import Model
from jaxsim.state import State
from jaxsim.vehicles.collisions import Boxes

STANDBY, RUNNING, COMPLETE = 0, 1, 2  # the status of an event
BEGAN, ENDED, STOPPED = 1, 2, 4  # the bits of its marks
LISTED = ("variables", "actors", "status", "marks", "runs")


class ActorState(struct.PyTreeNode):
    """One actor; or with a leading axis, all of them."""

    spot: Spot
    speed: Scalar
    acceleration: Scalar
    route: Index
    active: Flag
    travelled: Scalar  # metres, forwards or back
    stood: Scalar  # seconds since it last moved
    kind: Index
    length: Scalar
    width: Scalar
    centre: tuple[Scalar, ...]  # as in `Actor`
    limits: tuple[Scalar, ...]

    @property
    def box(self) -> Boxes:
        """The rectangle that it covers."""
        (cos, sin), (ahead, left) = cos_sin(self.spot.heading), self.centre
        x, y = self.spot.x + ahead * cos - left * sin, self.spot.y + ahead * sin + left * cos
        return Boxes(x, y, cos, sin, self.length / 2, self.width / 2)


class ScriptState(struct.PyTreeNode):
    """How far a script has got in one world. It is `state.parts["script"]`."""

    values: dict[str, Scalar]  # of the parameters
    variables: Float[Array, " variables"]
    actors: ActorState
    # The next three are for the script's events, and then for its first actions.
    status: Int[Array, " events"]
    marks: Int[Array, " events"]  # what has happened to each since the triggers were last tested
    runs: Int[Array, " events"]  # how often each has started
    memory: dict[str, Any]  # of the actions, and of the conditions that have an edge or a delay
    is_over: Flag  # the script's `stop` holds
    is_alarmed: Flag  # the braking reference has seen a collision coming


@dataclass
class Motion:
    """What the actions ask of one actor on this tick."""

    has_pace: Flag | bool = False  # its mean speed is `pace`, and not its new `speed`
    pace: Scalar | float = 0.0
    jump: Scalar | float = 0.0  # metres ahead, beyond what it drives
    sideways: Scalar | float = 0.0  # metres to the left
    yaw: Scalar | float = 0.0  # from its lane, for as long as it moves across
    is_steered: Flag | bool = False  # it is changing its lane or its offset
    on_trajectory: Flag | bool = False
    brakes: Flag | bool = False  # as the braking reference, whatever its actions say
    is_teleported: Flag | bool = False


@dataclass
class Cast:
    """A `ScriptState` that is taken apart for one tick or reset, to be changed in place."""

    script: Script
    frames: Frames
    model: Model
    world: State
    values: dict[str, Scalar]
    variables: list[Scalar]
    actors: list[ActorState]
    status: list[Index]
    marks: list[Index]
    runs: list[Index]
    memory: dict[str, Any]
    is_over: Flag
    is_alarmed: Flag
    motions: list[Motion]
    last_speeds: Values  # as the tick began
    seen: tuple[list[Index], list[Index]] = ([], [])  # the status and marks that triggers test

    @staticmethod
    def create(
        script: Script, frames: Frames, model: Model, world: State, values: dict[str, Scalar]
    ) -> "Cast":
        """Returns the cast of a new world, in which nobody is placed and nothing has started."""
        zero, no = jnp.float32(0), jnp.bool_(False)

        def read(expression: Expression | None) -> Scalar:
            return evaluate(expression or 0.0, read_from(values))

        actors = [
            ActorState(
                spot=Spot.off_road(zero, zero, zero),
                **dict.fromkeys(("speed", "acceleration", "travelled", "stood"), zero),
                route=jnp.int32(0),
                active=no,
                kind=read(x.kind).astype(jnp.int32),
                length=read(x.length),
                width=read(x.width),
                centre=tuple(map(read, x.centre)),
                limits=tuple(map(read, x.limits)),
            )
            for x in script.actors
        ]
        variables = jnp.array(list(map(read, script.variables)), jnp.float32)
        zeros = jnp.zeros(len(script.events) + len(script.first_actions), jnp.int32)
        own = ScriptState(values, variables, stack(actors), zeros, zeros, zeros, {}, no, no)
        return Cast.unpack(script, frames, model, world, own)

    @staticmethod
    def unpack(
        script: Script, frames: Frames, model: Model, world: State, own: ScriptState
    ) -> "Cast":
        """Returns the view of a script's state."""
        lists = {name: unstack(getattr(own, name)) for name in LISTED}
        fields: dict[str, Any] = vars(own) | lists | {"memory": dict(own.memory)}
        fields |= {"motions": [Motion() for _ in script.actors], "last_speeds": own.actors.speed}
        return Cast(script, frames, model, world, **fields)

    def pack(self) -> ScriptState:
        """Returns the script's state as it now is."""
        status, marks, runs = (
            jnp.array(x, jnp.int32) for x in (self.status, self.marks, self.runs)
        )
        own = (self.values, jnp.array(self.variables, jnp.float32), stack(self.actors))
        return ScriptState(*own, status, marks, runs, self.memory, self.is_over, self.is_alarmed)

    def find_pace(self, actor: int) -> Scalar:
        """Returns an actor's mean speed over this tick."""
        motion = self.motions[actor]
        return jnp.where(motion.has_pace, motion.pace, self.actors[actor].speed)

    def gather(self, wish: str, dtype: Any = bool) -> Array:
        """Returns one field of every actor's `Motion`."""
        return jnp.stack([jnp.asarray(getattr(motion, wish), dtype) for motion in self.motions])

    def change(self, actor: int, where: Flag, **fields: Any) -> None:
        """Gives an actor new values of some fields, if `where` holds."""
        old = self.actors[actor]
        self.actors[actor] = where_each(where, old.replace(**fields), old)

    def put_on_road(self, x: Scalar, y: Scalar, heading: Scalar) -> Spot:
        """Returns the spot of a pose, on the road that fits it best."""
        return roads.find_spot(self.frames, self.model.road.tables, self.world.map, x, y, heading)


def stack(trees: list[Any]) -> Any:
    """Returns one pytree with a leading axis over those given."""
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *trees)


def unstack(tree: Any) -> list[Any]:
    """Undoes `stack`."""
    leaves, structure = jax.tree.flatten(tree)
    return [
        jax.tree.unflatten(structure, row) for row in zip(*map(jnp.unstack, leaves), strict=True)
    ]
