"""Keeps the score of each agent's episode, and decides which episodes succeed.

To judge whether an agent was too slow, it also finds what held it up and what the road allows.
"""

import dataclasses
from functools import reduce
from operator import or_
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct

from jaxsim.maps.rules import AMBER, RED
from jaxsim.ops import Flags, Values, cos_sin, into_frame, set_first_rows, take, where_each
from jaxsim.road import RoadMap, comfort, paths
from jaxsim.signals import programs
from jaxsim.sim.model import Model
from jaxsim.sim.timestep import Outcome
from jaxsim.state import State
from jaxsim.vehicles import KINDS, sight

OFFENCES = ("collision", "off_road", "red_light", "wrong_way", "speeding")
CAUSES = (*OFFENCES, "out_of_time", "too_slow", "ended_early")
SCORES = (
    *("success_rate", "goal_rate", *(f"{name}_rate" for name in OFFENCES)),
    *("speed_ratio", "mean_return", "mean_steps", "mean_metres"),
)
DISPLACEMENTS = ("mean_displacement", "final_displacement")

LONGEST_LAPSE = 1.0 + 1e-4  # seconds the wrong way or speeding; the 1e-4 is for rounding
SLOWEST_SUCCESS = 0.5  # mean speed, as a fraction of what the road allows
PULLING_AWAY = 0.05  # the share of a wait that is allowed for stopping and starting again
QUEUE_GAP, QUEUE_WIDTH = 12.0, 2.5  # metres ahead of the bumper, and to either side
GIVE_WAY = 40.0  # metres within which a moving road user may have priority
MOVING = 0.5  # m/s
SIGNAL_RANGE = 80.0  # metres

Row = dict[str, Any]  # one line of metrics, by name


class Episodes(struct.PyTreeNode):
    """Totals since each agent's episode began. Where goals renew, each goal is an episode."""

    steps: Values
    reward: Values
    speed_ratio: Values
    metres: Values
    wrong_way_time: Values
    speeding_time: Values
    dawdling: Values  # seconds lost against the slowest pace that succeeds; below 0 if gained
    free_time: Values  # seconds for which nothing held it up
    on_record: Values  # steps for which it had a recorded track to compare with
    off_track: Values  # metres from it, summed over those
    last_off_track: Values
    held: Flags  # it had cause to be slow on the last step
    collided: Flags
    left_road: Flags
    ran_red: Flags
    finished: Flags  # it reached its goal; with none, the time limit or the edge of a map or zone
    terminated: Flags
    has_goal: Flags
    renewed: Flags  # it began at a goal
    ended: Flags  # it ended on the last step, and is to be scored

    @staticmethod
    def create(shape: tuple[int, ...]) -> "Episodes":
        """Returns totals of zero, for agents in this shape."""
        kinds: dict[Any, Any] = {Values: jnp.float32, Flags: bool}
        return Episodes(*(jnp.zeros(shape, kinds[x.type]) for x in dataclasses.fields(Episodes)))

    def update(
        self, model: Model, acted: Flags, state: State, ts: Outcome, first: Flags
    ) -> "Episodes":
        """Returns the totals with one more step in them, for one world or a batch."""
        fresh = jax.tree.map(jnp.zeros_like, self)
        so_far = where_each(self.ended, fresh.replace(renewed=self.ended), self)
        agents, events = state.agents, ts.events
        ratio = jnp.where(agents.speed_limit > 0, agents.speed / agents.speed_limit, 0)
        has_goal = fresh.has_goal if state.missions is None else state.missions.total > 0
        on_record, away = jnp.zeros_like(acted), fresh.off_track
        if state.replay is not None:
            on_record, away = state.replay.on_record, state.replay.displacement
            has_goal |= state.replay.posed
        lasted = ts.truncated
        if (source := model.get_part("script")) is not None and source.script.stop is not None:
            lasted &= source.recall(state).is_over[..., None] | events.left_map  # else it was cut
        added = so_far.replace(
            steps=so_far.steps + 1,
            reward=so_far.reward + ts.reward,
            speed_ratio=so_far.speed_ratio + jnp.minimum(ratio, 1),  # speeding makes up for nothing
            metres=so_far.metres + jnp.abs(agents.speed) * state.decision_time,
            wrong_way_time=so_far.wrong_way_time + ts.wrong_way_time,
            speeding_time=so_far.speeding_time + ts.speeding_time,
            on_record=so_far.on_record + on_record.astype(jnp.float32),
            off_track=so_far.off_track + jnp.where(on_record, away, 0),
            last_off_track=away,
            collided=so_far.collided | events.collision,
            left_road=so_far.left_road | events.off_road,
            ran_red=so_far.ran_red | events.red_light,
            finished=jnp.where(has_goal, events.reached_goal, lasted),
            terminated=ts.terminated,
            has_goal=has_goal,
        )
        plans = model.missions
        if plans is None or plans.aimless or plans.renews:  # otherwise the time limit sets the pace
            added = added._update_pace(model, state, events.left_map)
        # Where goals renew, the time limit cuts the last one short. It counts if it had failed.
        lost = reduce(or_, added._find_offences().values())
        if state.missions is not None and state.missions.time_allowed is not None:
            lost |= added.free_time >= state.missions.time_allowed
        ended = ts.terminated | events.reached_goal | ts.truncated & (lost | ~so_far.renewed)
        idle = self.replace(ended=fresh.ended)
        return where_each(first, fresh, where_each(acted, added.replace(ended=ended), idle))

    def causes(self) -> dict[str, Flags]:
        """Returns each of `CAUSES` that fails an episode if it ends now. Several may."""
        offences = self._find_offences()
        return offences | {
            "out_of_time": ~self.finished & ~self.terminated,
            "too_slow": self.finished & ~self.has_goal & (self.dawdling > 0),
            "ended_early": self.terminated & ~self.finished & ~self.collided & ~self.left_road,
        }

    def scores(self) -> dict[str, Values]:
        """Returns what each episode adds to the reported means, if it ends now."""
        success = ~reduce(or_, self.causes().values())
        rates = (success, self.finished, *self._find_offences().values())
        speed_ratio = self.speed_ratio / jnp.maximum(self.steps, 1)
        scores = (*rates, speed_ratio, self.reward, self.steps, self.metres)
        return {name: x.astype(jnp.float32) for name, x in zip(SCORES, scores, strict=True)}

    def totals(self) -> dict[str, Values]:
        """Returns the scores of episodes that have just ended, and marks those in "episodes"."""
        scores = {name: jnp.where(self.ended, x, 0) for name, x in self.scores().items()}
        return scores | {"episodes": self.ended.astype(jnp.float32)}

    def displacements(self) -> dict[str, Values]:
        """Returns the errors of episodes that just ended on a track, and marks them "tracked"."""
        tracked = self.ended & (self.on_record > 0)
        errors = (self.off_track / jnp.maximum(self.on_record, 1), self.last_off_track)
        found = {k: jnp.where(tracked, x, 0) for k, x in zip(DISPLACEMENTS, errors, strict=True)}
        return found | {"tracked": tracked.astype(jnp.float32)}

    def _find_offences(self) -> dict[str, Flags]:
        lapses = (x > LONGEST_LAPSE for x in (self.wrong_way_time, self.speeding_time))
        found = (self.collided, self.left_road, self.ran_red, *lapses)
        return dict(zip(OFFENCES, found, strict=True))

    def _update_pace(self, model: Model, state: State, left_map: Flags) -> "Episodes":
        def measure(state: State, held: Flags) -> tuple[Flags, Values]:
            return find_held(model.road, state, held), find_free_speed(model.road, state)

        held, free = (jax.vmap(measure) if state.tick.ndim else measure)(state, self.held)
        pace = jnp.minimum(state.agents.speed / jnp.maximum(free, 1e-3), 1)
        held &= pace < SLOWEST_SUCCESS
        lost = jnp.where(held, -PULLING_AWAY, SLOWEST_SUCCESS - pace) * state.decision_time
        return self.replace(
            held=held,
            dawdling=jnp.where(left_map, 0, self.dawdling + lost),  # it has come to the road's end
            free_time=self.free_time + jnp.where(held, 0, jnp.float32(state.decision_time)),
        )


def average_scores(sums: dict[str, Any]) -> Row:
    """Returns the means of scores summed over "episodes", which are None if no episode ended."""
    ended = int(sums["episodes"])
    return {"episodes": ended} | {x: float(sums[x]) / ended if ended else None for x in SCORES}


def find_held(road: RoadMap, state: State, held: Flags) -> Flags:
    """Returns which agents face a red light, a queue, or others on the move.

    An agent that stands holds up those behind it only if it was `held` itself.
    """
    agents, others = state.agents, state.vehicles
    reach = QUEUE_GAP + agents.speed**2 / (2 * comfort.BRAKING)
    found = jnp.zeros_like(held)
    if state.signals is not None:
        # Where junctions lie close together, a car waits at the first line for all their lights.
        lines = sight.find_signals(road, agents, SIGNAL_RANGE, road.traits.movements_in_view)
        for line in lines:
            found |= programs.read_light(road.tables, state, line.movement).shows(RED + AMBER)
        found &= lines[0].distance < reach
    if state.layout.total == 1:
        return found
    dx, dy = others.x[None] - agents.x[:, None], others.y[None] - agents.y[:, None]
    ahead, left = into_frame(dx, dy, *(x[:, None] for x in cos_sin(agents.heading)))
    gap = ahead - (agents.length[:, None] + others.length[None]) / 2
    excused = set_first_rows(jnp.ones_like(others.active), held)
    queues = (gap < reach[:, None]) & (jnp.abs(left) < QUEUE_WIDTH + ahead / 4) & excused[None]
    passes = (dx**2 + dy**2 < GIVE_WAY**2) & (jnp.abs(others.speed) > MOVING)[None]
    return found | ((queues | passes) & (ahead > 0) & others.active[None]).any(axis=1)


def find_free_speed(road: RoadMap, state: State) -> Values:
    """Returns the speed that the limit, the curves and its kind allow each agent where it is."""
    agents = state.agents
    bins = jax.vmap(paths.find_bin, (None, 0, 0))(road.tables, agents.lane, agents.s)
    curves = take(road.tables.bins.curve_speed, bins) * comfort.find_speed_scale(agents.friction)
    top = jnp.where(agents.kind == KINDS.index("car"), agents.speed_limit, agents.max_speed)
    return jnp.minimum(curves, jnp.minimum(agents.speed_limit, top))
