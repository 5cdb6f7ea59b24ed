"""Reads an XML file, plain or gzipped."""

import gzip
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from jaxsim.errors import InputError
from jaxsim.files import FileName

MAX_BYTES = 1 << 30  # after unzipping
HEAD_BYTES = 1 << 16  # enough for the comments before a root element
GZIP_MAGIC = b"\x1f\x8b"


class FileError(InputError):
    """An `InputError` that already names the file at fault."""


@contextmanager
def blaming(file: FileName | None) -> Iterator[None]:
    """Put the file's name before any `InputError` that names no file yet."""
    try:
        yield
    except InputError as error:
        if file is None or isinstance(error, FileError):
            raise
        raise FileError(f"{file}: {error}") from None


def as_path(name: FileName) -> Path:
    if not isinstance(name, str | os.PathLike):
        raise InputError(f"a file is given by its path, not by a {type(name).__name__}")
    if name == "":
        raise InputError("the name of a file is empty")
    try:
        return Path(name).expanduser()
    except RuntimeError:  # "~name" is no user's home, so it is a file's name
        return Path(name)


def as_paths(names: FileName | Sequence[FileName]) -> list[Path]:
    """The paths of a list of files. A single path counts as a list of one."""
    if isinstance(names, str) or not isinstance(names, Sequence):
        return [as_path(names)]
    return [as_path(name) for name in names]


def read_bytes(path: Path, most: int | None = None) -> bytes:
    """Unzipped: the first `most` bytes, or else all, up to the limit."""
    try:
        with path.open("rb") as file:
            zipped = file.peek(2)[:2] == GZIP_MAGIC
            content = (gzip.GzipFile(fileobj=file) if zipped else file).read(most or MAX_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"broken gzip data ({error})") from None
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror})") from None
    except ValueError as error:  # a name that the file system cannot spell
        raise InputError(f"cannot be read ({error})") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"holds more than the limit of {MAX_BYTES >> 20} MB")
    return content


def root_tag(path: Path) -> str | None:
    """The name of the root element, from the start of the file. None if it is not readable XML."""
    parser: ElementTree.XMLPullParser[Any] = ElementTree.XMLPullParser(["start"])
    with suppress(ElementTree.ParseError, LookupError, ValueError):
        parser.feed(read_bytes(path, HEAD_BYTES))
        for event in parser.read_events():
            element: Any = event[-1]
            return element.tag.rpartition("}")[2]
    return None


def read_xml(path: Path) -> ElementTree.Element:
    """The root element, with namespaces taken off every tag."""
    content = read_bytes(path)
    if not content.strip():
        raise InputError("the file is empty")
    try:
        root = ElementTree.fromstring(content)
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"not well-formed XML ({error})") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root


def text(element: ElementTree.Element, name: str) -> str:
    """A required attribute."""
    if (value := element.get(name)) is None:
        raise InputError(f"{describe(element)} has no {name!r} attribute")
    return value


def number(element: ElementTree.Element, name: str, default: float | None = None) -> float:
    """A numeric attribute, required unless it has a default."""
    if default is not None and name not in element.attrib:
        return default
    value = text(element, name)
    try:
        return float(value)
    except ValueError:
        raise InputError(f"{describe(element)}: {name}={value!r} is not a number") from None


def describe(element: ElementTree.Element) -> str:
    name = element.get("id")
    return f"a <{element.tag}>" if name is None else f"{element.tag} {name!r}"
