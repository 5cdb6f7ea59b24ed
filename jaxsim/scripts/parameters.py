"""The values of a script's parameters: drawing them, and telling which combinations are valid."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxsim.errors import InputError
from jaxsim.ops import Scalar, Seed, mix, take, to_uniform
from jaxsim.scripts.expressions import LARGEST, Call, evaluate, list_parameters
from jaxsim.scripts.program import Parameter, Script, is_fixed

TRIES = 16  # draws for each episode, of which the first valid one counts
CHECKED = 4096  # draws, of which one must be valid for the ranges to be accepted
SPARES = 256  # valid draws that are kept, for the episodes in which every try fails

Shares = Float[Array, "spares parameters"]
Ranges = dict[str, tuple[float, float]]
Cases = dict[str, Float[np.ndarray, " cases"]]  # a value of each parameter for each case


def spread(parameter: Parameter, ends: Any, share: Any, xp: Any = jnp) -> Any:
    """Returns the value below which this `share` of the draws from a range lie."""
    low, high = ends
    if not parameter.options:
        return low + (high - low) * share
    weights = parameter.weights or (1.0,) * len(parameter.options)
    edges = xp.asarray(np.cumsum([0.0, *weights]), share.dtype)
    low, high = (xp.clip(xp.round(x), 0, len(weights) - 1) for x in (low, high))
    below, above = edges[low.astype(np.int32)], edges[high.astype(np.int32) + 1]
    way = {"method": "compare_all"} if xp is jnp else {}  # the default is a loop
    passed = xp.searchsorted(edges[1:], below + (above - below) * share, side="right", **way)
    return xp.clip(passed.astype(share.dtype), low, high)


def derive(script: Script, free: Mapping[str, Any], xp: Any = jnp) -> dict[str, Any]:
    """Returns the values of all the parameters, given those of the ones that are drawn."""
    values = dict(free)
    with np.errstate(all="ignore"):
        for name, expression in script.derived:
            values[name] = evaluate(expression, read_from(values), xp)
    return values


def draw_values(
    script: Script, ranges: Mapping[str, Float[Array, "2"]], spares: Shares, seed: Seed
) -> dict[str, Scalar]:
    """Draws one world's values. Where none of `TRIES` draws is valid, one of the `spares` is."""

    def draw(shares: Float[Array, " parameters"]) -> dict[str, Scalar]:
        return {
            x.name: spread(x, ranges[x.name], shares[n]) for n, x in enumerate(script.parameters)
        }

    def is_met(shares: Float[Array, " parameters"]) -> Array:
        look_up = read_from(derive(script, draw(shares)))
        return jnp.stack([evaluate(x, look_up) != 0 for _, x in script.requirements]).all()

    seeds, salts = mix(seed, jnp.arange(TRIES, dtype=jnp.int32)), np.arange(spares.shape[1])
    shares = to_uniform(mix(seeds[:, None], jnp.int32(salts)[None]))
    if not script.requirements:
        return derive(script, draw(shares[0]))
    spare = take(spares, (mix(seed, TRIES) % SPARES).astype(jnp.int32))
    shares = jnp.concatenate([shares, spare[None]])
    return derive(script, draw(shares[jax.vmap(is_met)(shares).argmax()]))


def find_spares(script: Script, ranges: Ranges) -> Shares:
    """Returns `SPARES` valid draws, as shares of each range. `check_ranges` has found one."""
    varied = [ranges[x.name][0] < ranges[x.name][1] for x in script.parameters]
    drawn = np.random.default_rng(0).random((CHECKED, sum(varied)))
    valid = drawn[find_valid(script, spread_cases(script, ranges, drawn), CHECKED)]
    shares = np.zeros((SPARES, len(varied)), np.float32)
    shares[:, varied] = valid[np.arange(SPARES) % len(valid)]
    return jnp.asarray(shares)


def spread_cases(
    script: Script, ranges: Ranges, shares: Float[np.ndarray, "cases varied"]
) -> Cases:
    """Returns the cases at these points of the unit cube, which has a side for each that varies."""
    columns = iter(shares.T)
    return {
        x.name: spread(x, ranges[x.name], next(columns), np)
        if ranges[x.name][0] < ranges[x.name][1]
        else np.full(len(shares), ranges[x.name][0])
        for x in script.parameters
    }


def draw_cases(script: Script, ranges: Ranges, count: int, random: np.random.Generator) -> Cases:
    """Draws cases evenly from the ranges, whether or not they are valid."""
    return spread_cases(script, ranges, random.random((count, len(list_varied(script, ranges)))))


def list_varied(script: Script, ranges: Ranges) -> list[Parameter]:
    """Returns the parameters that have more than one value."""
    return [x for x in script.parameters if ranges[x.name][0] < ranges[x.name][1]]


def find_valid(script: Script, cases: Cases, count: int) -> Bool[np.ndarray, " cases"]:
    """Says which of `count` cases meet the script's requirements, and give only finite numbers."""
    valid = np.ones(count, bool)
    for _, met in _test_cases(script, cases):
        valid &= met
    return valid


def check_ranges(script: Script, ranges: Ranges) -> None:
    """Refuses ranges in which no case seems to be valid, and names what the most cases fail."""
    cases = draw_cases(script, ranges, CHECKED, np.random.default_rng(0))
    if not find_valid(script, cases, CHECKED).any():
        raise InputError(min(_test_cases(script, cases), key=lambda x: np.mean(x[1]))[0])


def _test_cases(script: Script, cases: Cases) -> Iterator[tuple[str, Any]]:
    values = derive(script, cases, np)
    with np.errstate(all="ignore"):
        for name, _ in script.derived:
            yield f"the parameter {name!r} is no finite number", np.abs(values[name]) <= LARGEST
        for fault, requirement in script.requirements:
            yield fault, evaluate(requirement, read_from(values), np) != 0
        parts = (script.actors, script.first_actions, script.events, script.stop)
        for number in dict.fromkeys(_list_fixed_calls((*parts, script.speed_limit))):
            names = ", ".join(sorted(list_parameters(number)))
            is_finite = np.abs(evaluate(number, read_from(values), np)) <= LARGEST
            yield f"an expression of {names} is no finite number", is_finite


def _list_fixed_calls(tree: Any) -> Iterator[Call]:
    if isinstance(tree, Call) and is_fixed(tree):
        yield tree
    elif is_dataclass(tree):
        yield from _list_fixed_calls(tuple(getattr(tree, x.name) for x in fields(tree)))
    elif isinstance(tree, tuple):
        for branch in tree:
            yield from _list_fixed_calls(branch)


def read_from(values: Mapping[str, Any]) -> Callable[[Call], Any]:
    """Returns the `look_up` with which `evaluate` reads these values of the parameters."""
    return lambda reference: values[reference.arguments[0]]
