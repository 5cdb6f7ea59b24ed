"""Nested arrays in a `.npz` file, with JSON for the rest. Loading one executes nothing."""

import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from jaxsim import config
from jaxsim.arrays import EntitySet, NamedArrays
from jaxsim.errors import InputError
from jaxsim.files import FileName, replacing

DAMAGE = (ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile, zlib.error)


def save(path: FileName, kind: str, version: int, about: dict[str, Any], tree: Any) -> None:
    arrays: dict[str, Any] = {}
    about = {"kind": kind, "version": version, "tree": _outline(tree, "", arrays)} | about
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, about=json.dumps(about), **arrays)


@contextmanager
def loaded(path: FileName, kind: str, version: int) -> Iterator[tuple[dict[str, Any], Any]]:
    """What `save` was given. A fault in the body is put down to the file too."""
    try:
        with Path(path).open("rb") as file, np.load(file, allow_pickle=False) as stored:
            about = json.loads(str(stored["about"]))
            if about["kind"] != kind:
                raise InputError(f"it holds a {about['kind']}, not a {kind}")
            config.check_version(about, version)
            yield about, _filled(about["tree"], stored)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror or error})") from None
    except DAMAGE:
        raise InputError(f"{path}: damaged, or not a jaxsim {kind}") from None


def _outline(tree: Any, place: str, arrays: dict[str, Any]) -> Any:
    """`tree` as JSON, with each array moved into `arrays` and its key left behind."""

    def parts(items: Any) -> list[Any]:
        return [[key, _outline(x, f"{place}/{key}", arrays)] for key, x in items]

    if tree is None:
        return None
    if isinstance(tree, EntitySet):
        fields = {key: x for key, x in vars(tree).items() if key != "names"}
        return {"entities": parts(fields.items()), "names": tree.names}
    if isinstance(tree, NamedArrays):
        return {"named": parts(tree.items()), "ranks": tree.ranks}
    if isinstance(tree, Mapping) and all(isinstance(key, str | int) for key in tree):
        return {"dict": parts(tree.items())}
    if type(tree) is tuple:
        return {"tuple": parts(enumerate(tree))}
    try:
        array = np.asarray(tree) if hasattr(tree, "dtype") else None
    except TypeError:  # a random key
        array = None
    if array is None or array.dtype.kind not in "biufU":
        what = getattr(tree, "dtype", type(tree).__name__)
        raise InputError(f"{place[1:]} is a {what}; only dicts, tuples and plain arrays are saved")
    arrays[key := f"{len(arrays)}{place}"] = array
    return key


def _filled(outline: Any, stored: Any) -> Any:
    def parts(kind: str) -> dict[Any, Any]:
        return {key: _filled(x, stored) for key, x in outline[kind]}

    if outline is None:
        return None
    if isinstance(outline, str):
        return stored[outline]
    if "entities" in outline:
        return EntitySet(**parts("entities"), names=tuple(outline["names"]))
    if "named" in outline:
        return NamedArrays(parts("named"), outline["ranks"])
    return tuple(parts("tuple").values()) if "tuple" in outline else parts("dict")
