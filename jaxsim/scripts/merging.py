"""Joins scripts, or parts of them, that differ only in their numbers, for one program to run."""

from dataclasses import fields, is_dataclass, replace
from typing import Any

from jaxsim.scripts.expressions import Call, Expression, choose
from jaxsim.scripts.program import Curve, Spline


class Unlike(Exception):
    """The trees differ in more than their numbers."""


def merge(trees: list[Any], index: Expression) -> Any:
    """Returns one tree, which stands for the one of `trees` that has this `index`."""
    first = trees[0]
    if all(x == first for x in trees):
        return first
    if not all(isinstance(x, float | Call) for x in trees):
        return _merge_branches(trees, index)
    try:
        return _merge_branches(trees, index)
    except Unlike:
        return choose(index, trees)


def _merge_branches(trees: list[Any], index: Expression) -> Any:
    first = trees[0]
    if any(type(x) is not type(first) for x in trees):
        raise Unlike
    if isinstance(first, Spline):  # a curve of no length changes nothing
        most = max(len(x.curves) for x in trees)
        trees = [replace(x, curves=x.curves + (Curve(),) * (most - len(x.curves))) for x in trees]
    if is_dataclass(first):
        own = {x.name: merge([getattr(one, x.name) for one in trees], index) for x in fields(first)}
        return replace(trees[0], **own)
    if isinstance(first, tuple) and len(set(map(len, trees))) == 1:
        return tuple(merge(list(branches), index) for branches in zip(*trees, strict=True))
    raise Unlike
