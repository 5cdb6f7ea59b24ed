"""Runs each group's action space and dynamics. `BoundActions` says what a command is."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxsim.actions.base import Agent
from jaxsim.ops import Flags, NamedArrays, checking_shapes, finish, join_rows, stage, where_each
from jaxsim.signals.red_lights import NOT_CROSSED
from jaxsim.sim import observing, spawning
from jaxsim.sim.groups import EVERYONE, ByGroup, Group, Turn
from jaxsim.sim.model import Model
from jaxsim.state import Motion, State
from jaxsim.vehicles import Vehicles, on_lanes
from jaxsim.vehicles.state import Intent

MOVED = ("x", "y", "heading", "speed", "acceleration", "steering")  # by a dynamics model


def start_controls(model: Model, agents: Vehicles) -> dict[str, Any]:
    """Returns the `memory`, `chassis` and `motion` of agents that have just been put down."""
    groups = model.agent_groups
    drawn = spawning.draw_parameters(model.params, groups, agents.turn_seed)
    memory = [jax.vmap(x.actions.space.initial_memory)(x.take_rows(agents)) for x in groups]
    chassis = groups.pack(
        [jax.vmap(x.dynamics.initial_chassis)(*x.take_rows((agents, drawn))) for x in groups]
    )
    motion, zero = None, jnp.zeros_like(agents.x)
    if model.keeps_motion:
        motion = Motion(**_measure_turning(model, agents, chassis), jerk=zero, lateral_jerk=zero)
    return {"memory": groups.pack(memory), "chassis": chassis, "motion": motion}


def restart_controls(model: Model, state: State, which: Flags) -> State:
    """Returns the state with the controls of some agents as they are at the start of an episode."""
    new = start_controls(model, state.agents)
    return state.replace(
        memory=where_by_group(model, which, new["memory"], state.memory),
        chassis=where_by_group(model, which, new["chassis"], state.chassis),
        motion=where_each(which, new["motion"], state.motion),
        still=jnp.where(which, 0, state.still),
        crossed=None if state.crossed is None else jnp.where(which, NOT_CROSSED, state.crossed),
    )


def where_by_group(model: Model, condition: Flags, chosen: ByGroup, otherwise: ByGroup) -> ByGroup:
    """Selects between two values that are held by group, with a `condition` for each agent."""
    return model.agent_groups.pack(
        [
            where_each(x.take_rows(condition), x.get_part(chosen), x.get_part(otherwise))
            for x in model.agent_groups
        ]
    )


@stage("control")
def decide(
    model: Model, state: State, action: ByGroup, turn: Turn = EVERYONE
) -> tuple[ByGroup, ByGroup]:
    """Returns every agent's memory after the decisions of one turn, and that turn's commands."""
    memories, commands = [], []
    for group in model.agent_groups:
        given = (
            _look(model, state, group, turn),
            group.actions.spec.clean(group.get_part(action)),
        )
        memory, command = _map_members(group.actions.decide, model, state, group, turn, *given)
        memories.append(turn.put(group.get_part(state.memory), memory))
        commands.append(command)
    return model.agent_groups.pack(memories), model.agent_groups.pack(commands)


def lapse_commands(model: Model, agents: Vehicles) -> ByGroup:
    """Returns the commands of agents that ask for nothing."""
    groups = model.agent_groups
    return groups.pack([jax.vmap(x.actions.lapse)(x.take_rows(agents)) for x in groups])


def hold_commands(model: Model, state: State, command: ByGroup, deciding: Flags) -> ByGroup:
    """Returns a tick's commands: as given for those `deciding`, and else repeated or lapsed."""
    if not model.actions_repeat:
        return where_by_group(model, deciding, command, lapse_commands(model, state.agents))
    held = [jax.vmap(x.actions.space.repeated)(x.get_part(command)) for x in model.agent_groups]
    return where_by_group(model, deciding, command, model.agent_groups.pack(held))


def drive_agents(model: Model, before: State, command: ByGroup) -> State:
    """Returns the state with the agents a tick further on, and their lanes found."""
    groups = model.agent_groups
    driven = [_drive_group(model, before, group, group.get_part(command)) for group in groups]
    vehicles, memory, chassis = zip(*driven, strict=True)
    agents = join_rows(*vehicles)
    state = before.replace_agents(**vars(agents))
    state = state.replace(memory=groups.pack(memory), chassis=groups.pack(chassis))
    if (old := before.motion) is None:
        return state
    turning = _measure_turning(model, agents, state.chassis)
    motion = Motion(
        **turning,
        jerk=(agents.acceleration - before.agents.acceleration) / model.dt,
        lateral_jerk=(turning["lateral_acceleration"] - old.lateral_acceleration) / model.dt,
    )
    return state.replace(motion=where_each(before.agents.active, motion, old))


def mask_actions(model: Model, state: State, group: Group, seen: Any, turn: Turn) -> NamedArrays:
    """Returns the action masks of one turn of a group, whose agents have `seen` these entities."""
    masks = _map_members(group.actions.mask, model, state, group, turn, seen)
    names = group.actions.spec.names[: len(masks)]
    return NamedArrays(zip(names, masks, strict=True), dict.fromkeys(names, 1))


def imitate(model: Model, state: State, intents: Intent, turn: Turn = EVERYONE) -> ByGroup:
    """Returns the actions of one turn that come closest to what each agent's driver wants."""
    parts = []
    for group in model.agent_groups:
        given = (_look(model, state, group, turn), turn.take(group.take_rows(intents)))
        parts.append(_map_members(group.actions.imitate, model, state, group, turn, *given))
    return model.agent_groups.pack(parts)


def _drive_group(model: Model, before: State, group: Group, command: Any) -> tuple[Any, ...]:
    """Runs one group's control, dynamics and lane lookup."""
    actions, agents = group.actions, group.take_rows(before.vehicles)
    old = (agents, group.get_part(before.memory), group.get_part(before.chassis))

    def advance(agent: Agent, chassis: Any, command: Any) -> tuple[Any, ...]:
        with stage("control"):
            control, memory = actions.control(agent, command, model.dt)
        with checking_shapes(f"the control of {type(actions.space).__name__}") as chex:
            chex.assert_rank([control.acceleration, control.steering], 0)
        with stage("dynamics"):
            vehicle, chassis = group.dynamics.advance(agent.vehicle, chassis, control, model.dt)
        with checking_shapes(f"the vehicle from {type(group.dynamics).__name__}") as chex:
            chex.assert_trees_all_equal_shapes(agent.vehicle, vehicle)
        followed = None if memory is None else actions.space.get_followed_lane(memory)
        return vehicle, memory, chassis, followed

    moved = _map_members(advance, model, before, group, EVERYONE, old[2], command)
    vehicles, memory, chassis, followed = moved
    if followed is not None:  # or a GPU would run the lane controller again in each later kernel
        vehicles = vehicles.replace(**finish({name: getattr(vehicles, name) for name in MOVED}))
    vehicles = on_lanes.track_lanes(model.road, before.map, agents, vehicles, followed, model.dt)
    return where_each(agents.active, (vehicles, memory, chassis), old)


def _map_members(
    method: Callable[..., Any], model: Model, state: State, group: Group, turn: Turn, *each: Any
) -> Any:
    """Calls `method(agent, ...)` for the members of a turn, each with its own row of `each`."""

    def call(vehicle: Vehicles, memory: Any, *own: Any) -> Any:
        return method(Agent(model.road, state, vehicle, memory), *own)

    members = turn.take((group.take_rows(state.vehicles), group.get_part(state.memory)))
    return jax.vmap(call)(*members, *each)


def _look(model: Model, state: State, group: Group, turn: Turn) -> NamedArrays | None:
    """Returns the entities that a turn's agents see, if their action space reads them."""
    reads = group.actions.space.reads_entities
    return observing.observe_entities(model, state, group, turn) if reads else None


def _measure_turning(model: Model, agents: Vehicles, chassis: ByGroup) -> dict[str, Any]:
    groups = model.agent_groups
    parts = [jax.vmap(x.dynamics.turning)(x.take_rows(agents), x.get_part(chassis)) for x in groups]
    return vars(join_rows(*parts))
