"""`check_env`: does an env keep to its specs, and work under `jit` and `vmap`?"""

from collections.abc import Callable, Mapping
from operator import itemgetter
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from jaxsim.actions import ActionSpec
from jaxsim.errors import InputError
from jaxsim.ops import EntitySet, check_int, make_key
from jaxsim.sensors import Feature

NEEDED = ("reset", "step", "sample_action", "observation_spec", "action_spec")
COPIES = 2  # under `vmap`
TOLERANCE = 1e-3
STRAY_SHARE = 0.002  # of a large array's values, which rounding may move over a pixel's edge


def check_env(env: Any, *, steps: int = 20, seed: int = 0) -> None:
    """Takes random actions, and raises `InputError` with the first fault that it finds.

    `env` is an `Env`, a `VecEnv`, a `Staggered`, or a wrapper with their `reset`, `step`,
    `sample_action` and specs. Each step is taken directly, under `jit` and under `vmap`.
    """
    for name in (name for name in NEEDED if not hasattr(env, name)):
        raise InputError(f"a {type(env).__name__} is not an env: it has no {name}")
    reset_key, *keys = jax.random.split(make_key(seed), check_int("steps", steps) + 1)
    now = _Compared(env, "reset")(reset_key)
    _check_time_step("after reset", env, now[1])
    step = _Compared(env, "step")
    for number, key in enumerate(keys, start=1):
        when, action = f"on step {number}", _sample_action(env, key)
        before, now = now, step(now[0], action)
        if fault := _find_difference(before, now, values=False):
            raise InputError(f"reset and step must give the same shapes and types, but {fault}")
        _check_time_step(when, env, now[1])
        _check_finite(when, "state", now[0])


class _Compared:
    """Calls one method in each way, and gives its result if they all agree."""

    def __init__(self, env: Any, name: str) -> None:
        self._env, self._name = env, name
        # A pytree goes in as an argument, so its tables are traced, as in a training loop.
        is_pytree = not jax.tree_util.all_leaves([env])
        self._traced = env if is_pytree else None

        def call(traced: Any, *arguments: Any) -> Any:
            return getattr(traced if is_pytree else env, name)(*arguments)

        def mapped(traced: Any, *arguments: Any) -> Any:
            copies = jax.tree.map(lambda x: jax.numpy.stack([x] * COPIES), arguments)
            results = jax.vmap(lambda one: call(traced, *one))(copies)
            return jax.tree.map(itemgetter(COPIES - 1), results)

        self._ways: dict[str, Callable[..., Any]] = {
            "a second call": lambda _, *arguments: call(env, *arguments),
            "jit": jax.jit(call),
            "vmap": jax.jit(mapped),
        }

    def __call__(self, *arguments: Any) -> Any:
        way = "a plain call"
        try:
            result = getattr(self._env, self._name)(*arguments)
            for way, function in self._ways.items():
                if fault := _find_difference(
                    result, function(self._traced, *arguments), values=True
                ):
                    raise InputError(f"{self._name} gives another result in {way}: {fault}")
        except (TypeError, IndexError, NotImplementedError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"{self._name} fails in {way}: {cause}") from error
        return result


def _sample_action(env: Any, key: PRNGKeyArray) -> Any:
    action = env.sample_action(key)
    for name, spec, part in _split_groups(env, env.action_spec, action):
        part = np.asarray(part)
        if part.shape[-1:] != spec.shape or part.dtype != spec.dtype:
            raise InputError(
                f"{name}sample_action gave {_describe_array(part)}, which does not fit {spec}"
            )
        if not ((spec.low <= part) & (part <= spec.high)).all():
            raise InputError(f"{name}sample_action went outside the limits of its spec")
    return action


def _split_groups(env: Any, *values: Any) -> list[tuple[Any, ...]]:
    """Returns for each group what a message calls it, and its part of each value."""
    if isinstance(env.action_spec, ActionSpec):
        return [("", *values)]
    return [(f"{name}: ", *(x and x[name] for x in values)) for name in env.action_spec]


def _check_time_step(when: str, env: Any, ts: Any) -> None:
    ts = jax.device_get(ts)
    _check_finite(when, "ts", ts)
    for name in ("first", "terminated", "truncated", "active"):
        if (flag := getattr(ts, name)).dtype != bool or flag.shape != ts.reward.shape:
            raise InputError(
                f"{when}, ts.{name} is {_describe_array(flag)}, not a bool for each reward"
            )
    if (ts.active & (ts.terminated | ts.truncated)).any():
        raise InputError(f"{when}, an agent is still active although its episode has ended")
    if not np.allclose(sum(ts.reward_terms.values()), ts.reward, TOLERANCE, TOLERANCE):
        raise InputError(f"{when}, the reward terms do not add up to the reward")
    specs = (env.observation_spec, env.action_spec, getattr(env, "entity_spec", None))
    views = (ts.obs, ts.action_mask, getattr(ts, "all_entities", None))
    for name, features, action, types, obs, masks, entities in _split_groups(env, *specs, *views):
        where = f"{name}{when},"
        _check_features(where, features, obs, ts.reward.shape, whole=not name)
        counts = tuple(mask.shape[-1] for mask in masks.values())
        if counts != action.branches or any(mask.dtype != bool for mask in masks.values()):
            raise InputError(f"{where} the masks must be bools for the branches {action.branches}")
        if types is not None and types != {k: x.spec for k, x in (entities or {}).items()}:
            raise InputError(f"{where} the entities differ from entity_spec")
        for kind, one in (entities or {}).items():
            _check_entities(f"{where} among the {kind} entities,", one)


def _check_features(
    where: str, spec: Mapping[str, Feature], obs: Any, batch: tuple[int, ...], whole: bool
) -> None:
    for name in sorted(spec.keys() ^ obs.keys()):
        raise InputError(f"{where} {name} is in only one of ts.obs and observation_spec")
    for name, feature in spec.items():
        value = obs[name]
        rows = batch if whole else (*batch[:-1], *value.shape[len(batch) - 1 : len(batch)])
        if value.shape != (*rows, *feature.shape) or value.dtype != feature.dtype:
            wanted = np.empty((*rows, *feature.shape), feature.dtype)
            raise InputError(
                f"{where} {name} is {_describe_array(value)}, not {_describe_array(wanted)}"
            )
        # Zero is also the padding, which a spec need not allow for.
        bounds = np.array([feature.low, feature.high], np.float32)
        outside = value[((value < bounds[0]) | (value > bounds[1])) & (value != 0)]
        if outside.size:
            raise InputError(
                f"{where} {name} is {outside[0]:g}, outside {feature.low:g} to {feature.high:g}"
            )


def _check_entities(where: str, entities: EntitySet) -> None:
    if entities.features.shape != (*entities.ids.shape, len(entities.names)):
        raise InputError(f"{where} the features do not fit their names and ids")
    if ((entities.ids >= 0) != entities.mask).any():
        raise InputError(f"{where} an id must be 0 or more, and -1 in an empty place")
    if entities.features[~entities.mask].any() or entities.visible[~entities.mask].any():
        raise InputError(f"{where} an empty place has features, or is visible")
    ids = np.sort(entities.ids, axis=-1)
    if (repeated := ids[..., 1:][(ids[..., 1:] == ids[..., :-1]) & (ids[..., 1:] >= 0)]).size:
        raise InputError(f"{where} two have the id {repeated[0]}")


def _check_finite(when: str, name: str, tree: Any) -> None:
    for path, leaf in jax.tree.leaves_with_path(tree):
        if not np.isfinite(_to_numbers(leaf)).all():
            raise InputError(f"{when}, {name}{jax.tree_util.keystr(path)} is not finite")


def _find_difference(first: tuple[Any, Any], second: tuple[Any, Any], values: bool) -> str | None:
    """Says how two pairs of a state and a time step differ, or returns None."""
    for name, one, other in zip(("state", "ts"), first, second, strict=True):
        if len({jax.tree.structure(one), jax.tree.structure(other)}) > 1:
            return f"the structure of {name} differs"
        pairs = zip(jax.tree.leaves_with_path(one), jax.tree.leaves(other), strict=True)
        for (path, a), b in pairs:
            leaf, a, b = name + jax.tree_util.keystr(path), _to_numbers(a), _to_numbers(b)
            if _describe_array(a) != _describe_array(b):
                return f"{leaf} is {_describe_array(a)} and then {_describe_array(b)}"
            if values and _count_strays(a, b) > STRAY_SHARE * a.size:
                return f"{leaf} differs in {_count_strays(a, b)} of {a.size} values"
    return None


def _count_strays(a: np.ndarray, b: np.ndarray) -> int:
    same = np.isclose(a, b, TOLERANCE, TOLERANCE, equal_nan=True) if a.dtype.kind == "f" else a == b
    return int((~same).sum())


def _to_numbers(leaf: Any) -> np.ndarray:
    is_key = isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(leaf) if is_key else leaf)


def _describe_array(array: np.ndarray) -> str:
    return f"{array.dtype}{list(array.shape)}"
