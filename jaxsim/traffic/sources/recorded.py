"""Road users that follow a recording, until an agent or the rules take their place."""

from collections.abc import Iterable
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import PRNGKeyArray

from jaxsim.ops import Flags, Indices, stage, take, where_each
from jaxsim.road import tracking
from jaxsim.signals import programs
from jaxsim.sim import spawning
from jaxsim.sim.model import Model, Verdict
from jaxsim.sim.reset import assign_missions, get_seed, route_agents
from jaxsim.sim.starts import Start
from jaxsim.state import Drivers, State
from jaxsim.traffic.replay import goal_states, reactions
from jaxsim.traffic.replay.resampling import FOR_EVER
from jaxsim.traffic.replay.tables import ReplayTables, look_up_schedule, look_up_vehicles
from jaxsim.traffic.replay.take_over import cast_agents, draw_rows, measure_to_go
from jaxsim.traffic.sources.rule_based import RuleBasedSource, make_default_drivers
from jaxsim.vehicles.state import Vehicles

TAKEN_OVER = ("length", "width", "wheelbase", "kind")  # an agent keeps its own limits
POSE = ("x", "y", "heading", "speed", *tracking.LanePosition.__annotations__)


class RecordedTraffic(RuleBasedSource):
    """The tracks of one recording in each world. Its own state is a `Replaying`."""

    tables: ReplayTables
    # Its vehicles share the road with those of other sources, or with hand-over zones.
    is_mixed: bool = struct.field(pytree_node=False)
    keeps_clear: ClassVar[bool] = True
    cautious: ClassVar[bool] = True

    def has_long_vehicles(self) -> bool:
        return self.tables.long_vehicles

    def count_rows(self) -> tuple[int, int]:
        return self.tables.wheeled, self.tables.schedule.shape[1] - self.tables.wheeled

    def needs_plan(self) -> bool:
        return bool(self.tables.reactive) or self.is_mixed

    def follows_rules(self, state: State) -> Flags:
        return self.recall(state).driven

    def can_lend(self, state: State) -> Flags:
        own = self.read(state)
        return own.active & reactions.can_be_driven(self.tables, self.recall(state).shown, own)

    def prepare(
        self, model: Model, state: State, key: PRNGKeyArray, start: Start
    ) -> tuple[State, Start]:
        now, start = cast_agents(self.tables, state, get_seed(key), start)
        now = now.replace(posed=now.posed & (model.missions is not None))
        recorded = look_up_vehicles(self.tables, now.shown, now.begin)
        return self.remember(self.write(state, recorded), now), start

    def reset(self, model: Model, state: State, key: PRNGKeyArray, start: Start) -> State:
        replay, now = self.tables, self.recall(state)
        own = look_up_vehicles(replay, now.track, now.begin)
        state = _take_fields(state, now.track >= 0, own, TAKEN_OVER)
        if state.missions is not None:
            total = jnp.where(now.aimless, 0, state.missions.total)
            to_go = measure_to_go(replay, now.track, now.begin)
            state = state.replace(missions=state.missions.replace(total=total, to_go=to_go))
            state = route_agents(model, state)
        if model.signals is not None:  # the recorded drivers heeded the lights of their own time
            position = take(replay.cycle_positions, now.recording)
            position += programs.to_clock(now.begin, model.dt)
            signals = model.signals.start(model.road.tables, state.map, position)
            is_empty = take(replay.is_empty, now.recording)
            state = state.replace(signals=where_each(is_empty, state.signals, signals))
        if self.needs_plan():
            own = self.read(state)
            state = self.write_driven(state, own, self._make_drivers(model, own, now.shown))
        last = jnp.maximum(take(replay.end, now.recording), now.until.max(initial=0))
        return state.replace(last_tick=last - now.begin)

    @stage("traffic")
    def step(self, model: Model, before: State, state: State) -> State:
        now, old = self.recall(before), self.read(before)
        tick = now.begin + state.tick
        track = look_up_schedule(self.tables, now.recording, tick)
        track = jnp.where(track == now.taken, -1, track)
        others = look_up_vehicles(self.tables, track, tick)
        is_new = (track >= 0) & (track != now.shown)
        if self.needs_plan():
            others, drivers, driven = self._react(model, before, state, others, track, is_new)
            state, now = self.write_driven(state, others, drivers), now.replace(driven=driven)
        entered = is_new & others.active & ~old.active
        ids = jnp.where(entered, spawning.renew_ids(old.id, state.layout), old.id)
        absent = old.replace(active=others.active, present=others.active)
        state = self.write(state, where_each(others.active, others.replace(id=ids), absent))

        own, agents = look_up_vehicles(self.tables, now.track, tick), state.agents
        away = jnp.sqrt((agents.x - own.x) ** 2 + (agents.y - own.y) ** 2 + 1e-12)
        measured = own.present & before.agents.active
        now = now.replace(
            shown=jnp.where(entered, track, now.shown),
            displacement=jnp.where(measured, away, now.displacement),
            on_record=jnp.where(before.agents.active, measured, now.on_record),
        )
        return self.remember(state, now)

    def judge(
        self, model: Model, before: State, state: State, verdict: Verdict
    ) -> tuple[State, Verdict]:
        """Ends episodes with the recording, and judges planning problems by their goal states."""
        now, agents = self.recall(state), state.agents
        tick = now.begin + state.tick
        verdict = verdict.replace(truncated=verdict.truncated | (tick >= now.until))
        if (goals := self.tables.goals) is None or (progress := state.missions) is None:
            return state, verdict
        row, reached = take(self.tables.goal_row, now.recording), verdict.reached_goal
        met = (
            now.posed & agents.active & goal_states.is_met(goals, row, before.agents, agents, tick)
        )
        progress = progress.replace(
            passed=jnp.where(met, progress.total, progress.passed),
            strayed=progress.strayed | now.posed & reached,
        )
        verdict = verdict.replace(reached_goal=jnp.where(now.posed, met, reached))
        return state.replace(missions=progress), verdict

    def respawn(self, model: Model, state: State, key: PRNGKeyArray, started: Flags) -> State:
        """Where agents draw their tracks, moves each new one to a track that is on the road now."""
        replay, now, others = self.tables, self.recall(state), self.read(state)
        tick, on_offer = now.begin + state.tick, others.active & ~now.driven
        wants = started & take(replay.draws, now.recording)
        row, found = draw_rows(
            replay, jnp.where(on_offer, now.shown, -1), tick, get_seed(key), wants
        )
        track = jnp.where(found, take(now.shown, row), -1)
        own, last = (look_up_vehicles(replay, track, x) for x in (tick, jnp.int32(FOR_EVER)))
        state = _take_fields(state, found, own, TAKEN_OVER + POSE)
        state = assign_missions(model, state, Start(goal_x=last.x, goal_y=last.y), found)
        if state.missions is not None and state.missions.to_go is not None:
            to_go = jnp.where(found, measure_to_go(replay, track, tick), state.missions.to_go)
            state = state.replace(missions=state.missions.replace(to_go=to_go))
        is_taken = on_offer & (now.shown[:, None] == track[None]).any(axis=1)
        stays = others.active & ~is_taken
        state = self.write(state, others.replace(active=stays, present=others.present & ~is_taken))
        now = now.replace(
            until=jnp.where(started, now.begin + state.last_tick, now.until),
            track=jnp.where(started, track, now.track),
            displacement=jnp.where(started, 0, now.displacement),
            on_record=jnp.where(started, found, now.on_record),
            posed=now.posed & ~started,
            taken=jnp.where(is_taken, now.shown, now.taken),
        )
        return self.remember(state, now)

    def _make_drivers(self, model: Model, vehicles: Vehicles, track: Indices) -> Drivers:
        drivers = make_default_drivers(model, vehicles)
        factor = jnp.where(track >= 0, take(self.tables.tracks.speed_factor, track), 1)
        return drivers.replace(style=drivers.style.replace(speed_factor=factor))

    def _react(
        self,
        model: Model,
        before: State,
        state: State,
        recorded: Vehicles,
        track: Indices,
        is_new: Flags,
    ) -> tuple[Vehicles, Drivers, Flags]:
        """Returns the road users and their drivers, and which the rules drive on the next tick."""
        replay, now, old, lent = (
            self.tables,
            self.recall(before),
            self.read(before),
            self.find_lent(before),
        )
        moved, drivers, gone = self.drive(model, before, state)
        moved = moved.replace(destination=self.reroute(model, before, moved, track))
        driven = now.driven & old.active & ~gone & ~is_new  # a row is given up to its next track

        # Those that follow the recording never meet, so only the others can be in the way.
        others = jax.lax.stop_gradient(self.write(state, moved.replace(active=driven)).vehicles)
        gaps, is_agent = (
            reactions.measure_gaps(recorded, others),
            np.arange(len(others.x))[None] < state.layout.agents,
        )
        blocks = reactions.is_touched(gaps)
        heeded = is_agent | (gaps.ahead > 0) & (jnp.abs(gaps.left) < gaps.width)
        alarms = heeded & (gaps.ahead**2 + gaps.left**2 < replay.reactive**2)
        if self.is_mixed:
            close, tick = reactions.is_too_close(gaps, recorded.speed), now.begin + state.tick
            on_course = reactions.is_on_course(replay, track, tick, gaps, others, model.dt)
            blocks |= close & ~is_agent
            alarms |= (close & (gaps.ahead > 0) | on_course) & ~is_agent
        blocked, alarmed = ((x & others.active[None]).any(axis=1) for x in (blocks, alarms))
        enters = ~blocked & ~old.active & ~lent
        replayed = recorded.active & jnp.where(is_new, enters, old.active & ~now.driven)
        switches = replayed & reactions.can_be_driven(replay, track, recorded)
        switches &= alarmed | (replay.reactive == np.inf)

        planned = self.read_plan(state).drivers.replace(leaving=jnp.full_like(track, -1))
        drivers = where_each(driven, drivers, planned)
        drivers = where_each(is_new, self._make_drivers(model, recorded, track), drivers)
        vehicles = where_each(driven, moved, recorded.replace(active=replayed, present=replayed))
        return vehicles.replace(present=vehicles.active), drivers, driven | switches | lent


def _take_fields(state: State, which: Flags, recorded: Vehicles, names: Iterable[str]) -> State:
    """Returns the state with these fields of some agents as they are in `recorded`."""
    agents = state.agents
    return state.replace_agents(
        **{x: jnp.where(which, getattr(recorded, x), getattr(agents, x)) for x in names}
    )
