"""Gymnasium's `Env` and `VectorEnv`. Importing this registers the built-in scenarios."""

import sys
from collections.abc import Callable
from functools import partial
from operator import itemgetter
from types import FrameType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Num, PRNGKeyArray, UInt8

from jaxsim import config
from jaxsim.errors import InputError, needing_extra, unknown_name

with needing_extra("gymnasium"):
    import gymnasium
    from gymnasium.utils import EzPickle
    from gymnasium.vector import AutoresetMode, VectorEnv
    from gymnasium.vector.utils import batch_space

from jaxsim.adapters import arguments, reports
from jaxsim.adapters.reports import FIRST_EVENT, FLAGS, SUCCESS, TERMINATED, TRUNCATED, Report
from jaxsim.adapters.spaces import Spaces
from jaxsim.envs import Env, Start, TimeStep, VecEnv
from jaxsim.envs.arguments import check_start
from jaxsim.envs.env import as_env
from jaxsim.ops import as_array, where_each
from jaxsim.sim.episodes import Episodes
from jaxsim.state import State

__all__ = ["GymEnv", "GymVectorEnv"]

Info = dict[str, Any]
Picture = UInt8[np.ndarray, "height width 3"]
_select_worlds = jax.jit(where_each)


class _Carry(NamedTuple):
    """Holds the state of a batch, and the running totals of its episodes."""

    state: State
    episodes: Episodes


class _Worlds:
    """Holds what the two kinds of env share: a batch, and where it has got to."""

    def __init__(self, source: Any, overrides: Info, count: int, flat: bool) -> None:
        self.env = as_env(source, overrides)
        self.batch = VecEnv(self.env, count, False)
        self.spaces = _make_spaces(self.env, flat)
        self.frames_a_second = 1 / (self.env.dt * self.env.decision_period)
        self._now: tuple[_Carry, Report] | None = None

    @property
    def now(self) -> tuple[_Carry, Report]:
        """Returns the worlds and the report that the last reset or step gave."""
        if self._now is None:
            raise gymnasium.error.ResetNeeded("call reset first")
        return self._now

    def reset(self, random: np.random.Generator, start: Any, mask: Any = None) -> Report:
        """Restarts every world, or those in `mask`, and returns the report."""
        start = check_start(self.env.model, start, (self.batch.num_envs,))
        fresh = _reset(self.batch, arguments.draw_key(random), start, self.spaces.flat)
        if mask is not None:
            mask = as_array("reset_mask", mask)
            if mask.shape != (self.batch.num_envs,) or mask.dtype != bool:
                raise InputError(f"reset_mask must be bool[{self.batch.num_envs}]")
            fresh = _select_worlds(mask, fresh, self.now)
        self._now = fresh
        return fresh[1]

    def step(self, actions: Any) -> Report:
        """Steps every world, and returns the report."""
        self._now = _step(self.batch, self.now[0], actions, self.spaces.flat)
        return self._now[1]

    def render(self) -> tuple[Picture, ...]:
        """Returns a picture of each world."""
        from jaxsim.viz import render

        states = jax.device_get(self.now[0].state.replace(key=None))
        each = (jax.tree.map(itemgetter(n), states) for n in range(self.batch.num_envs))
        return tuple(render(self.env.road, state) for state in each)


class GymEnv(gymnasium.Env[Any, Any], EzPickle):
    """Presents the first agent of a scenario to Gymnasium. The autopilot drives any others.

    `source` and the keywords are those of `jaxsim.make`, or `source` is an `Env`.
    """

    metadata: Info = {"render_modes": arguments.RENDER_MODES, "render_fps": 10}  # noqa: RUF012

    def __init__(
        self, source: Any, *, render_mode: str | None = None, flat: bool = True, **overrides: Any
    ) -> None:
        overrides = _find_time_limit(sys._getframe(1)) | overrides
        EzPickle.__init__(self, source, render_mode=render_mode, flat=flat, **overrides)
        self.render_mode = arguments.check_render_mode(render_mode)
        self._worlds = worlds = _Worlds(source, overrides, 1, flat)
        self.scenario = worlds.env
        self.metadata = self.metadata | {"render_fps": worlds.frames_a_second}
        self.observation_space = worlds.spaces.observation_space()
        self.action_space = worlds.spaces.action_space()
        self._over = False

    @property
    def state(self) -> State:
        return jax.tree.map(itemgetter(0), self._worlds.now[0].state)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Returns the first observation and info. `options` may hold `Env.reset`'s `start`."""
        super().reset(seed=seed)
        (start,) = arguments.read_options(options, "start")
        report = self._worlds.reset(self.np_random, start)
        report, self._over = reports.copy_to_host(report).get_row(0), False
        return report.obs, report.to_info(self.scenario, self._worlds.spaces)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        if self._over:
            raise gymnasium.error.ResetNeeded("the episode has ended; call reset")
        spaces = self._worlds.spaces
        report = reports.copy_to_host(self._worlds.step(spaces.read_action(action)[None])).get_row(
            0
        )
        terminated, truncated = bool(report.flags[TERMINATED]), bool(report.flags[TRUNCATED])
        self._over = terminated or truncated
        info = report.to_info(self.scenario, spaces)
        return report.obs, float(report.rewards[0]), terminated, truncated, info

    def action_masks(self) -> Bool[np.ndarray, " choices"]:
        """Returns which choices are allowed now, with the branches side by side."""
        return np.array(self._worlds.now[1].allowed)[0]

    def render(self) -> Any:
        return self._worlds.render()[0] if self.render_mode else None


class GymVectorEnv(VectorEnv[Any, Any, Any]):
    """Runs `num_envs` worlds of `GymEnv` in one step. Each restarts on the step after its last.

    `arrays` is "numpy", or "jax" or "torch", which stay on the device.
    """

    metadata: Info = GymEnv.metadata | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        source: Any,
        num_envs: int = 1,
        *,
        render_mode: str | None = None,
        flat: bool = True,
        arrays: str = "numpy",
        max_episode_steps: int | None = None,
        **overrides: Any,
    ) -> None:
        self.render_mode = arguments.check_render_mode(render_mode)
        self._convert = _get_converter(arrays)
        overrides |= {} if max_episode_steps is None else {"max_steps": max_episode_steps}
        self._worlds = worlds = _Worlds(source, overrides, num_envs, flat)
        self.scenario, self.num_envs = worlds.env, num_envs
        self.metadata = self.metadata | {"render_fps": worlds.frames_a_second}
        self.single_observation_space = worlds.spaces.observation_space()
        self.single_action_space = worlds.spaces.action_space()
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    @property
    def state(self) -> State:
        return self._worlds.now[0].state

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Restarts all worlds, or those in the option `reset_mask`, from any option `start`."""
        if isinstance(seed, list | tuple):
            raise InputError("one seed serves all the worlds, so give a number")
        super().reset(seed=seed)
        start, mask = arguments.read_options(options, "start", "reset_mask")
        obs, *_, info = self._to_result(self._worlds.reset(self.np_random, start, mask))
        return obs, info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        actions = self._worlds.spaces.read_action(actions, (self.num_envs,))
        return self._to_result(self._worlds.step(actions))

    def action_masks(self) -> Any:
        """Returns which choices are allowed, as `[envs, choices]` with branches side by side."""
        return jax.tree.map(self._convert, self._worlds.now[1].allowed)

    def render(self) -> Any:
        return self._worlds.render() if self.render_mode else None

    def _to_result(self, report: Report) -> tuple[Any, Any, Any, Any, Info]:
        obs, rewards, flags = jax.tree.map(
            self._convert, (report.obs, *_split_columns(*report[1:3]))
        )
        everywhere = flags[-1]

        def table(names: Any, columns: Any) -> Info:
            # Gymnasium wants a `_name` beside each entry, to say which worlds have it.
            return dict(zip(names, columns, strict=True)) | {f"_{x}": everywhere for x in names}

        events = table(FLAGS[FIRST_EVENT:], flags[FIRST_EVENT:-1])
        terms = table(reports.list_terms(self.scenario), rewards[1:])
        info = table(("events", "reward_terms"), (events, terms))
        info |= {"is_success": flags[SUCCESS], "_is_success": flags[TERMINATED] | flags[TRUNCATED]}
        return obs, rewards[0], flags[TERMINATED], flags[TRUNCATED], info


def _make_spaces(env: Env, flat: bool) -> Spaces:
    """Returns the spaces of the first agent's group."""
    if not env.model.layout.starters:
        raise InputError("Gymnasium needs an agent that starts with the world, and there is none")
    return Spaces(env.model.agent_groups.groups[0], flat)


@partial(jax.jit, static_argnames="flat")
def _reset(batch: VecEnv, key: PRNGKeyArray, start: Start, flat: bool) -> tuple[_Carry, Report]:
    """Starts every world, and returns them with a report for the first agent of each."""
    state, ts = batch.reset(key, start)
    return _make_report(batch, state, ts, Episodes.create(ts.active.shape), flat)


@partial(jax.jit, static_argnames="flat")
def _step(
    batch: VecEnv, worlds: _Carry, action: Num[Array, "envs parts"], flat: bool
) -> tuple[_Carry, Report]:
    """Steps every world, and returns as `_reset` does. One whose first agent is done restarts."""
    env, before = batch.env, worlds.state
    groups, layout = env.model.agent_groups, env.model.layout
    if env.num_agents == 1:
        actions = groups.pack([action[:, None]])
    else:
        others = batch.autopilot(before)
        parts = [group.get_part(others) for group in groups]
        first = jnp.arange(parts[0].shape[1], dtype=jnp.int32)[None, :, None] == 0
        own = groups.groups[0].actions.spec.clean(action)
        parts[0] = jnp.where(first, own[:, None], parts[0])
        actions = groups.pack(parts)
        # A world restarts once its starters are done, so they all end with the first agent.
        starters = jnp.arange(layout.total, dtype=jnp.int32)[None] < layout.starters
        active = before.vehicles.active & (before.vehicles.active[:, :1] | ~starters)
        before = before.replace(vehicles=before.vehicles.replace(active=active))
    if before.expected is not None:
        before = before.replace(expected=before.expected & before.vehicles.active[:, :1])
    state, ts = batch.step(before, actions)
    episodes = worlds.episodes.update(env.model, before.agents.active, state, ts, ts.first)
    return _make_report(batch, state, ts, episodes, flat)


def _make_report(
    batch: VecEnv, state: State, ts: TimeStep, episodes: Episodes, flat: bool
) -> tuple[_Carry, Report]:
    spaces = _make_spaces(batch.env, flat)
    report = jax.vmap(lambda *one: Report.of(spaces, *one).get_row(0))(ts, episodes)
    return _Carry(state, episodes), report


def _find_time_limit(caller: FrameType) -> Info:
    """Returns the `max_episode_steps` of `gymnasium.make` as an override.

    That function only wraps an env in the limit, which cannot lengthen an episode, and has no way
    to tell the env. A wrapper of ours could, but `make_vec` refuses an id that has one.
    """
    given = caller.f_locals if caller.f_code is gymnasium.make.__code__ else {}
    limit = given.get("max_episode_steps") or getattr(given.get("id"), "max_episode_steps", None)
    return {} if limit in (None, -1) else {"max_steps": limit}


@jax.jit
def _split_columns(rewards: Array, flags: Array) -> tuple[list[Array], list[Array]]:
    """Returns the columns of the rewards and flags, with a last flag that is always true."""
    return list(rewards.T), [*flags.T, jnp.ones(len(flags), bool)]


def _get_converter(arrays: str) -> Callable[[Array], Any]:
    if arrays == "torch":
        try:
            import torch
        except ModuleNotFoundError:
            raise InputError('arrays="torch" needs PyTorch: pip install torch') from None
        return torch.from_dlpack
    if arrays not in ("numpy", "jax"):
        raise unknown_name("kind of arrays", arrays, ("numpy", "jax", "torch"))
    return np.array if arrays == "numpy" else lambda x: x


for _name in config.find_shipped("envs"):
    gymnasium.register(
        f"jaxsim/{_name.replace('/', '-')}-v0",
        entry_point=f"{__name__}:GymEnv",
        vector_entry_point=f"{__name__}:GymVectorEnv",
        kwargs={"source": _name},
    )
