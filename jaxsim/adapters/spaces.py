"""One group's observations and actions, as Gymnasium's spaces have them."""

from dataclasses import dataclass
from math import prod
from typing import Any

import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jaxtyping import Array, Bool, Num

from jaxsim.actions import ActionSpec
from jaxsim.envs import TimeStep
from jaxsim.errors import InputError
from jaxsim.sensors import Feature
from jaxsim.sim import observing
from jaxsim.sim.groups import Group

VECTOR = "vector"
WIDEST = float(np.finfo(np.float32).max)  # Gymnasium's checker frowns on infinite bounds


@dataclass(frozen=True)
class Spaces:
    """Converts one group's observations and actions to and from Gymnasium's spaces.

    With `flat`, the features that are not images are one vector, and a lone array is no dict.
    """

    group: Group
    flat: bool

    def __post_init__(self) -> None:
        if not isinstance(self.flat, bool | np.bool_):
            raise InputError(f"flat must be True or False, not {self.flat!r:.60}")

    def observation_space(self) -> spaces.Space[Any]:
        """Returns the space of one member's observation."""
        boxes = {key: _to_box(x) for key, x in self._features.items()}
        parts = {name: boxes[keys[0]] for name, keys in self._layout.items()}
        if self.flat and VECTOR in parts:
            joined = [boxes[key] for key in self._layout[VECTOR]]
            low = np.concatenate([x.low.ravel() for x in joined], dtype=np.float32)
            high = np.concatenate([x.high.ravel() for x in joined], dtype=np.float32)
            parts[VECTOR] = spaces.Box(low, high)
        return parts.popitem()[1] if self._is_lone else spaces.Dict(list(parts.items()))

    def observe(self, ts: TimeStep) -> Any:
        """Returns the group's observations in one world, with a leading `[members]` axis."""
        obs, members, parts = self.group.get_part(ts.obs), len(self.group.rows), {}
        for name, keys in self._layout.items():
            if self.flat and name == VECTOR:
                rows = [obs[key].reshape(members, prod(obs[key].shape[1:])) for key in keys]
                parts[name] = jnp.concatenate([x.astype(jnp.float32) for x in rows], axis=1)
            else:
                box = _to_box(self._features[keys[0]])
                parts[name] = obs[keys[0]].reshape(members, *box.shape).astype(box.dtype)
        return parts.popitem()[1] if self._is_lone else parts

    def action_space(self) -> spaces.Space[Any]:
        """Returns the space of one member's action, which is a tuple if it has both kinds."""
        spec, parts = self._spec, list[spaces.Space[Any]]()
        if (count := len(spec.branches)) == 1:
            parts.append(spaces.Discrete(spec.branches[0]))
        elif count:
            parts.append(spaces.MultiDiscrete(list(spec.branches)))
        if spec.floats:
            parts.append(spaces.Box(spec.low[count:], spec.high[count:]))
        return parts[0] if len(parts) == 1 else spaces.Tuple(parts)

    def read_action(self, given: Any, batch: tuple[int, ...] = ()) -> Num[Array, "*batch parts"]:
        """Returns an element of the action space, or a batch of them, as a checked array."""
        spec = self._spec
        if spec.branches and spec.floats:
            if not isinstance(given, tuple | list) or len(given) != 2:
                raise InputError("the action must be a pair: (choices, floats)")
            choices, floats = (_add_parts_axis(x, batch) for x in given)
            if choices.shape != (*batch, len(spec.branches)) or floats.shape[:-1] != batch:
                raise InputError(
                    f"the action has the shapes {choices.shape} and {floats.shape}, "
                    f"not {(*batch, len(spec.branches))} and {(*batch, spec.floats)}"
                )
            xp: Any = np if isinstance(floats, np.ndarray) else jnp
            given = xp.concatenate([x.astype(np.float32) for x in (choices, floats)], axis=-1)
        return spec.check(_add_parts_axis(given, batch), batch)

    def join_masks(self, ts: TimeStep) -> Bool[Array, "members choices"]:
        """Returns which choices each member may make, with the branches side by side."""
        masks = list(self.group.get_part(ts.action_mask).values())
        unmasked = sum(self._spec.branches[len(masks) :])
        return jnp.concatenate([*masks, jnp.ones((len(self.group.rows), unmasked), bool)], axis=1)

    def to_sample_mask(self, allowed: Bool[np.ndarray, " choices"]) -> Any:
        """Returns a mask as the action space's `sample` takes it, or None with no branches."""
        spec = self._spec
        if not spec.branches:
            return None
        parts = np.split(allowed.astype(np.int8), np.cumsum(spec.branches)[:-1])
        mask = parts[0] if len(parts) == 1 else tuple(parts)
        return (mask, None) if spec.floats else mask

    @property
    def _spec(self) -> ActionSpec:
        return self.group.actions.spec

    @property
    def _features(self) -> dict[str, Feature]:
        if not self.group.sensors:
            raise InputError("the agents have no sensors, so there is no observation space")
        return observing.describe_features(self.group.sensors)

    @property
    def _layout(self) -> dict[str, list[str]]:
        """Returns the features in each array. Names have no dot, which PyTorch refuses."""
        images, layout = observing.list_images(self.group.sensors), dict[str, list[str]]()
        for key in self._features:
            name = VECTOR if self.flat and key not in images else key.replace(".", "_")
            layout.setdefault(name, []).append(key)
            if len(layout[name]) > 1 and not (self.flat and name == VECTOR):
                raise InputError(f"{' and '.join(layout[name])} would both be {name}; rename one")
        return layout

    @property
    def _is_lone(self) -> bool:
        return self.flat and len(self._layout) == 1


def _to_box(feature: Feature) -> spaces.Box:
    own = np.dtype(feature.dtype)
    dtype: Any = {"b": np.int8, "i": np.int32, "u": np.uint32}.get(own.kind, np.float32)
    if own.kind in "iu" and own.itemsize < 4:
        dtype = own.type
    ends = (-WIDEST, WIDEST) if dtype == np.float32 else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    low, high = (dtype(np.clip(float(x), *ends)) for x in (feature.low, feature.high))
    return spaces.Box(low, high, feature.shape or (1,), dtype)


def _add_parts_axis(action: Any, batch: tuple[int, ...]) -> Any:
    """Returns the action as an array whose last axis is the parts, which `Discrete` lacks."""
    if not isinstance(action, np.ndarray | np.generic | Array) and hasattr(action, "__dlpack__"):
        # A copy, since its owner may write to it while the step is still to run.
        action = jnp.from_dlpack(action.detach() if hasattr(action, "detach") else action).copy()
        action.block_until_ready()
    elif not isinstance(action, Array):
        try:
            array = np.asarray(action)
        except ValueError:
            array = None
        if array is None or array.dtype.kind not in "biuf":
            raise InputError(f"an action must be numbers, not {action!r:.60}")
        action = array
    return action[..., None] if action.shape == batch else action
