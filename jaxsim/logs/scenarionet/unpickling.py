"""Reads a pickle of plain data and NumPy arrays, without letting it run code.

`pickle.Unpickler` is not used, even with a list of allowed names. A few bytes can still make it
reserve gigabytes, hash a tuple for ever, or hand NumPy a forged dtype. Here the instructions are
followed one by one, and nothing that a file names is imported or called.
"""

import pickletools
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np

from jaxsim.errors import InputError, PastLimit
from jaxsim.reading.limits import MAX_DEPTH, MAX_ELEMENTS

MOST_GROWTH = 4  # values for each byte of the file, with a shared one counted wherever it is used
PLAIN_DTYPE = re.compile(r"b1|[iu][1248]|f[248]|U\d\d?")
NAMES = {
    "builtins.int": "int",
    "builtins.set": "set",
    "collections.defaultdict": "defaultdict",
    "numpy.dtype": "dtype",
    "numpy.ndarray": "ndarray",
    **{
        f"numpy.{core}.{module}.{name}": name
        for core in ("core", "_core")  # NumPy 1 and 2
        for module, name in (
            ("multiarray", "_reconstruct"),
            ("multiarray", "scalar"),
            ("numeric", "_frombuffer"),
        )
    },
}
LITERALS = {
    *("BININT", "BININT1", "BININT2", "BINFLOAT", "NONE", "BINUNICODE", "SHORT_BINUNICODE"),
    *("BINBYTES", "SHORT_BINBYTES", "BYTEARRAY8"),
}
TUPLES = {"EMPTY_TUPLE": 0, "TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}


@dataclass(frozen=True)
class _Name:
    """One of `NAMES`, which stands in for the class or function."""

    name: str


@dataclass
class _Blank:
    """An array, or the dtype with this `code`, whose content comes later in the pickle."""

    code: str | None = None
    slots: list[int] = field(default_factory=list)  # where the memo holds it


def load_plain(content: bytes) -> Any:
    """Returns the data in a pickle of protocol 3 or later. Its sets become lists.

    Raises:
        InputError: It is damaged, or holds more than numbers, text, containers and their arrays.
    """
    if not content.startswith(b"\x80"):
        raise InputError("it is no binary pickle" if content else "the file is empty")
    try:
        data = _follow(content)
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, OverflowError, DeprecationWarning):
        raise InputError("the pickle is cut or damaged") from None
    _check_growth(data, MOST_GROWTH * len(content))
    return data


def _follow(content: bytes) -> Any:
    stack: list[Any] = []
    below: list[list[Any]] = []  # the stacks that marks have put aside
    memo: dict[int, Any] = {}
    argument: Any
    for count, (opcode, argument, _) in enumerate(pickletools.genops(content)):
        if count > MAX_ELEMENTS:
            raise PastLimit(f"the pickle has more than the limit of {MAX_ELEMENTS:,} instructions")
        if (step := opcode.name) in LITERALS:
            stack.append(argument)
        elif step in ("MEMOIZE", "BINPUT", "LONG_BINPUT"):
            slot = len(memo) if argument is None else argument
            memo[slot] = stack[-1]
            if isinstance(stack[-1], _Blank):
                stack[-1].slots.append(slot)
        elif step in ("BINGET", "LONG_BINGET"):
            stack.append(memo[argument])
        elif step in TUPLES:
            stack.append(tuple([stack.pop() for _ in range(TUPLES[step])][::-1]))
        elif step == "MARK":
            below.append(stack)
            stack = []
        elif step in ("TUPLE", "FROZENSET"):
            items, stack = stack, below.pop()
            stack.append(tuple(items))
        elif step in ("APPENDS", "ADDITEMS", "SETITEMS"):
            items, stack = stack, below.pop()
            _fill(stack[-1], items)
        elif step in ("APPEND", "SETITEM"):
            items = [stack.pop() for _ in range(1 if step == "APPEND" else 2)][::-1]
            _fill(stack[-1], items)
        elif step in ("EMPTY_LIST", "EMPTY_SET", "EMPTY_DICT"):
            stack.append({} if step == "EMPTY_DICT" else [])
        elif step in ("NEWTRUE", "NEWFALSE"):
            stack.append(step == "NEWTRUE")
        elif step == "LONG1":
            # Longer numbers could be chosen to share a hash, which makes a dict slow.
            if argument.bit_length() > 64:
                raise InputError("the pickle holds a whole number of more than 64 bits")
            stack.append(argument)
        elif step == "GLOBAL":
            stack.append(_look_up(argument.split(" ")))
        elif step == "STACK_GLOBAL":
            stack.append(_look_up([stack.pop(), stack.pop()][::-1]))
        elif step == "REDUCE":
            arguments = stack.pop()
            stack[-1] = _make(stack[-1], arguments)
        elif step == "BUILD":
            state, blank = stack.pop(), stack.pop()
            stack.append(_finish(blank, state))
            while blank.slots:
                memo[blank.slots.pop()] = stack[-1]
        elif step not in ("PROTO", "FRAME", "STOP"):
            raise InputError(f"the pickle is damaged, or is not plain data: it uses {step}")
    (data,) = stack
    return data


def _fill(container: Any, items: list[Any]) -> None:
    if isinstance(container, list):
        container.extend(items)
    elif not isinstance(container, dict):
        raise TypeError
    elif all(isinstance(key, str | int | float | None) for key in items[::2]):
        container.update(zip(items[::2], items[1::2], strict=True))
    else:
        raise InputError("the pickle holds a dict whose keys are neither text nor numbers")


def _look_up(parts: list[str]) -> _Name:
    if (name := ".".join(part[:100] for part in parts)) not in NAMES:
        raise InputError(
            f"the pickle asks for {name!r}, which could run code; "
            "only plain data and NumPy arrays are read"
        )
    return _Name(NAMES[name])


def _make(maker: Any, arguments: Any) -> Any:
    """Returns what the call would, for the few calls by which plain data is pickled."""
    match maker, arguments:
        case _Name("_reconstruct"), (_Name("ndarray"), _, _):
            return _Blank()
        case _Name("dtype"), (str(code), _, _):
            if not PLAIN_DTYPE.fullmatch(code):
                raise InputError(f"the pickle holds an array of {code!r:.20}, not of plain numbers")
            return _Blank(code)
        case _Name("scalar"), (np.dtype() as dtype, bytes(raw)) if len(raw) == dtype.itemsize:
            if dtype.kind == "U":
                return raw.decode("utf-32-be" if dtype.byteorder == ">" else "utf-32-le")
            return _view(raw, dtype, (), "C").item()
        case _Name("_frombuffer"), (raw, dtype, shape, "C" | "F" as order):
            return _view(raw, dtype, shape, order)
        case _Name("defaultdict"), () | (_Name("int"),):
            return {}
        case _Name("set"), (list(items),):
            return items
        case _Name(name), _:
            raise InputError(f"the pickle calls {name} in a way that plain data never does")
    raise TypeError


def _finish(blank: Any, state: Any) -> np.ndarray | np.dtype:
    match blank, state:
        case _Blank(None), (_, shape, dtype, bool(by_column), raw):
            return _view(raw, dtype, shape, "F" if by_column else "C")
        case _Blank(str(code)), (_, "<" | ">" | "|" | "=" as order, None, None, None, *_):
            return np.dtype(order + code)
    raise TypeError


def _view(raw: Any, dtype: Any, shape: Any, order: Any) -> np.ndarray:
    """Returns an array over the file's own bytes, so that no shape can ask for more memory."""
    if not isinstance(dtype, np.dtype) or not isinstance(raw, bytes | bytearray):
        raise TypeError
    if dtype.kind == "U":
        raise InputError("the pickle holds an array of text, not of plain numbers")
    array = np.frombuffer(raw, dtype).reshape(shape, order=order)
    # An empty array can have any number of rows, which a loop would then visit.
    return array if array.size else array.reshape(0)


def _check_growth(data: Any, budget: int) -> None:
    """Refuses data that is far larger than its file, because it uses the same parts many times."""
    level = [data]
    for _ in range(MAX_DEPTH):
        containers: list[Iterable[Any]] = []
        for value in level:
            if isinstance(value, list | tuple):
                budget -= len(value)
                containers.append(value)
            elif isinstance(value, dict):
                budget -= 2 * len(value)
                containers.append(chain(value, value.values()))
            elif isinstance(value, str | bytes | bytearray):
                budget -= len(value) // 8
            elif isinstance(value, np.ndarray):
                budget -= value.size
        if budget < 0:
            raise PastLimit("the pickle repeats its parts so often that it would fill the memory")
        if not (level := list(chain.from_iterable(containers))):
            return
    raise PastLimit(f"the pickle's data is nested more than {MAX_DEPTH} deep, or holds itself")
