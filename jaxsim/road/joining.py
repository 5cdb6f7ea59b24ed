"""Joins the tables of several maps or recordings into one set, by appending their rows.

A set of tables is a tree of dataclasses and dicts with NumPy arrays as its leaves. Each array is
named by its dotted path, as in "lanes.length".
"""

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from flax import struct

from jaxsim.errors import InputError
from jaxsim.ops.types import Tree

ALIGNMENT = 64  # bytes; a CPU device shares an array that is so aligned, and copies any other

# The shape of each array, and as a tuple, each static field that is made of whole numbers.
Sizes = dict[str, tuple[int, ...]]


def points_to(table: str, shift: int = 0) -> Any:
    """Declares a field that holds row numbers of another table, shifted left, negative for none."""
    return struct.field(metadata={"points_to": table, "shift": shift})


def measure_tables(tables: Any) -> tuple[Sizes, Sizes]:
    """Returns the shapes of a set's arrays, and the values of its static whole numbers."""
    found = {name: x for name, x, _ in _walk(tables)}
    shapes = {name: x.shape for name, x in found.items() if isinstance(x, np.ndarray)}
    statics = {name: x for name, x in found.items() if isinstance(x, int | tuple)}
    return shapes, {name: tuple(map(int, np.ravel(x))) for name, x in statics.items()}


def join_tables(
    parts: Iterable[Tree],
    sizes: Mapping[str, tuple[int, ...]] | None = None,
    finish: Callable[[np.ndarray], Any] = np.asarray,
) -> Tree:
    """Returns one set with the rows of all the parts, and with its row numbers moved to match.

    A row number of a table that is not in the set stays as it is. Narrow rows are padded with -1,
    and a static number becomes the largest. If `parts` is an iterator, the memory of each array is
    freed once it has been copied.

    Args:
        sizes: The least for any array or static number. Spare rows are zero.
        finish: What to do with each array as soon as it is whole, such as `jax.device_put`.
    """
    columns: dict[str, list[Any]] = {}
    for part in parts:
        for name, value, _ in _walk(part):
            columns.setdefault(name, []).append(value)
    first_rows = {
        name: np.cumsum([0, *map(len, x)]).tolist()
        for name, x in columns.items()
        if isinstance(x[0], np.ndarray)
    }
    joined = {}
    for name, value, declared in _walk(part):
        own, least = columns.pop(name), (sizes or {}).get(name)
        if isinstance(value, np.ndarray):
            offsets = _find_offsets(name, declared, first_rows)
            joined[name] = finish(_append_rows(own, offsets, least))
        elif isinstance(value, int | tuple):
            most = np.max([np.ravel(x) for x in (*own, least or own[0])], axis=0).tolist()
            joined[name] = tuple(most) if isinstance(value, tuple) else type(value)(most[0])
        else:
            joined[name] = value
    return _rebuild(part, joined)


def _walk(
    tree: Any, path: str = "", declared: Mapping[str, Any] | None = None
) -> Iterator[tuple[str, Any, Mapping[str, Any]]]:
    """Yields the name of each leaf, its value, and what its field declares."""
    if isinstance(tree, dict):
        for key, value in tree.items():
            yield from _walk(value, f"{path}{key}.")
    elif dataclasses.is_dataclass(tree):
        for field in dataclasses.fields(tree):
            yield from _walk(getattr(tree, field.name), f"{path}{field.name}.", field.metadata)
    else:
        yield path[:-1], tree, declared or {}


def _rebuild(like: Any, leaves: Mapping[str, Any], path: str = "") -> Any:
    if not (isinstance(like, dict) or dataclasses.is_dataclass(like)):
        return leaves[path[:-1]]
    given = like if isinstance(like, dict) else vars(like)
    own = {key: _rebuild(x, leaves, f"{path}{key}.") for key, x in given.items()}
    kind: Any = type(like)
    return kind(**own)


def _find_offsets(
    name: str, declared: Mapping[str, Any], first_rows: Mapping[str, list[int]]
) -> list[int] | None:
    """Returns what each part adds to a column. Its table is looked for from the root inwards."""
    if not (table := declared.get("points_to")):
        return None
    scope, shift = name.split("."), declared["shift"]
    for depth in range(len(scope)):
        wanted = ".".join([*scope[:depth], table, ""])
        for rows in (x for other, x in first_rows.items() if f"{other}.".startswith(wanted)):
            if rows[-1] << shift > 1 << 31:
                limit = 1 << 31 - shift
                raise InputError(f"the maps have {rows[-1]} {table} in all; the limit is {limit}")
            return [row << shift for row in rows]
    return None


def _append_rows(
    parts: list[np.ndarray], offsets: list[int] | None, least: tuple[int, ...] | None
) -> np.ndarray:
    shapes = [(sum(map(len, parts)), *x.shape[1:]) for x in parts]
    shape, dtype = tuple(np.max([*shapes, least or shapes[0]], axis=0)), parts[0].dtype
    size = math.prod(shape) * dtype.itemsize
    memory = np.zeros(size + ALIGNMENT, np.uint8)
    whole = memory[-memory.ctypes.data % ALIGNMENT :][:size].view(dtype).reshape(shape)
    first = 0
    for number, part in enumerate(parts):
        rows, first = whole[first : first + len(part)], first + len(part)
        if part.shape[1:] != shape[1:]:
            rows[...] = np.array(-1).astype(dtype)
            rows = rows[tuple(map(slice, part.shape))]
        rows[...] = part + (part >= 0) * dtype.type(offsets[number]) if offsets else part
    return whole
