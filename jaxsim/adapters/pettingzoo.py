"""PettingZoo's parallel API."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxsim.errors import InputError, needing_extra, unknown_name

with needing_extra("pettingzoo"):
    from gymnasium import spaces
    from gymnasium.utils import EzPickle, seeding
    from pettingzoo import ParallelEnv

from jaxsim.adapters import arguments, reports
from jaxsim.adapters.reports import ACTIVE, TERMINATED, TRUNCATED, Report
from jaxsim.adapters.spaces import WIDEST, Spaces
from jaxsim.envs import Env, Start, TimeStep
from jaxsim.envs.arguments import check_start
from jaxsim.envs.env import as_env
from jaxsim.sim import controls
from jaxsim.sim.episodes import Episodes
from jaxsim.sim.groups import ByGroup
from jaxsim.state import State

__all__ = ["parallel_env"]

ByAgent = dict[str, Any]
World = tuple[State, Episodes]
STATE_FIELDS = ("x", "y", "heading", "speed", "length", "width", "present")


def parallel_env(source: Any, **overrides: Any) -> "ParallelDriving":
    """Returns a PettingZoo env from an `Env` or `make`'s arguments, `render_mode` and `flat`."""
    return ParallelDriving(source, **overrides)


class ParallelDriving(ParallelEnv[str, Any, Any], EzPickle):
    """Gives each agent one episode between resets. Those of a hand-over zone join later."""

    metadata: dict[str, Any] = {  # noqa: RUF012
        "name": "jaxsim_v0",
        "render_modes": arguments.RENDER_MODES,
        "is_parallelizable": True,
    }

    def __init__(
        self, source: Any, *, render_mode: str | None = None, flat: bool = True, **overrides: Any
    ) -> None:
        EzPickle.__init__(self, source, render_mode=render_mode, flat=flat, **overrides)
        self.render_mode, self._flat = arguments.check_render_mode(render_mode), flat
        self.scenario = env = as_env(source, overrides)
        if not env.num_agents:
            raise InputError("PettingZoo needs agents, and this scenario has none")
        self.metadata = self.metadata | {"render_fps": 1 / (env.dt * env.decision_period)}
        self._spaces = [Spaces(group, flat) for group in env.model.agent_groups]
        self._places = {
            f"{group.name or 'agent'}_{member}": (number, member)
            for number, group in enumerate(env.model.agent_groups)
            for member in range(len(group.rows))
        }
        self.possible_agents, self.agents = list(self._places), list[str]()
        own = {agent: self._spaces[number] for agent, (number, _) in self._places.items()}
        self.observation_spaces = {agent: x.observation_space() for agent, x in own.items()}
        self.action_spaces = {agent: x.action_space() for agent, x in own.items()}
        self.state_space = spaces.Box(-WIDEST, WIDEST, (env.model.layout.total, len(STATE_FIELDS)))
        self._random, _ = seeding.np_random()
        self._world: World | None = None
        self._finished: set[str] = set()

    @property
    def world(self) -> State:
        if self._world is None:
            raise InputError("call reset first")
        return self._world[0]

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[self._check_agent(agent)]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[self._check_agent(agent)]

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        """Returns the first observations and infos. `options` may hold `Env.reset`'s `start`."""
        env, (start,) = self.scenario, arguments.read_options(options, "start")
        if seed is not None:
            self._random, _ = seeding.np_random(seed)
        start = check_start(env.model, start)
        self._world, told = _reset(env, arguments.draw_key(self._random), start, self._flat)
        self.agents, self._finished = [], set()
        obs, *_, infos = self._to_result(told)
        return obs, infos

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        if not isinstance(actions, Mapping):
            raise InputError(f"actions are a dict by agent, not a {type(actions).__name__}")
        if self._world is None:
            raise InputError("call reset first")
        given = set(map(self._check_agent, actions))
        for agent in (x for x in self.agents if x not in given):
            raise InputError(f"{agent} has no action")
        return self._to_result(self._advance(actions)) if self.agents else ({}, {}, {}, {}, {})

    def state(self) -> Float[np.ndarray, "vehicles fields"]:
        """Returns `STATE_FIELDS` of every vehicle, for a critic, with zeros for the absent."""
        vehicles = self.world.vehicles
        table = np.stack([np.asarray(getattr(vehicles, x), np.float32) for x in STATE_FIELDS], 1)
        return table * table[:, -1:]

    def render(self) -> Any:
        from jaxsim.viz import render

        return render(self.scenario.road, self.world) if self.render_mode else None

    def _check_agent(self, agent: Any) -> str:
        if not isinstance(agent, str) or agent not in self._places:
            raise unknown_name("agent", agent, self._places)
        return agent

    def _advance(self, actions: ByAgent) -> list[Report]:
        env = self.scenario
        parts = [np.tile(g.actions.spec.neutral, (len(g.rows), 1)) for g in env.model.agent_groups]
        for agent in self.agents:
            number, member = self._places[agent]
            try:
                parts[number][member] = self._spaces[number].read_action(actions[agent])
            except InputError as error:
                raise InputError(f"{agent}: {error}") from None
        finished = np.array([agent in self._finished for agent in self._places])
        action = env.model.agent_groups.pack(parts)
        self._world, told = _step(env, self._world, action, finished, self._flat)
        return told

    def _to_result(self, told: list[Report]) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        """Returns the five dicts of a step. If nobody can act, it runs on until somebody can."""
        rows = self._update_agents(told)
        while not self.agents and self._is_awaiting_car():
            rows |= self._update_agents(self._advance({}))
        env, spaces_of = self.scenario, {x: self._spaces[self._places[x][0]] for x in rows}
        return (
            {agent: x.obs for agent, x in rows.items()},
            {agent: float(x.rewards[0]) for agent, x in rows.items()},
            {agent: bool(x.flags[TERMINATED]) for agent, x in rows.items()},
            {agent: bool(x.flags[TRUNCATED]) for agent, x in rows.items()},
            {agent: x.to_info(env, spaces_of[agent]) for agent, x in rows.items()},
        )

    def _update_agents(self, told: list[Report]) -> dict[str, Report]:
        """Updates `agents`, and returns the reports of those that have just acted or joined."""
        told, acted = reports.copy_to_host(told), set(self.agents)
        rows = {
            agent: told[number].get_row(member)
            for agent, (number, member) in self._places.items()
            if agent in acted
            or (told[number].flags[member, ACTIVE] and agent not in self._finished)
        }
        self._finished |= {agent for agent, x in rows.items() if x.flags[:ACTIVE].any()}
        self.agents = [agent for agent in rows if agent not in self._finished]
        return rows

    def _is_awaiting_car(self) -> bool:
        env = self.scenario
        if env.model.layout.has_cast:
            waits = zip(self._places, np.asarray(self.world.expected), strict=True)
            return any(expected and agent not in self._finished for agent, expected in waits)
        if env.model.layout.starters or len(self._finished) == env.num_agents:
            return False
        return int(self.world.tick) < env.max_steps * env.decision_period


@partial(jax.jit, static_argnames="flat")
def _reset(env: Env, key: PRNGKeyArray, start: Start, flat: bool) -> tuple[World, list[Report]]:
    return _make_reports(env, *env.reset(key, start), Episodes.create((env.num_agents,)), flat)


@partial(jax.jit, static_argnames="flat")
def _step(
    env: Env, world: World, action: ByGroup, finished: Bool[Array, " agents"], flat: bool
) -> tuple[World, list[Report]]:
    before, episodes = world
    if env.model.layout.handover:  # a zone goes on handing cars to agents that have finished
        action = controls.where_by_group(env.model, finished, env.autopilot(before), action)
    if before.expected is not None:  # an agent never comes back, so it drives only one track
        before = before.replace(expected=before.expected & ~finished)
    state, ts = env.step(before, action)
    episodes = episodes.update(env.model, before.agents.active, state, ts, ts.first)
    return _make_reports(env, state, ts, episodes, flat)


def _make_reports(
    env: Env, state: State, ts: TimeStep, episodes: Episodes, flat: bool
) -> tuple[World, list[Report]]:
    told = [Report.of(Spaces(group, flat), ts, episodes) for group in env.model.agent_groups]
    return (state, episodes), told
