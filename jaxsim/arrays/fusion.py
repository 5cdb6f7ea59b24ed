"""The one place where the code differs by platform.

XLA's CPU compiler copies a chain of cheap operations into every kernel that uses its result, and
leaves a kernel unvectorised if it holds a gather. Together these can cost ten times the useful
work. An `optimization_barrier` stops that from jax 0.11.2 on. Older versions remove the barrier
before fusion; but XLA never copies an integer division, and LLVM then deletes a division by one.
"""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array

Tree = TypeVar("Tree")


def materialise(tree: Tree) -> Tree:
    """Returns its argument, and makes the CPU compute each array in it just once."""
    return jax.tree.map(_materialise.bind, tree)


def cut(tree: Tree) -> Tree:
    """As `materialise`, but it also holds for an array with only one use, at the cost of a copy.

    It is for large arrays on either side of a gather.
    """
    return jax.tree.map(_cut.bind, tree)


def _through_a_branch(x: Array) -> Array:
    always = lax.optimization_barrier((x, jnp.bool_(True)))
    return lax.cond(always[1], lambda x: x, jnp.zeros_like, always[0])


def _divide_by_one(x: Array) -> Array:
    if x.dtype != jnp.bool_ and x.dtype.itemsize != 4:
        return x
    bits = x.astype(jnp.int32) if x.dtype == jnp.bool_ else lax.bitcast_convert_type(x, jnp.int32)
    # The barrier hides the one until just before fusion. It takes `bits` as well, or it would be
    # hoisted out of loops, and the division would really run.
    bits = lax.div(*lax.optimization_barrier((bits, jnp.int32(1))))
    return bits != 0 if x.dtype == jnp.bool_ else lax.bitcast_convert_type(bits, x.dtype)


def _identity(name: str, on_old_cpu: Callable[[Array], Array]) -> Primitive:
    primitive = Primitive(name)
    primitive.def_impl(lambda x: x)
    primitive.def_abstract_eval(lambda x: x)
    ad.deflinear2(primitive, lambda cotangent, _: [cotangent])
    batching.defvectorized(primitive)
    mlir.register_lowering(primitive, lambda _, x: [x])
    on_cpu = lax.optimization_barrier if jax.__version_info__ >= (0, 11, 2) else on_old_cpu
    mlir.register_lowering(primitive, mlir.lower_fun(on_cpu, False), platform="cpu")
    return primitive


_materialise = _identity("materialise", _divide_by_one)
_cut = _identity("cut", _through_a_branch)
