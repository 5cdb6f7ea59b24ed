"""One step of one world."""

from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp

from jaxsim.arrays import Flags, take, where_each
from jaxsim.envs import (
    background,
    drawn_traffic,
    events,
    handover,
    missions,
    observing,
    timetabled_traffic,
)
from jaxsim.envs.rewards import Actions, RewardTerm
from jaxsim.envs.timestep import Outcome, TimeStep
from jaxsim.errors import InputError
from jaxsim.traffic import signals
from jaxsim.vehicles import Vehicles, bicycle, on_lanes
from jaxsim.world import Missions, State

if TYPE_CHECKING:
    from jaxsim.envs.env import Env


def advance(env: "Env", before: State, action: Actions) -> tuple[State, Outcome, Flags]:
    """A step without its sensors. Also says which agents have been handed a car."""
    action, acting = env.action_spec.cleaned(action), before.agents.active
    agents, memory = _agents_moved(env, before, action)
    agents, plans, reached = _agents_routed(env, before, agents)
    vehicles, drivers, demand = agents, None, None
    if before.drivers is not None:
        vehicles, drivers, demand = background.advanced(env, before, agents)
    still = jnp.where(jnp.abs(agents.speed) < events.STILL_SPEED, before.still + 1, 0)
    after = before.replace(
        tick=before.tick + 1,
        vehicles=vehicles,
        steps=jnp.where(acting, before.steps + 1, before.steps),
        still=jnp.where(acting, still, before.still),
        memory=memory,
        signals=before.signals
        and signals.advanced(env.road.tables, before.map, before.signals, env.dt),
        drivers=drivers,
        missions=plans,
        demand=demand,
    )
    happened = events.detect(
        env.road, before, after, reached, max(1, round(env.not_moving_time / env.dt))
    )
    terminated, truncated = _endings(env, after, happened)
    active = vehicles.active.at[: len(acting)].set(acting & ~terminated & ~truncated)
    after = after.replace(vehicles=vehicles.replace(active=active))

    terms = {
        name: jnp.where(
            acting,
            env.params.reward[name] * _amount(name, term, before, action, after, happened),
            0,
        )
        for name, term in env.reward_terms
    }
    reward = sum(terms.values(), jnp.zeros(env.num_agents, jnp.float32))
    first = jnp.zeros_like(acting)
    if env.roles.handover:
        after, first = handover.exchanged(env, after, terminated, truncated)
    return after, Outcome(reward, terms, terminated, truncated, happened), first


def report(env: "Env", state: State, outcome: Outcome, first: Flags) -> TimeStep:
    """Adds what the agents now see and may do."""
    return TimeStep(
        **vars(outcome),
        obs=observing.observe(env.road, state, env.sensors, observing.selected(env.sensors, None)),
        action_mask=observing.action_mask(env.road, state, env.action_space),
        first=first,
        active=state.agents.active,
    )


def _agents_moved(env: "Env", before: State, action: Actions) -> tuple[Vehicles, Any]:
    """Control, dynamics and lane lookup."""
    agents, space = before.agents, env.action_space
    to_control = jax.vmap(space.to_control, (None, 0, 0, 0, None))
    control, memory = to_control(env.road, agents, before.memory, action, env.dt)
    moved = bicycle.advance(agents, control, env.dt)
    followed = jax.vmap(space.lane_followed)(memory) if memory is not None else None
    moved = on_lanes.with_lanes(env.road, before.map, agents, moved, followed, env.dt)
    moved, memory = where_each(agents.active, (moved, memory), (agents, before.memory))
    return moved.replace(present=agents.active), memory


def _agents_routed(
    env: "Env", before: State, agents: Vehicles
) -> tuple[Vehicles, Missions | None, Flags]:
    """Also says who has reached a goal."""
    tables, roles = env.road.tables, env.roles
    plans, reached, destination = before.missions, jnp.zeros_like(agents.active), agents.destination
    if plans is not None and env.itineraries is not None:
        agents = agents.replace(missed_turn=missions.missed_turn(tables, before.agents, agents))
        plans, reached = missions.advanced(
            tables, env.itineraries, env.goals, plans, agents, before.tick, env.dt
        )
        destination = missions.routed(tables, env.itineraries, plans, agents)
    if before.borrowed is not None and env.supply is not None:  # a borrowed car keeps its route
        if env.supply.timetable is None or before.demand is None:
            own = drawn_traffic.rerouted(env, agents, before.tick)
        else:
            row = take(
                before.demand.departure,
                jnp.pad(before.borrowed - roles.agents, (roles.starters, 0)),
            )
            own = timetabled_traffic.rerouted(
                env, agents, take(env.supply.timetable.departures.last_road, row)
            )
        destination = jnp.where(
            jnp.arange(roles.agents, dtype=jnp.int32) < roles.starters, destination, own
        )
    return agents.replace(destination=destination), plans, reached


def _endings(env: "Env", after: State, happened: events.Events) -> tuple[Flags, Flags]:
    """Who is terminated, and who is truncated."""
    terminated = jnp.zeros_like(happened.collision)
    if (plans := after.missions) is not None:
        happened = happened.replace(
            reached_goal=happened.reached_goal & (plans.passed >= plans.total)
        )
    for name in env.endings:
        terminated |= getattr(happened, name)
    over = after.steps >= env.max_steps
    if env.roles.handover:
        over |= handover.leaving(env.handover, env.road.tables, after)
    return terminated, after.agents.active & ~terminated & over


def _amount(name: str, term: RewardTerm, before: State, *rest: Any) -> jax.Array:
    amount = jnp.asarray(term(before, *rest))
    if amount.shape not in ((), before.steps.shape):
        raise InputError(
            f"reward term {name!r} gave shape {amount.shape}, not {before.steps.shape}"
        )
    return amount.astype(jnp.float32)
