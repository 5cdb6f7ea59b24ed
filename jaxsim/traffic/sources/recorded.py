"""Road users that follow a recording, until an agent or the rules take their place."""

from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import PRNGKeyArray

from jaxsim.ops import Flags, Index, Indices, stage, take, where_each
from jaxsim.signals import programs
from jaxsim.sim import spawning, starts
from jaxsim.sim.model import Model, Verdict
from jaxsim.sim.reset import assign_missions, get_seed, route_agents
from jaxsim.sim.starts import Start
from jaxsim.sim.timestep import Outcome
from jaxsim.state import Drivers, State, Stops
from jaxsim.traffic.pilot import Pilot
from jaxsim.traffic.replay import goal_states, reactions, starting
from jaxsim.traffic.replay.resampling import FOR_EVER
from jaxsim.traffic.replay.tables import (
    ReplayTables,
    find_points,
    is_seen,
    look_up_schedule,
    look_up_vehicles,
)
from jaxsim.traffic.replay.take_over import (
    POSE,
    TAKEN_OVER,
    Replaying,
    cast_agents,
    draw_rows,
    measure_to_go,
    take_fields,
)
from jaxsim.traffic.sources.rule_based import RuleBasedSource, make_default_drivers, seat_agents
from jaxsim.vehicles.state import Vehicles


@dataclass(frozen=True, eq=False)
class TrackNames:
    """The ids of each map's tracks. JAX hashes it on every call, so the hash is cheap."""

    ids: tuple[tuple[str, ...], ...]
    most_recordings: int = 1  # of one map

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TrackNames) and (self is other or self.ids == other.ids)

    def __hash__(self) -> int:
        return len(self.ids)


class RecordedTraffic(RuleBasedSource):
    """The tracks of one recording in each world. Its own state is a `Replaying`."""

    tables: ReplayTables
    # Its vehicles share the road with those of other sources, or with hand-over zones.
    is_mixed: bool = struct.field(pytree_node=False)
    reactive: float = struct.field(pytree_node=False)  # metres from an agent; 0 for never
    names: TrackNames = struct.field(pytree_node=False)
    pilot: Pilot | None = None  # it drives its share of those that leave the recording
    keeps_clear: ClassVar[bool] = True
    cautious: ClassVar[bool] = True

    def has_long_vehicles(self) -> bool:
        return self.tables.long_vehicles

    def count_rows(self) -> tuple[int, int]:
        return self.tables.schedule.shape[1], self.tables.walkers.shape[1]

    def needs_plan(self) -> bool:
        return bool(self.reactive) or self.is_mixed

    def follows_rules(self, state: State) -> Flags:
        driven = self.recall(state).driven
        return driven if self.pilot is None else driven & ~self.pilot.find_seated(len(driven))

    def can_lend(self, state: State) -> Flags:
        own = self.read(state)
        return own.active & reactions.can_be_driven(self.tables, self.recall(state).shown, own)

    def prepare(
        self, model: Model, state: State, key: PRNGKeyArray, start: Start
    ) -> tuple[State, Start]:
        if state.layout.has_cast:
            now = starting.await_cast(self.tables, state.map, get_seed(key), start)
            state = state.replace(expected=jnp.asarray(now.next_track) >= 0)
        else:
            now, start = cast_agents(self.tables, state, get_seed(key), start)
        now = now.replace(posed=now.posed & (model.missions is not None))
        return self.remember(self.write(state, self._look_up(now.shown, now.begin)), now), start

    def reset(self, model: Model, state: State, key: PRNGKeyArray, start: Start) -> State:
        replay, now, has_cast = self.tables, self.recall(state), state.layout.has_cast
        own = look_up_vehicles(replay, now.track, now.begin)
        state = state if has_cast else take_fields(state, now.track >= 0, own, TAKEN_OVER)
        if state.missions is not None:
            aimless = ~starts.has_goal(start) if has_cast else now.aimless
            total = jnp.where(aimless, 0, state.missions.total)
            to_go = measure_to_go(replay, now.track, now.begin)
            state = state.replace(missions=state.missions.replace(total=total, to_go=to_go))
            state = route_agents(model, state)
        if has_cast:
            state = self._start_agents(model, state, jnp.ones_like(now.aimless), start)
        if model.signals is not None:  # the recorded drivers heeded the lights of their own time
            position = take(replay.recordings.cycle_positions, now.recording)
            position += programs.to_clock(now.begin, model.dt)
            signals = model.signals.start(model.road.tables, state.map, position)
            is_empty = take(replay.recordings.is_empty, now.recording)
            state = state.replace(signals=where_each(is_empty, state.signals, signals))
        if self.needs_plan():
            own = self.read(state)
            state = self.write_driven(state, own, self._make_drivers(model, own, now.shown))
        if self.pilot is not None:
            seats = self.pilot.start(model, state, self._find_goals(model, now))
            state = self.remember(state, self.recall(state).replace(seats=seats))
        last = jnp.maximum(take(replay.recordings.end, now.recording), now.until.max(initial=0))
        return state.replace(last_tick=last - now.begin)

    @stage("traffic")
    def step(self, model: Model, before: State, state: State) -> State:
        now, old = self.recall(before), self.read(before)
        tick = now.begin + state.tick
        track = look_up_schedule(self.tables, now.recording, tick)
        track = jnp.where(track == now.taken, -1, track)
        others = self._look_up(track, tick)
        is_new = (track >= 0) & (track != now.shown)
        if self.needs_plan():
            others, drivers, now = self._react(model, before, state, others, track, is_new)
            state = self.write_driven(state, others, drivers)
        entered = is_new & others.active & ~old.active
        ids = jnp.where(entered, spawning.renew_ids(old.id, state.layout), old.id)
        absent = old.replace(active=others.active, present=others.active)
        state = self.write(state, where_each(others.active, others.replace(id=ids), absent))

        own, agents = look_up_vehicles(self.tables, now.track, tick), state.agents
        away = jnp.sqrt((agents.x - own.x) ** 2 + (agents.y - own.y) ** 2 + 1e-12)
        measured = own.present & is_seen(self.tables, now.track, tick) & before.agents.active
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
        assert self.tables.goal_row is not None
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

    @stage("reset")
    def end_step(self, model: Model, state: State, outcome: Outcome, due: Flags) -> State:
        return self._start_agents(model, state, due) if state.layout.has_cast else state

    def respawn(self, model: Model, state: State, key: PRNGKeyArray, started: Flags) -> State:
        """Where agents draw their tracks, moves each new one to a track that is on the road now."""
        replay, now, others = self.tables, self.recall(state), self.read(state)
        tick, on_offer = now.begin + state.tick, others.active & ~now.driven
        wants = started & take(replay.recordings.draws, now.recording)
        row, found = draw_rows(
            replay, jnp.where(on_offer, now.shown, -1), tick, get_seed(key), wants
        )
        track = jnp.where(found, take(now.shown, row), -1)
        own, last = (look_up_vehicles(replay, track, x) for x in (tick, jnp.int32(FOR_EVER)))
        state = take_fields(state, found, own, TAKEN_OVER + POSE)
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

    def _start_agents(
        self, model: Model, state: State, due: Flags, start: Start | None = None
    ) -> State:
        state, now, started = starting.start_agents(model, self.tables, state, due, start)
        if state.drivers is not None:
            state = seat_agents(model, state, started)
        return self.remember(state, now)

    def _look_up(self, track: Indices, tick: Index) -> Vehicles:
        """Returns the tracks' vehicles. One in a gap is absent, unless vehicles may react."""
        found = look_up_vehicles(self.tables, track, tick)
        there = (
            found.active if self.needs_plan() else found.active & is_seen(self.tables, track, tick)
        )
        return found.replace(active=there, present=there)

    def _find_goals(self, model: Model, now: Replaying) -> Stops:
        last = find_points(self.tables, now.shown, jnp.int32(FOR_EVER))
        return starting.look_up_goals(model, self.tables, last)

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
    ) -> tuple[Vehicles, Drivers, Replaying]:
        """Returns the road users and their drivers, and which are `driven` on the next tick."""
        replay, now, old, lent = (
            self.tables,
            self.recall(before),
            self.read(before),
            self.find_lent(before),
        )
        moved, drivers, gone = self.drive(model, before, state)
        if self.pilot is not None:
            given = (now.seats, self._find_goals(model, now), now.driven & old.active)
            piloted, seats = self.pilot.drive(model, before, *given)
            seated, now = self.pilot.find_seated(len(gone)), now.replace(seats=seats)
            moved, gone = where_each(seated, piloted, (moved, gone))
            drivers = drivers.replace(leaving=jnp.where(seated, -1, drivers.leaving))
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
        alarms = heeded & (gaps.ahead**2 + gaps.left**2 < self.reactive**2)
        if self.is_mixed:
            close, tick = reactions.is_too_close(gaps, recorded.speed), now.begin + state.tick
            on_course = reactions.is_on_course(replay, track, tick, gaps, others, model.dt)
            blocks |= close & ~is_agent
            alarms |= (close & (gaps.ahead > 0) | on_course) & ~is_agent
        blocked, alarmed = ((x & others.active[None]).any(axis=1) for x in (blocks, alarms))
        enters = ~blocked & ~old.active & ~lent
        replayed = recorded.active & jnp.where(is_new, enters, old.active & ~now.driven)
        switches = replayed & reactions.can_be_driven(replay, track, recorded)
        switches &= alarmed | (self.reactive == np.inf)

        planned = self.read_plan(state).drivers.replace(leaving=jnp.full_like(track, -1))
        drivers = where_each(driven, drivers, planned)
        drivers = where_each(is_new, self._make_drivers(model, recorded, track), drivers)
        vehicles = where_each(driven, moved, recorded.replace(active=replayed, present=replayed))
        now = now.replace(driven=driven | switches | lent)
        return vehicles.replace(present=vehicles.active), drivers, now
