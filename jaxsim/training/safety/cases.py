"""Plays the cases of one script with one compiled program, and measures how close each came."""

from collections.abc import Iterator
from operator import itemgetter
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from jaxsim.envs import Env
from jaxsim.errors import InputError
from jaxsim.ops import Flag, Index, Scalar, Values, check_int, cos_sin, make_key, where_each
from jaxsim.ops.memory import check_fits, count_bytes
from jaxsim.road.levels import on_different_levels
from jaxsim.scripts.parameters import Cases, Ranges
from jaxsim.sim.blame import Blame, assign_blame
from jaxsim.sim.model import Model
from jaxsim.sim.timestep import Outcome
from jaxsim.state import State
from jaxsim.training.evaluation.drivers import Driver, PolicyRunner, RunnerState
from jaxsim.training.evaluation.hazards import HORIZON
from jaxsim.vehicles import Vehicles, collisions
from jaxsim.viz.rollout import Rollout, to_outcome, trim_state

FAILURES = ("collision", "off_road", "red_light", "ended_early")
OUTCOMES = (*FAILURES, "left_map", "out_of_time", "passed")  # the first that holds counts
RUNNING = -1
CHUNK, WATCHED = 25, 8  # steps in each call of the program; worlds that can be replayed at once
FAR = 1e4  # metres; the gap of an agent that is alone


class Measures(struct.PyTreeNode):
    """How the first agent of one world has fared. They stand still once it has an outcome."""

    outcome: Index  # into `OUTCOMES`, or `RUNNING`
    at_fault: Flag
    impact_speed: Scalar  # relative to what it hit
    least_gap: Scalar
    least_ttc: Scalar
    seconds: Scalar
    metres: Scalar
    blame: Blame  # for a replay; those above are the columns of a table

    @staticmethod
    def create(state: State) -> "Measures":
        """Returns the measures of a case that begins in this state."""
        zero, gap = jnp.float32(0), _measure_gaps(state.vehicles).min()
        seconds = collisions.measure_closing(state.vehicles, state.vehicles, 1, HORIZON).seconds
        blame = Blame(jnp.int32(0), no := jnp.bool_(False), no)
        return Measures(jnp.int32(RUNNING), no, zero, gap, seconds[0], zero, zero, blame)

    def update(self, model: Model, before: State, state: State, outcome: Outcome) -> Self:
        """Returns the measures with one more tick in them."""
        cars, events = state.vehicles, jax.tree.map(lambda x: x[0], outcome.events)
        gaps, velocities = _measure_gaps(cars), (cars.speed * x for x in cos_sin(cars.heading))
        dx, dy = (x[0] - x[gaps.argmin()] for x in velocities)
        closing = collisions.measure_closing(before.vehicles, cars, 1, HORIZON)
        blame = jax.tree.map(
            itemgetter(0), assign_blame(model.road.tables, before.vehicles, closing)
        )

        script, hit = model.get_part("script"), events.collision
        ends = outcome.terminated[0] | outcome.truncated[0] | ~before.agents.active[0]
        is_done = script.recall(state).is_over | events.reached_goal
        is_late = outcome.truncated[0] & ~is_done & (script.script.stop is not None)
        early = (outcome.terminated[0] | ~before.agents.active[0]) & ~is_done
        causes = jnp.stack(
            [hit, events.off_road, events.red_light, early, events.left_map, is_late, ends]
        )
        found = self.replace(
            outcome=jnp.where(causes.any(), causes.argmax().astype(jnp.int32), RUNNING),
            at_fault=hit & blame.at_fault,
            blame=blame,
            impact_speed=jnp.where(hit, jnp.hypot(dx, dy), 0),
            least_gap=jnp.where(hit, 0, jnp.minimum(self.least_gap, gaps.min())),
            least_ttc=jnp.where(hit, 0, jnp.minimum(self.least_ttc, closing.seconds[0])),
            seconds=state.time,
            metres=self.metres + jnp.abs(cars.speed[0] + before.vehicles.speed[0]) * model.dt / 2,
        )
        return where_each(self.outcome == RUNNING, found, self)


def _measure_gaps(cars: Vehicles) -> Values:
    """Returns the metres from the first agent to each road user, or `FAR` for one not there."""
    boxes, is_other = collisions.to_boxes(cars), np.arange(len(cars.x)) > 0
    there = cars.present & is_other & ~on_different_levels(cars.deck[0], cars.deck)
    return jnp.where(there, collisions.measure_gap(jax.tree.map(lambda x: x[0], boxes), boxes), FAR)


def _begin(now: RunnerState) -> tuple[RunnerState, Measures]:
    return now, Measures.create(now.state)


class _Load(NamedTuple):
    """What each world of the batch is to play."""

    is_new: Bool[np.ndarray, " worlds"]  # it starts afresh
    number: Int[np.ndarray, " worlds"]  # it seeds whatever else is drawn
    values: dict[str, Any]
    is_reference: Bool[np.ndarray, " worlds"]


class CaseRunner:
    """Runs a driver on cases of an env's script. A world that finishes takes the next case.

    The braking reference and the replays use the same program, which is compiled once.
    """

    def __init__(self, env: Env, driver: Driver, seed: int, as_trained: bool) -> None:
        if (source := env.model.get_part("script")) is None:
            raise InputError("a safety test needs a script: a [script] table, or a .xosc file")
        if not env.model.layout.starters:
            raise InputError("a safety test needs an agent to test")
        if any(np.ndim(x) > 1 for x in env.params.script.values()):
            raise InputError("give each parameter one range, and not one for each world")
        self.runner, self.script = PolicyRunner.create(env, driver, as_trained), source.script
        # By way of text, since a float32 that was written as 0.1 lies just beyond it.
        ends = {
            name: [float(str(end)) for end in np.asarray(x)]
            for name, x in env.params.script.items()
        }
        self.ranges: Ranges = {name: (low, high) for name, (low, high) in ends.items()}
        self._key = make_key(seed)

    @property
    def has_reference(self) -> bool:
        """Whether the script can drive the agent, as the braking reference needs."""
        return any(actor.agent == 0 for actor in self.script.actors)

    def set_batch(self, worlds: int) -> None:
        """Chooses how many cases run at once. Each size compiles a program of its own."""
        self.worlds = check_int("num_envs", worlds)
        one = jax.eval_shape(lambda x: _begin(x.start(self._key)), self.runner)
        check_fits(f"a batch of {worlds:,} worlds", 4 * count_bytes(one) * worlds, "lower num_envs")
        self._blank = jax.tree.map(lambda x: jnp.zeros((worlds, *x.shape), x.dtype), one)

    def play(
        self, cases: Cases, numbers: Int[np.ndarray, " cases"], as_reference: bool = False
    ) -> Measures:
        """Returns the measures of some cases, each as an array on the host."""
        found = jax.tree.map(lambda x: np.zeros(len(numbers), x.dtype), self._blank[1])
        for held, measures, _ in self._run(cases, numbers, as_reference):
            ended = (held >= 0) & (measures.outcome != RUNNING)
            for column, own in zip(*map(jax.tree.leaves, (found, measures)), strict=True):
                column[held[ended]] = own[ended]
        return found

    def record(self, cases: Cases, numbers: Int[np.ndarray, " cases"]) -> list[Rollout]:
        """Plays some cases again, and returns the whole of each."""
        env, rollouts, most = self.runner.env, [], min(WATCHED, self.worlds)
        for rows in np.split(np.arange(len(numbers)), range(most, len(numbers), most)):
            chunks = list(
                self._run({k: x[rows] for k, x in cases.items()}, numbers[rows], False, True)
            )
            parts = [
                jax.tree.map(lambda x, n=n: x[int(n > 0) :], own)
                for n, (_, _, own) in enumerate(chunks)
            ]
            frames = jax.tree.map(lambda *x: np.concatenate(x), *parts)
            for place, seconds in enumerate(chunks[-1][1].seconds[: len(rows)]):
                steps = -(-round(float(seconds) / env.dt) // env.decision_period) + 1
                own = jax.tree.map(lambda x, place=place, steps=steps: x[:steps, place], frames)
                rollouts.append(Rollout(env, *own, follow=0))
                if env.num_agents == 1:  # its one collision ended the case
                    blame = chunks[-1][1].blame
                    rollouts[-1].blame = jax.tree.map(itemgetter(np.full((steps, 1), place)), blame)
        return rollouts

    def _run(
        self,
        cases: Cases,
        numbers: Int[np.ndarray, " cases"],
        as_reference: bool,
        watch: bool = False,
    ) -> Iterator[tuple[Int[np.ndarray, " worlds"], Measures, Any]]:
        """Yields after each chunk the case in each world or -1, the measures, and any frames."""
        held, slot, taken, worlds = (
            np.full(self.worlds, -1),
            np.zeros(self.worlds, int),
            0,
            self._blank,
        )
        is_reference, is_new = np.full(self.worlds, as_reference), np.ones(self.worlds, bool)
        while taken < len(numbers) or (held >= 0).any():
            free = np.flatnonzero(held < 0)[: len(numbers) - taken]
            held[free] = slot[free] = taken + np.arange(len(free))
            taken, is_new[free] = taken + len(free), True
            values = {name: np.float32(x[slot]) for name, x in cases.items()}
            load = _Load(is_new, numbers[slot].astype(np.int32), values, is_reference)
            worlds, frames = _play_chunk(self.runner, self._key, worlds, load)
            measures = jax.device_get(worlds[1])
            yield held, measures, jax.device_get(frames) if watch else None
            held, is_new = np.where(measures.outcome == RUNNING, held, -1), np.zeros_like(is_new)


def _take_frame(now: RunnerState, action: Any) -> Any:
    return jax.tree.map(lambda x: x[:WATCHED], (trim_state(now.state), to_outcome(now.ts), action))


@jax.jit
def _play_chunk(
    runner: PolicyRunner, key: PRNGKeyArray, worlds: Any, load: _Load
) -> tuple[Any, Any]:
    """Starts the new cases, and plays a chunk. The frames begin with the moment before it."""
    model = runner.env.model

    def fit(values: dict[str, Array], is_reference: Flag) -> PolicyRunner:
        ranges = {name: jnp.stack([x, x]) for name, x in values.items()}
        own = model.replace_part(model.get_part("script").replace(is_reference=is_reference))
        return runner.replace(env=Env(own.replace(params=model.params.replace(script=ranges))))

    def begin(world: Any, own: Any) -> Any:
        fresh = fit(own.values, own.is_reference).start(key, own.number)
        return where_each(own.is_new, _begin(fresh), world)

    def step(worlds: Any, _: None) -> tuple[Any, Any]:
        now, measures, action = jax.vmap(lambda x, own: fit(*own[2:]).step(*x))(worlds, load)
        return (now, measures), _take_frame(now, action)

    start = jax.vmap(begin)(worlds, load)
    worlds, frames = jax.lax.scan(step, start, length=CHUNK)
    first = _take_frame(start[0], jax.tree.map(lambda x: jnp.zeros_like(x[0]), frames[2]))
    return worlds, jax.tree.map(lambda a, b: jnp.concatenate([a[None], b]), first, frames)
