"""Gymnasium's `Env` and `VectorEnv`. Importing this registers the built-in scenarios."""

import sys
from collections.abc import Callable
from operator import itemgetter
from types import FrameType
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool, UInt8

from jaxsim import config
from jaxsim.errors import InputError, needing_extra, unknown_name

with needing_extra("gymnasium"):
    import gymnasium
    from gymnasium.utils import EzPickle
    from gymnasium.vector import AutoresetMode, VectorEnv
    from gymnasium.vector.utils import batch_space

from jaxsim.adapters import arguments, first_agent, reports
from jaxsim.adapters.reports import FIRST_EVENT, FLAGS, SUCCESS, TERMINATED, TRUNCATED, Report
from jaxsim.envs import VecEnv
from jaxsim.envs.arguments import check_start
from jaxsim.envs.env import as_env
from jaxsim.ops import as_array
from jaxsim.state import State

__all__ = ["GymEnv", "GymVectorEnv"]

Info = dict[str, Any]
Picture = UInt8[np.ndarray, "height width 3"]


class _Worlds:
    """What the two kinds of env share: a batch, and where it has got to."""

    def __init__(self, source: Any, overrides: Info, count: int, flat: bool) -> None:
        self.env = as_env(source, overrides)
        self.batch = VecEnv(self.env, count, False)
        self.spaces = first_agent.spaces_of(self.env, flat)
        self.frames_a_second = 1 / (self.env.dt * self.env.decision_period)
        self._now: tuple[first_agent.Worlds, Report] | None = None

    @property
    def now(self) -> tuple[first_agent.Worlds, Report]:
        if self._now is None:
            raise gymnasium.error.ResetNeeded("call reset first")
        return self._now

    def reset(self, random: np.random.Generator, start: Any, mask: Any = None) -> Report:
        start = check_start(self.env.model, start, (self.batch.num_envs,))
        fresh = first_agent.reset(self.batch, arguments.drawn_key(random), start, self.spaces.flat)
        if mask is not None:
            mask = as_array("reset_mask", mask)
            if mask.shape != (self.batch.num_envs,) or mask.dtype != bool:
                raise InputError(f"reset_mask must be bool[{self.batch.num_envs}]")
            fresh = first_agent.chosen(mask, fresh, self.now)
        self._now = fresh
        return fresh[1]

    def step(self, actions: Any) -> Report:
        self._now = first_agent.step(self.batch, self.now[0], actions, self.spaces.flat)
        return self._now[1]

    def pictures(self) -> tuple[Picture, ...]:
        from jaxsim.viz import render

        states = jax.device_get(self.now[0].state.replace(key=None))
        each = (jax.tree.map(itemgetter(n), states) for n in range(self.batch.num_envs))
        return tuple(render(self.env.road, state) for state in each)


class GymEnv(gymnasium.Env[Any, Any], EzPickle):
    """The first agent of a scenario; the autopilot drives any others.

    `source` and the keywords are those of `jaxsim.make`, or `source` is an `Env`.
    """

    metadata: Info = {"render_modes": arguments.RENDER_MODES, "render_fps": 10}  # noqa: RUF012

    def __init__(
        self, source: Any, *, render_mode: str | None = None, flat: bool = True, **overrides: Any
    ) -> None:
        overrides = _time_limit_of(sys._getframe(1)) | overrides
        EzPickle.__init__(self, source, render_mode=render_mode, flat=flat, **overrides)
        self.render_mode = arguments.checked_render_mode(render_mode)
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
        """`options` may hold a `start`, as `Env.reset` takes."""
        super().reset(seed=seed)
        (start,) = arguments.reset_options(options, "start")
        report = self._worlds.reset(self.np_random, start)
        report, self._over = reports.writable(report).row(0), False
        return report.obs, report.info(self.scenario, self._worlds.spaces)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        if self._over:
            raise gymnasium.error.ResetNeeded("the episode has ended; call reset")
        spaces = self._worlds.spaces
        report = reports.writable(self._worlds.step(spaces.action(action)[None])).row(0)
        terminated, truncated = bool(report.flags[TERMINATED]), bool(report.flags[TRUNCATED])
        self._over = terminated or truncated
        info = report.info(self.scenario, spaces)
        return report.obs, float(report.rewards[0]), terminated, truncated, info

    def action_masks(self) -> Bool[np.ndarray, " choices"]:
        """The branches side by side; True is allowed."""
        return np.array(self._worlds.now[1].allowed)[0]

    def render(self) -> Any:
        return self._worlds.pictures()[0] if self.render_mode else None


class GymVectorEnv(VectorEnv[Any, Any, Any]):
    """`num_envs` worlds of `GymEnv` in one compiled step. Each restarts on the step after its last.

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
        self.render_mode = arguments.checked_render_mode(render_mode)
        self._handed = _handing(arrays)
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
        """`options` may hold a `start`, and a `reset_mask` of the worlds to restart."""
        if isinstance(seed, list | tuple):
            raise InputError("one seed serves all the worlds, so give a number")
        super().reset(seed=seed)
        start, mask = arguments.reset_options(options, "start", "reset_mask")
        obs, *_, info = self._told(self._worlds.reset(self.np_random, start, mask))
        return obs, info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        return self._told(self._worlds.step(self._worlds.spaces.action(actions, (self.num_envs,))))

    def action_masks(self) -> Any:
        """`[envs, choices]`, with the branches side by side; True is allowed."""
        return jax.tree.map(self._handed, self._worlds.now[1].allowed)

    def render(self) -> Any:
        return self._worlds.pictures() if self.render_mode else None

    def _told(self, report: Report) -> tuple[Any, Any, Any, Any, Info]:
        obs, rewards, flags = jax.tree.map(self._handed, (report.obs, *_columns(*report[1:3])))
        everywhere = flags[-1]

        def table(names: Any, columns: Any) -> Info:
            """Gymnasium wants a `_name` beside each entry, to say which worlds have it."""
            return dict(zip(names, columns, strict=True)) | {f"_{x}": everywhere for x in names}

        events = table(FLAGS[FIRST_EVENT:], flags[FIRST_EVENT:-1])
        terms = table(reports.term_names(self.scenario), rewards[1:])
        info = table(("events", "reward_terms"), (events, terms))
        info |= {"is_success": flags[SUCCESS], "_is_success": flags[TERMINATED] | flags[TRUNCATED]}
        return obs, rewards[0], flags[TERMINATED], flags[TRUNCATED], info


def _time_limit_of(caller: FrameType) -> Info:
    """Gives the `max_episode_steps` of `gymnasium.make` as an override.

    That function only wraps an env in the limit, which cannot lengthen an episode, and has no way
    to tell the env. A wrapper of ours could, but `make_vec` refuses an id that has one.
    """
    given = caller.f_locals if caller.f_code is gymnasium.make.__code__ else {}
    limit = given.get("max_episode_steps") or getattr(given.get("id"), "max_episode_steps", None)
    return {} if limit in (None, -1) else {"max_steps": limit}


@jax.jit
def _columns(rewards: jax.Array, flags: jax.Array) -> tuple[list[jax.Array], list[jax.Array]]:
    """The last flag is true for every world."""
    return list(rewards.T), [*flags.T, jax.numpy.ones(len(flags), bool)]


def _handing(arrays: str) -> Callable[[jax.Array], Any]:
    if arrays == "torch":
        try:
            import torch
        except ModuleNotFoundError:
            raise InputError('arrays="torch" needs PyTorch: pip install torch') from None
        return torch.from_dlpack
    if arrays not in ("numpy", "jax"):
        raise unknown_name("kind of arrays", arrays, ("numpy", "jax", "torch"))
    return np.array if arrays == "numpy" else lambda x: x


for _name in config.shipped("envs"):
    gymnasium.register(
        f"jaxsim/{_name.replace('/', '-')}-v0",
        entry_point=f"{__name__}:GymEnv",
        vector_entry_point=f"{__name__}:GymVectorEnv",
        kwargs={"source": _name},
    )
