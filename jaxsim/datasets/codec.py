"""Writes trees of dataclasses and arrays as compressed bytes. Reading them runs no code."""

import dataclasses
import json
import struct
import zlib
from collections.abc import Iterable
from types import ModuleType
from typing import Any

import numpy as np

from jaxsim.errors import InputError

HEADER = struct.Struct("<IQQ")  # a checksum of the rest, and the bytes of the tree and of all
ALIGNMENT = 8


def list_classes(*modules: ModuleType) -> list[type]:
    """Returns the dataclasses that some modules define or import."""
    found = (x for module in modules for x in vars(module).values())
    return [x for x in found if isinstance(x, type) and dataclasses.is_dataclass(x)]


def encode(tree: Any) -> bytes:
    """Returns the bytes of dataclasses, dicts, tuples, arrays, numbers and text, nested at will."""
    import pyarrow as pa

    arrays = bytearray()

    def describe(node: Any) -> Any:
        if isinstance(node, np.ndarray):
            found = {"array": [node.dtype.str, node.shape, len(arrays)]}
            arrays.extend(node.tobytes() + bytes(-node.nbytes % ALIGNMENT))
            return found
        if dataclasses.is_dataclass(node):
            fields = {x.name: describe(getattr(node, x.name)) for x in dataclasses.fields(node)}
            return {"class": type(node).__name__, "fields": fields}
        if isinstance(node, dict):
            return {"fields": {key: describe(x) for key, x in node.items()}}
        if isinstance(node, tuple | list):
            return list(map(describe, node))
        return node.item() if isinstance(node, np.generic) else node

    text = json.dumps(describe(tree), separators=(",", ":")).encode()
    text += b" " * (-len(text) % ALIGNMENT)
    packed = pa.compress(text + arrays, "zstd", asbytes=True)
    return HEADER.pack(zlib.crc32(packed), len(text), len(text) + len(arrays)) + packed


def decode(content: bytes, classes: Iterable[type], field: str | None = None) -> Any:
    """Returns the tree that `encode` wrote, or only one `field` of it.

    It makes no class but these. A field that the bytes lack gets its default.
    """
    import pyarrow as pa

    packed, known = memoryview(content)[HEADER.size :], {x.__name__: x for x in classes}
    if len(content) < HEADER.size or HEADER.unpack_from(content)[0] != zlib.crc32(packed):
        raise InputError("a stored scene is damaged; prepare the data set again, in a new folder")
    _, first_array, size = HEADER.unpack_from(content)
    whole = memoryview(pa.decompress(packed, size, "zstd"))

    def build(node: Any) -> Any:
        if isinstance(node, list):
            return tuple(map(build, node))
        if not isinstance(node, dict):
            return node
        if "array" in node:
            dtype, shape, offset = node["array"]
            if np.dtype(dtype).kind not in "biuf":
                raise InputError(f"a stored scene holds an array of {dtype}")
            return np.ndarray(shape, dtype, whole, first_array + offset)
        fields = {key: build(x) for key, x in node["fields"].items()}
        if "class" in node and node["class"] not in known:
            raise InputError(f"a stored scene holds a {node['class']}, which this release lacks")
        return known[node["class"]](**fields) if "class" in node else fields

    tree = json.loads(bytes(whole[:first_array]))
    return build(tree if field is None else tree["fields"][field])
