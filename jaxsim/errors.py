"""The one exception that bad input raises."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

LONGEST_MESSAGE = 800  # characters; a message may quote a value of any size


class InputError(ValueError):
    """A file, name, setting or argument cannot be used. The message is one line with the cause."""

    def __init__(self, message: str = "") -> None:
        line, half = " ".join(map(str.strip, str(message).splitlines())), LONGEST_MESSAGE // 2
        super().__init__(line if len(line) <= 2 * half else f"{line[:half]} … {line[-half:]}")


class FileError(InputError):
    """An `InputError` whose message already names the file at fault."""


class PastLimit(InputError):
    """The input asks for more than a stated limit, so a reader must not read on past it."""


class DoesNotFit(InputError):
    """The map lacks what the setting `key` needs. For "vehicles", it has `room` for too few."""

    def __init__(self, message: str = "", key: str = "", needed: int = 0, room: int = 0) -> None:
        super().__init__(message)
        self.key, self.needed, self.room = key, needed, room


@contextmanager
def blaming(file: object) -> Iterator[None]:
    """Puts the file's name, if there is one, before any `InputError` that names no file yet."""
    try:
        yield
    except InputError as error:
        if file is None or isinstance(error, FileError):
            raise
        raise FileError(f"{file}: {error}") from None


@contextmanager
def prefixing(part: str | None) -> Iterator[None]:
    """Puts the name of the part that is being read, if any, before any `InputError`."""
    try:
        yield
    except InputError as error:
        error.args = InputError(f"{part}: {error}").args if part else error.args
        raise error from None


def unknown_name(kind: str, name: object, known: Iterable[str]) -> InputError:
    """Returns the error for a name that is not `known`, with the nearest match or the choices."""
    choices = sorted(known)
    by_letters = {choice.lower(): choice for choice in choices}
    for nearest in difflib.get_close_matches(str(name).lower(), by_letters, n=1):
        return InputError(f"unknown {kind} {name!r}; did you mean {by_letters[nearest]!r}?")
    listed = ", ".join(choices[:24]) + (", ..." if len(choices) > 24 else "")
    return InputError(f"unknown {kind} {name!r}; choose from: {listed}")


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Turns a failed import of an optional library into an error that names its extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"{error.name} is missing; install it with: pip install 'jaxsim-drive[{extra}]'"
        ) from None
