"""From a time step to what a network is given."""

from collections.abc import Callable
from math import prod
from typing import Any, TypedDict, cast

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Shaped

from jaxsim.ops import EntitySet, Scalar, finish, materialise
from jaxsim.policies.spec import EntityType, PolicySpec
from jaxsim.sim.timestep import TimeStep

SMALLEST_VARIANCE = 0.01  # keeps a feature that hardly varies from being blown up into noise
LIMIT = 16.0  # standard deviations


Total = Callable[[Array], Array]  # sums an array over the devices


class Moments(struct.PyTreeNode):
    count: Scalar
    mean: Float[Array, "*features"]
    variance: Float[Array, "*features"]

    @staticmethod
    def initial(shape: tuple[int, ...]) -> "Moments":
        return Moments(jnp.float32(0), jnp.zeros(shape, jnp.float32), jnp.ones(shape, jnp.float32))

    def including(
        self, values: Float[Array, "..."], valid: Bool[Array, "*n"], total: Total = lambda x: x
    ) -> "Moments":
        """Adds the valid rows of `[*n, *features]`, by Chan's formula for merging two samples."""
        # In a rollout's own shape, XLA would keep the zeros that the rollout began as, for `where`.
        values = finish(values.reshape(valid.size, *self.mean.shape))
        valid = valid.reshape(valid.size, *(1,) * self.mean.ndim)
        added = total(valid.sum(dtype=jnp.float32))

        def average(x: Array) -> Array:
            return total(jnp.where(valid, x, 0).sum(axis=0)) / jnp.maximum(added, 1)

        # A second pass makes the mean of a constant exact. Otherwise Adam would
        # take full steps on the rounding error, which depends on the order of the sum.
        mean = average(values)
        mean += average(values - mean[None])
        variance = average((values - mean[None]) ** 2)
        share, shift = added / jnp.maximum(self.count + added, 1), mean - self.mean
        return Moments(
            count=self.count + added,
            mean=self.mean + share * shift,
            variance=(1 - share) * (self.variance + share * shift**2) + share * variance,
        )

    def standardised(self, values: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
        mean, scale = (jnp.broadcast_to(x, values.shape) for x in (self.mean, 1 / self.deviation))
        return (values - mean) * scale

    def restored(self, standard: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
        return standard * self.deviation + self.mean

    @property
    def deviation(self) -> Float[Array, "*features"]:
        return jnp.sqrt(self.variance + SMALLEST_VARIANCE)


class Inputs(TypedDict):
    vector: Float[Array, "*batch features"]
    images: dict[str, Shaped[Array, "..."]]  # as observed; a network scales them itself
    entities: dict[str, EntitySet]  # hidden ones included, for the critic; with no ids


Scaler = Callable[[Inputs], Inputs]


class Scaling(TypedDict):
    vector: Moments
    entities: dict[str, Moments]  # the same for every place


def of_group(values: Any, policy_spec: PolicySpec) -> Any:
    return values if policy_spec.group is None or values is None else values[policy_spec.group]


def batch_shape(ts: TimeStep, policy_spec: PolicySpec) -> tuple[int, ...]:
    """As `ts.active`, with only the group's members."""
    return next(iter(of_group(ts.obs, policy_spec).values())).shape[: ts.active.ndim]


def observed(ts: TimeStep, policy_spec: PolicySpec) -> Inputs:
    obs, entities = (of_group(x, policy_spec) for x in (ts.obs, ts.all_entities))
    batch = batch_shape(ts, policy_spec)
    parts = [obs[x.name].reshape(*batch, prod(x.shape)) for x in policy_spec.vector]
    parts = [x.astype(jnp.float32) for x in parts] or [jnp.zeros((*batch, 0), jnp.float32)]
    return Inputs(
        vector=materialise(jnp.concatenate(parts, axis=-1)),
        images={x.name: obs[x.name] for x in policy_spec.images},
        entities={
            x.name: _as_set(obs, x) if x.from_obs else entities[x.name].replace(ids=None)
            for x in policy_spec.entities
        },
    )


def _as_set(obs: Any, kind: EntityType) -> Any:
    features = jnp.stack([obs[name].astype(jnp.float32) for name in kind.features], axis=-1)
    valid, no_ids = obs[f"{kind.name}.valid"], cast(Array, None)
    return EntitySet(
        materialise(features), ids=no_ids, mask=valid, visible=valid, names=kind.features
    )


def blank(policy_spec: PolicySpec) -> Inputs:
    """One agent's, to find the shapes of the weights."""
    there = jnp.ones((1, 1), bool)
    return Inputs(
        vector=jnp.zeros((1, sum(prod(x.shape) for x in policy_spec.vector)), jnp.float32),
        images={x.name: jnp.zeros((1, *x.shape), jnp.uint8) for x in policy_spec.images},
        entities={
            x.name: EntitySet(
                jnp.zeros((1, 1, len(x.features)), jnp.float32), there, there, there, x.features
            )
            for x in policy_spec.entities
        },
    )


def no_scaling(policy_spec: PolicySpec) -> Scaling:
    return Scaling(
        vector=Moments.initial((sum(prod(x.shape) for x in policy_spec.vector),)),
        entities={x.name: Moments.initial((len(x.features),)) for x in policy_spec.entities},
    )


def including(
    scaling: Scaling, seen: Inputs, valid: Bool[Array, "*batch"], total: Total
) -> Scaling:
    return Scaling(
        vector=scaling["vector"].including(seen["vector"], valid, total),
        entities={
            name: scaling["entities"][name].including(x.features, x.mask & valid[..., None], total)
            for name, x in seen["entities"].items()
        },
    )


def scaled(scaling: Scaling, seen: Inputs) -> Inputs:
    return make_scaler(scaling)(seen)


def make_scaler(scaling: Scaling) -> Scaler:
    """Gives `scaled` for a loop to call, with the square roots taken beforehand."""
    vector = _make_tamer(scaling["vector"])
    entities = {name: _make_tamer(moments) for name, moments in scaling["entities"].items()}
    return lambda seen: Inputs(
        vector=vector(seen["vector"]),
        images=seen["images"],
        entities={
            name: x.replace(features=entities[name](x.features))
            for name, x in seen["entities"].items()
        },
    )


def tamed(moments: Moments, values: Float[Array, "*batch n"]) -> Float[Array, "*batch n"]:
    """Standardised, with the tails drawn in: a sharp corner puts many features far out."""
    return _make_tamer(moments)(values)


def _make_tamer(moments: Moments) -> Callable[[Array], Array]:
    factors = moments.mean, 1 / moments.deviation

    def tame(values: Float[Array, "*batch n"]) -> Float[Array, "*batch n"]:
        mean, scale = (jnp.broadcast_to(x, values.shape) for x in factors)
        z = jnp.clip((values - mean) * scale, -LIMIT, LIMIT)
        return z * jax.lax.rsqrt(1 + jnp.abs(z))

    return tame


def in_rows(tree: Any, batch: tuple[int, ...]) -> Any:
    """With the leading `batch` axes made into one."""
    return jax.tree.map(lambda x: x.reshape(prod(batch), *x.shape[len(batch) :]), tree)
