"""A user's own parts: how `module:name` is imported, and how an object is named in a file."""

import inspect
import pkgutil
import re
import sys
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, PlainSerializer

from jaxsim.errors import InputError

REFERENCE = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)*:[^\W\d]\w*")


def is_reference(text: Any) -> bool:
    """Says whether `text` has the form `module:name`."""
    return isinstance(text, str) and REFERENCE.fullmatch(text) is not None


def import_part(reference: str) -> Any:
    """Imports `module:name`, and calls it if it is a class. The working folder is searched last."""
    folder, module = str(Path.cwd()), reference.partition(":")[0]
    if folder not in sys.path:
        sys.path.append(folder)  # for good, since the module may import others later
    try:
        found = pkgutil.resolve_name(reference)
        return found() if isinstance(found, type) else found
    except (ImportError, AttributeError, SyntaxError, TypeError) as error:
        raise InputError(f"{reference} cannot be loaded from {module}: {error}") from error


def name_part(part: Any) -> str:
    """Returns the `module:name` of a function, or of an object's class. Text names itself."""
    if isinstance(part, str):
        return part
    if isinstance(part, partial):
        return name_part(part.func)
    named = part if inspect.isroutine(part) else type(part)
    return f"{named.__module__}:{re.sub(r'[<>]', '', named.__name__)}"


def drop_module(name: Any) -> Any:
    """Returns a part's name without its module, since a notebook's may later be a file."""
    return name.partition(":")[2] if is_reference(name) else name


def make_missing_error(key: str, name: str) -> InputError:
    """Returns the error for a part that a stored file names, and that the caller did not pass."""
    return InputError(
        f"the run was made with your own {key}, which is never imported unasked; "
        f"pass it again, as a keyword or with --set {key}={name:.80}"
    )


@dataclass(frozen=True)
class OwnPart:
    """An object with the name that files know it by. If only the name was read, it has no value."""

    name: str = field(compare=False)
    value: Any = None

    @staticmethod
    def load(given: Any) -> "OwnPart":
        """Returns the part for an object, or for a `module:name`, which is imported."""
        if isinstance(given, OwnPart):
            return given
        value = import_part(given) if is_reference(given) else given
        # An instance goes by its class, so that it has one name however it is passed.
        is_named = drop_module(name_part(value)) == drop_module(name_part(given))
        return OwnPart(name_part(given if is_named else value), value)

    def __repr__(self) -> str:
        return self.name


def _to_own_part(given: Any) -> OwnPart | None:
    """Wraps an object. Text is kept as a name alone, so that checking a file imports nothing."""
    if given is None:
        return None
    if isinstance(given, str) and not is_reference(given):
        raise ValueError(f"give an object or its module:name, not {given!r:.60}")
    part = OwnPart(given) if isinstance(given, str) else OwnPart.load(given)
    if isinstance(part.value, type):
        raise ValueError(f"give an instance, as in {part.value.__name__}(), not the class")
    try:
        hash(part)
    except TypeError:
        raise ValueError(
            f"{part.name} is part of the compiled program, so it must be hashable; "
            "make it a frozen dataclass, with tuples for its lists"
        ) from None
    return part


# A setting that holds an `OwnPart`, and is stored as its name.
Own = Annotated[Any, AfterValidator(_to_own_part), PlainSerializer(lambda part: part and part.name)]
