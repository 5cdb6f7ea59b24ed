"""One decision of one world: its ticks, and then what the agents see."""

from typing import Any, Protocol, Self, TypeVar

import jax
import jax.numpy as jnp

from jaxsim.errors import InputError
from jaxsim.ops import Flags, checking_shapes, repeat, stage
from jaxsim.ops.entities import drop_hidden
from jaxsim.signals import red_lights
from jaxsim.sim import controls, events, missions, observing, rewards
from jaxsim.sim.events import Events, Travel
from jaxsim.sim.groups import EVERYONE, ByGroup, Turn
from jaxsim.sim.model import Model, Verdict, check_part
from jaxsim.sim.reset import route_agents
from jaxsim.sim.timestep import Outcome, TimeStep
from jaxsim.state import State
from jaxsim.vehicles.following import STILL_SPEED

SPEEDING = 1.2  # times the limit


def tick(
    model: Model, before: State, command: ByGroup, opens: Flags, closes: Flags
) -> tuple[State, Outcome]:
    """Advances the world by `model.dt` seconds, and judges what happened.

    Args:
        command: What each agent's action space is to carry out.
        opens: The agents whose decision period begins with this tick.
        closes: Those whose period ends with it.
    """
    model = model.apply_speed_signs(before)
    state = move_agents(model, before, command, opens)
    for part in model.parts:
        state = check_part(part, "step", state, part.step(model, before, state))
    state = advance_signals(model, before, state.replace(plan=None))
    travel = events.measure_travel(model.road, before.agents, state.agents, model.dt)
    state, verdict = update_routes(model, before, state, travel)
    state, happened = detect_events(model, before, state, travel, verdict)
    state, verdict = end_episodes(model, state, happened, verdict, closes)
    return state, score(model, before, command, state, happened, verdict)


def move_agents(model: Model, before: State, command: ByGroup, opens: Flags) -> State:
    """Drives the agents for a tick, and moves the clocks on."""
    state, acting = controls.drive_agents(model, before, command), before.agents.active
    # One that has finished stays in sight until it has had its last observation. The test of
    # `steps` always holds, but saves a GPU the kernel that would copy `acting`.
    present = acting & (before.steps >= 0) | state.agents.present & ~opens
    still = jnp.where(jnp.abs(state.agents.speed) < STILL_SPEED, before.still + 1, 0)
    return state.replace_agents(present=present).replace(
        tick=before.tick + 1,
        steps=jnp.where(acting & opens, before.steps + 1, before.steps),
        still=jnp.where(acting, still, before.still),
    )


def advance_signals(model: Model, before: State, state: State) -> State:
    """Moves the traffic signals on. Their detectors see where the road users have got to."""
    if model.signals is None:
        return state
    now = before.replace(signals=state.signals)  # a hook may have changed a phase
    return state.replace(signals=model.signals.advance(model.road.tables, now, state.vehicles))


@stage("lookup")
def update_routes(
    model: Model, before: State, state: State, travel: Travel
) -> tuple[State, Verdict]:
    """Counts the stops that the agents passed, and points each agent at its next one.

    Returns:
        The state, and the verdict of the parts, which says who reached a goal on this tick.
    """
    tables, nobody = model.road.tables, jnp.zeros_like(state.agents.active)
    verdict = Verdict(reached_goal=nobody, terminated=nobody, truncated=nobody)
    if model.missions is not None:
        missed = missions.has_missed_turn(tables, travel.path, state.agents)
        state = state.replace_agents(missed_turn=missed)
        so_far = before.replace(missions=state.missions)
        progress, reached = missions.advance_missions(
            tables, model.missions, model.goals, so_far, state.agents, *travel
        )
        state, verdict = state.replace(missions=progress), verdict.replace(reached_goal=reached)
    for part in model.parts:
        match part.judge(model, before, state, verdict):
            case (found, Verdict() as verdict):
                state = check_part(part, "judge", state, found)
            case _:
                raise InputError(
                    f"the judge of {part.name!r} must return the state and the verdict"
                )
        with checking_shapes(f"the verdict of {part.name!r} needs a bool for each agent") as chex:
            chex.assert_shape(jax.tree.leaves(verdict), nobody.shape)
            chex.assert_type(jax.tree.leaves(verdict), jnp.bool_)
    return route_agents(model, state), verdict


def detect_events(
    model: Model, before: State, state: State, travel: Travel, verdict: Verdict
) -> tuple[State, Events]:
    """Returns the state with the stop lines that are yet to be judged, and this tick's events."""
    road, ran_red = model.road, jnp.zeros_like(verdict.reached_goal)
    if model.signals is not None:
        lines, lane = model.signals.stop_lines, state.agents.lane
        with stage("events"):
            ran_red, crossed = red_lights.judge(
                road.tables, lines, before, lane, *travel, verdict.reached_goal
            )
        state = state.replace(crossed=crossed)
    # On a closed map it is never true. As a constant, it would cost a GPU a kernel of its own.
    leaves = jnp.zeros_like(ran_red) if state.missions is None else state.missions.passed < 0
    if road.traits.is_open:
        leaves = events.is_leaving_map(road, before.agents, state.missions, travel)
    known = {"red_light": ran_red, "reached_goal": verdict.reached_goal, "left_map": leaves}
    patience = max(1, round(model.not_moving_time / model.dt))
    return state, events.detect(road, before, state, known, patience)


def end_episodes(
    model: Model, state: State, happened: Events, verdict: Verdict, closes: Flags
) -> tuple[State, Verdict]:
    """Stops the agents whose episodes are over, and says who is terminated and who is truncated."""
    acting = state.agents.active
    if state.missions is not None:  # a goal that is followed by another ends nothing
        is_last = state.missions.passed >= state.missions.total
        happened = happened.replace(reached_goal=happened.reached_goal & is_last)
    terminated = verdict.terminated & acting
    for name in (name for name in model.endings if name != "left_map"):
        terminated |= getattr(happened, name)
    over = (state.steps >= model.max_steps.array) | verdict.truncated
    truncated = acting & ~terminated & (over & closes | happened.left_map)
    state = state.replace_agents(active=acting & ~terminated & ~truncated)
    return state, verdict.replace(terminated=terminated, truncated=truncated)


def score(
    model: Model, before: State, command: ByGroup, state: State, happened: Events, ended: Verdict
) -> Outcome:
    """Returns the rewards of a tick, with its events and its endings."""
    terms, agents = rewards.weigh_terms(model, before, command, state, happened), state.agents
    reward = sum(terms.values(), jnp.zeros_like(agents.x))
    speeds = (agents.lane >= 0) & (jnp.abs(agents.speed) > SPEEDING * agents.speed_limit)
    lapses = (happened.wrong_way, before.agents.active & speeds)
    seconds = (jnp.where(lapse, jnp.float32(model.dt), 0) for lapse in lapses)
    return Outcome(reward, terms, ended.terminated, ended.truncated, happened, *seconds)


class Monitor(Protocol):
    """A pytree that takes measurements on every tick, between the decisions too."""

    def update(self, model: Model, before: State, state: State, outcome: Outcome) -> Self:
        """Returns the measurements with one more tick in them."""


AnyMonitor = TypeVar("AnyMonitor", bound=Monitor | None)


def advance(
    model: Model, state: State, action: ByGroup, monitor: AnyMonitor
) -> tuple[State, Outcome, Flags, AnyMonitor]:
    """Runs the ticks of one decision, without the sensors.

    Returns:
        The state, the outcome of all the ticks, which agents a hook has started, and the
        `monitor` after it has seen each tick.
    """
    memory, command = controls.decide(model, state, action)
    return carry_out(model, state.replace(memory=memory), command, monitor)


def carry_out(
    model: Model, state: State, command: ByGroup, monitor: AnyMonitor
) -> tuple[State, Outcome, Flags, AnyMonitor]:
    """Does the rest of `advance`, once the actions have become commands."""
    everyone = jnp.ones(model.layout.agents, bool)

    def watch_tick(before: State, monitor: Any, *how: Any) -> tuple[State, Outcome, AnyMonitor]:
        state, outcome = tick(model, before, *how)
        return state, outcome, monitor and monitor.update(model, before, state, outcome)

    def add_tick(number: jax.Array, now: tuple[State, Outcome, AnyMonitor]) -> Any:
        opens, closes = (everyone & (number == end) for end in (0, model.decision_period - 1))
        held = controls.hold_commands(model, now[0], command, opens)
        state, outcome, monitor = watch_tick(now[0], now[2], held, opens, closes)
        return state, now[1].add(outcome), monitor

    if model.decision_period == 1:
        state, outcome, monitor = watch_tick(state, monitor, command, everyone, everyone)
    else:
        start = (state, model.make_empty_outcome(), monitor)
        state, outcome, monitor = repeat(add_tick, start, model.decision_period)
    state, started = end_step(model, state, outcome, everyone)
    return state, outcome, started, monitor


def end_step(model: Model, state: State, outcome: Outcome, due: Flags) -> tuple[State, Flags]:
    """Shows each part how the decisions turned out, and says which agents they have started."""
    before = state
    for part in model.parts:
        state = check_part(part, "end_step", state, part.end_step(model, state, outcome, due))
    if state.vehicles is before.vehicles:
        return state, jnp.zeros_like(due)
    started = state.agents.active & ~before.agents.active
    state = state.replace(steps=jnp.where(started, 0, state.steps))
    return controls.restart_controls(model, state, started), started


@stage("sensors")
def report(
    model: Model, state: State, outcome: Outcome, first: Flags, turn: Turn = EVERYONE
) -> tuple[State, TimeStep]:
    """Adds to an outcome what the agents of one turn now see and may do.

    Returns:
        The state with the sensors' stacks of frames moved on, and the time step.
    """
    model, groups, views, masks, frames = (
        model.apply_speed_signs(state),
        model.agent_groups,
        [],
        [],
        [],
    )
    for group in groups:
        view = observing.observe(model, state, group, None, turn, turn.take(group.take_rows(first)))
        views.append(view)
        masks.append(controls.mask_actions(model, state, group, drop_hidden(view.entities), turn))
        frames.append(turn.put(group.get_part(state.frames), view.frames))
    outcome, first, active = turn.take((outcome, first, state.agents.active))
    return state.replace(frames=groups.pack(frames)), TimeStep(
        **vars(outcome),
        obs=groups.pack([view.obs for view in views]),
        all_entities=groups.pack([view.entities for view in views]),
        action_mask=groups.pack(masks),
        first=first,
        active=active,
    )
