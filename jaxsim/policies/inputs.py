"""Picks a network's inputs out of a time step, and normalises them by their running moments."""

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
LIMIT = 16.0  # standard deviations at which a feature is clipped

Total = Callable[[Array], Array]  # sums an array over the devices


class Moments(struct.PyTreeNode):
    """The running mean and variance of some features."""

    count: Scalar
    mean: Float[Array, "*features"]
    variance: Float[Array, "*features"]

    @staticmethod
    def initial(shape: tuple[int, ...]) -> "Moments":
        """Returns the moments of no samples, with a mean of 0 and a variance of 1."""
        return Moments(jnp.float32(0), jnp.zeros(shape, jnp.float32), jnp.ones(shape, jnp.float32))

    def update(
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

    def standardise(self, values: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
        """Returns the values as standard deviations from the mean."""
        mean, scale = (jnp.broadcast_to(x, values.shape) for x in (self.mean, 1 / self.deviation))
        return (values - mean) * scale

    def unstandardise(self, standard: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
        """Undoes `standardise`."""
        return standard * self.deviation + self.mean

    @property
    def deviation(self) -> Float[Array, "*features"]:
        return jnp.sqrt(self.variance + SMALLEST_VARIANCE)


class Inputs(TypedDict):
    """What a network is shown of each agent's observation."""

    vector: Float[Array, "*batch features"]
    images: dict[str, Shaped[Array, "..."]]  # as observed; a network scales them itself
    entities: dict[str, EntitySet]  # hidden ones included, for the critic; with no ids


Scaler = Callable[[Inputs], Inputs]


class Scaling(TypedDict):
    """The moments by which the vector and the entities of `Inputs` are normalised."""

    vector: Moments
    entities: dict[str, Moments]  # shared by all the entities of a type


def get_group(values: Any, spec: PolicySpec) -> Any:
    """Returns the part of `{group: value}` that is for the spec's group."""
    return values if spec.group is None or values is None else values[spec.group]


def get_batch_shape(ts: TimeStep, spec: PolicySpec) -> tuple[int, ...]:
    """Returns the shape of `ts.active`, counting only the members of the spec's group."""
    return next(iter(get_group(ts.obs, spec).values())).shape[: ts.active.ndim]


def select(ts: TimeStep, spec: PolicySpec) -> Inputs:
    """Returns the inputs that the spec takes from a time step, not yet scaled."""
    obs, entities = (get_group(x, spec) for x in (ts.obs, ts.all_entities))
    batch = get_batch_shape(ts, spec)
    parts = [obs[x.name].reshape(*batch, prod(x.shape)) for x in spec.vector]
    parts = [x.astype(jnp.float32) for x in parts] or [jnp.zeros((*batch, 0), jnp.float32)]
    return Inputs(
        vector=materialise(jnp.concatenate(parts, axis=-1)),
        images={x.name: obs[x.name] for x in spec.images},
        entities={
            x.name: _as_set(obs, x) if x.from_obs else entities[x.name].replace(ids=None)
            for x in spec.entities
        },
    )


def make_blank(spec: PolicySpec) -> Inputs:
    """Returns inputs of zeros for one agent, from which to find the shapes of the weights."""
    there = jnp.ones((1, 1), bool)
    return Inputs(
        vector=jnp.zeros((1, sum(prod(x.shape) for x in spec.vector)), jnp.float32),
        images={x.name: jnp.zeros((1, *x.shape), jnp.uint8) for x in spec.images},
        entities={
            x.name: EntitySet(
                jnp.zeros((1, 1, len(x.features)), jnp.float32), there, there, there, x.features
            )
            for x in spec.entities
        },
    )


def init_scaling(spec: PolicySpec) -> Scaling:
    """Returns the scaling of a network that has seen nothing yet."""
    return Scaling(
        vector=Moments.initial((sum(prod(x.shape) for x in spec.vector),)),
        entities={x.name: Moments.initial((len(x.features),)) for x in spec.entities},
    )


def update_scaling(
    scaling: Scaling, seen: Inputs, valid: Bool[Array, "*batch"], total: Total
) -> Scaling:
    """Returns the scaling with the `valid` rows of `seen` added to its moments."""
    return Scaling(
        vector=scaling["vector"].update(seen["vector"], valid, total),
        entities={
            name: scaling["entities"][name].update(x.features, x.mask & valid[..., None], total)
            for name, x in seen["entities"].items()
        },
    )


def scale_inputs(scaling: Scaling, seen: Inputs) -> Inputs:
    """Returns the inputs with their vector and entities normalised."""
    return make_scaler(scaling)(seen)


def make_scaler(scaling: Scaling) -> Scaler:
    """Returns `scale_inputs` for a loop to call, with the square roots taken beforehand."""
    vector = make_normaliser(scaling["vector"])
    entities = {name: make_normaliser(moments) for name, moments in scaling["entities"].items()}
    return lambda seen: Inputs(
        vector=vector(seen["vector"]),
        images=seen["images"],
        entities={
            name: x.replace(features=entities[name](x.features))
            for name, x in seen["entities"].items()
        },
    )


def make_normaliser(moments: Moments) -> Callable[[Array], Array]:
    """Returns a function that standardises values and then compresses their tails.

    Without that, a sharp corner would put many features far outside their usual range.
    """
    factors = moments.mean, 1 / moments.deviation

    def normalise(values: Float[Array, "*batch n"]) -> Float[Array, "*batch n"]:
        mean, scale = (jnp.broadcast_to(x, values.shape) for x in factors)
        z = jnp.clip((values - mean) * scale, -LIMIT, LIMIT)
        return z * jax.lax.rsqrt(1 + jnp.abs(z))

    return normalise


def merge_batch(tree: Any, batch: tuple[int, ...]) -> Any:
    """Returns the tree with its leading `batch` axes merged into one."""
    return jax.tree.map(lambda x: x.reshape(prod(batch), *x.shape[len(batch) :]), tree)


def _as_set(obs: Any, kind: EntityType) -> Any:
    features = jnp.stack([obs[name].astype(jnp.float32) for name in kind.features], axis=-1)
    valid, no_ids = obs[f"{kind.name}.valid"], cast(Array, None)
    return EntitySet(materialise(features), no_ids, mask=valid, visible=valid, names=kind.features)
