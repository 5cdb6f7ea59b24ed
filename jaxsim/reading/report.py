"""Collects what a reader ignored, derived, mended or left out, and lets it read on past a fault."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from jaxsim.errors import InputError, PastLimit

NAMED = 5  # examples in a line
Item = TypeVar("Item")
Result = TypeVar("Result")


class Tally(defaultdict[str, set[str]]):
    """Maps each kind of thing, named in the plural, to the names of those that were met."""

    def __init__(self) -> None:
        super().__init__(set)

    def to_lines(self) -> tuple[str, ...]:
        """Returns a line for each kind, with its count and some of the names."""
        met = sorted((kind, sorted(names)) for kind, names in self.items() if names)
        return tuple(
            f"{kind}: {len(names)} ({', '.join(names[:NAMED] + ['…'] * (len(names) > NAMED))})"
            for kind, names in met
        )


class Report:
    """What a reader has to say about one file. `LaneGraph` has three fields of the same names."""

    def __init__(self) -> None:
        self.ignored, self.derived, self.warnings = Tally(), Tally(), Tally()
        self._first_fault: dict[str, str] = {}

    @contextmanager
    def dropping(self, kind: str, name: str) -> Iterator[None]:
        """Leaves one element out if reading it raises an `InputError`, and counts it.

        `kind` is what the element is, in the plural, such as "lanelets". `name` is its id.
        """
        try:
            yield
        except PastLimit:
            raise
        except InputError as error:
            self.drop(kind, name, str(error))

    def drop(self, kind: str, name: str, cause: str) -> None:
        """Counts a faulty element that is left out. Each kind's line gives its first cause."""
        cause = self._first_fault.setdefault(kind, cause)
        self.warnings[f"faulty {kind} left out (first, {cause})"].add(name)

    def read_each(
        self, kind: str, items: Iterable[tuple[str, Item]], read: Callable[[Item], Result]
    ) -> dict[str, Result]:
        """Returns what `read` makes of each named item, without those that it finds faulty."""
        found = {}
        for name, item in items:
            with self.dropping(kind, name):
                found[name] = read(item)
        return found

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Adds what was left out to the error for a file in which nothing usable remains."""
        try:
            yield
        except PastLimit:
            raise
        except InputError as error:
            faults = [f"faulty {kind} were left out ({x})" for kind, x in self._first_fault.items()]
            raise type(error)("; ".join([str(error), *faults])) from None
