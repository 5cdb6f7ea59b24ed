"""`HostEnv`: one world on the host, with ids and labels in place of indices."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from operator import itemgetter
from textwrap import indent
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from jaxsim.actions import entity_labels
from jaxsim.actions.entity_labels import Part
from jaxsim.envs.env import Env, check_self_contained
from jaxsim.errors import InputError
from jaxsim.ops import EntitySet, make_key
from jaxsim.sim.groups import ByGroup, Group
from jaxsim.sim.observing import get_entity_type
from jaxsim.sim.starts import Start
from jaxsim.sim.timestep import TimeStep
from jaxsim.state import State


@dataclass(frozen=True)
class Observation:
    """What one agent sees and may do, and what its last decision brought. Try printing it."""

    id: int  # of its vehicle
    entities: dict[str, EntitySet]
    features: dict[str, np.ndarray]  # of the sensors that give no entities
    # For each head: the allowed labels or entities, or with several actors, those of each.
    options: dict[str, Any]
    reward: float
    events: tuple[str, ...]
    terminated: bool
    truncated: bool
    parts: list[Part] = field(repr=False)

    def __str__(self) -> str:
        endings = [name for name in ("terminated", "truncated") if getattr(self, name)]
        title = f"vehicle {self.id}: reward {self.reward:.4g}"
        lines = [", ".join([title, *self.events, *endings])]
        for kind, entities in self.entities.items():
            table = "\n" + indent(str(entities), "  ") if entities.mask.any() else " none"
            lines.append(f"{kind}:{table}")
        for name, x in self.features.items():
            lines.append(f"{name}: {float(x):g}" if x.ndim == 0 else f"{name}: {x.dtype}{x.shape}")
        return "\n".join([*lines, *(f"> {part}" for part in self.parts)])


class HostEnv:
    """For trying a task by hand, and for scripted drivers. Agents go by their index.

    `state` and `ts` are those of the env beneath, and a policy can be run on them.
    """

    state: State
    ts: TimeStep

    def __init__(self, env: Env) -> None:
        if not isinstance(env, Env):
            raise InputError(f"HostEnv takes one env from jaxsim.make, not a {type(env).__name__}")
        self.env = check_self_contained(env)
        self._seen: dict[int, Observation] | None = None

    def reset(
        self, seed: int | PRNGKeyArray = 0, start: Start | dict | None = None
    ) -> dict[int, Observation]:
        """Starts a new world from a seed or a key, and returns what each agent sees."""
        key = make_key(seed) if isinstance(seed, int | np.integer) else seed
        return self._shown(*self.env.reset(key, start))

    def step(self, actions: Mapping[int, Mapping[str, Any]]) -> dict[int, Observation]:
        """Takes `{agent: {head: label, entity or number}}`, and gives the agents that are there.

        A head with several actors takes `{actor: ...}`. Whatever is left out is neutral.
        """
        indices = self.to_indices(actions)
        return self._shown(*self.env.step(self.state, indices))

    def to_indices(self, actions: Mapping[int, Mapping[str, Any]]) -> ByGroup:
        """Returns labelled actions as the array that `env.step` takes in the current state."""
        acting = {agent: seen.parts for agent, seen in self._current().items() if seen.parts}
        if not isinstance(actions, Mapping):
            raise InputError("give the actions as {agent: {head: choice}}")
        for agent in (agent for agent in actions if agent not in acting):
            raise InputError(f"agent {agent!r} cannot act now; those that can are {list(acting)}")
        rows = [self._neutral(group) for group in self.env.model.agent_groups]
        for group, action in zip(self.env.model.agent_groups, rows, strict=True):
            for agent in (agent for agent in group.rows if agent in actions):
                try:
                    given = entity_labels.to_indices(acting[agent], actions[agent])
                except InputError as error:
                    raise InputError(f"agent {agent}: {error}") from None
                action[agent - group.rows.start, list(given)] = list(given.values())
        return self.env.model.agent_groups.pack(rows)

    def to_labels(self, action: ByGroup) -> dict[int, dict[str, Any]]:
        """Undoes `to_indices`, to show what a policy has chosen."""
        action, seen = jax.device_get(self.env.model.agent_groups.check(action)), self._current()
        return {
            agent: entity_labels.to_labels(seen[agent].parts, row)
            for group in self.env.model.agent_groups
            for agent, row in zip(group.rows, group.get_part(action), strict=True)
            if agent in seen and seen[agent].parts
        }

    def _current(self) -> dict[int, Observation]:
        if self._seen is None:
            raise InputError("call reset first")
        return self._seen

    def _neutral(self, group: Group) -> np.ndarray:
        return np.array(jax.vmap(group.actions.neutral)(group.take_rows(self.state.vehicles)))

    def _shown(self, state: State, ts: TimeStep) -> dict[int, Observation]:
        self.state, self.ts = state, ts
        ts, entities, ids, present = jax.device_get(
            (ts, ts.entities, state.vehicles.id, state.vehicles.present)
        )
        self._seen = {
            agent: _observation(ts, entities, group, agent, int(ids[agent]))
            for group in self.env.model.agent_groups
            for agent in group.rows
            if present[agent]
        }
        return dict(self._seen)


def _observation(ts: TimeStep, entities: ByGroup, group: Group, agent: int, id: int) -> Observation:
    own = tuple(group.get_part(x) for x in (ts.obs, ts.action_mask, entities))
    obs, masks, seen = jax.tree.map(itemgetter(agent - group.rows.start), own)
    typed = {name for name, sensor in group.sensors if seen and get_entity_type(sensor)}
    parts = entity_labels.list_parts(group.actions, seen, list(masks.values()))
    parts = parts if ts.active[agent] else []
    return Observation(
        id=id,
        entities=dict(seen or {}),
        features={key: x for key, x in obs.items() if key.partition(".")[0] not in typed},
        options=entity_labels.group_by_head((part, part.options) for part in parts),
        reward=float(ts.reward[agent]),
        events=tuple(name for name, happened in vars(ts.events).items() if happened[agent]),
        terminated=bool(ts.terminated[agent]),
        truncated=bool(ts.truncated[agent]),
        parts=parts,
    )
