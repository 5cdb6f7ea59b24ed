"""Parses the numbers and weighted choices of SUMO's demand files."""

from bisect import bisect
from collections.abc import Iterable, Mapping
from itertools import accumulate
from math import nan
from random import Random
from typing import Generic, TypeVar

from jaxsim.errors import InputError

LARGEST = 1e9
T = TypeVar("T")
Attributes = Mapping[str, str]


def to_float(
    value: str, name: str, low: float = 0.0, high: float = LARGEST, *, above: bool = False
) -> float:
    """Returns a number from `low` to `high`. With `above`, `low` itself is refused."""
    try:
        number = float(value)
    except ValueError:
        number = nan
    if number != number:
        raise InputError(f"{name}={value!r} is not a number")
    if number < low or (above and number == low):
        raise InputError(f"{name}={value!r} must be {'above' if above else 'at least'} {low:g}")
    if number > high:
        raise InputError(f"{name}={value!r} must be at most {high:g}")
    return number


def to_int(value: str, name: str) -> int:
    """Returns a whole number of at least 0."""
    if not (number := to_float(value, name)).is_integer():
        raise InputError(f"{name}={value!r} is not a whole number")
    return int(number)


def read_members(attributes: Attributes, name: str) -> list[tuple[str, float | None]]:
    """Returns the ids that a distribution lists under `name`, with their weights if it has any."""
    names = attributes.get(name, "").split()
    if not (weights := attributes.get("probabilities", "").split()):
        return [(member, None) for member in names]
    if len(weights) != len(names):
        raise InputError(f"it has {len(weights)} probabilities for {len(names)} {name}")
    return [(x, to_float(w, "probabilities")) for x, w in zip(names, weights, strict=True)]


class Choice(Generic[T]):
    """Draws from options with weights that need not add up to 1."""

    def __init__(self, weighted: Iterable[tuple[T, float]]) -> None:
        possible = [(option, weight) for option, weight in weighted if weight > 0]
        if not possible:
            raise InputError("it has no member with a probability above 0")
        self.options = [option for option, _ in possible]
        total = sum(weight for _, weight in possible)
        self.shares = [weight / total for _, weight in possible]
        self._bounds = list(accumulate(self.shares))[:-1]

    @staticmethod
    def mix(weighted: Iterable[tuple["Choice[T]", float]]) -> "Choice[T]":
        """Returns one choice among the options of several weighted ones."""
        weights: dict[T, float] = {}
        for choice, weight in weighted:
            for option, share in zip(choice.options, choice.shares, strict=True):
                weights[option] = weights.get(option, 0.0) + weight * share
        return Choice(weights.items())

    def draw(self, random: Random) -> T:
        """Returns an option at random. With only one, it takes no random number."""
        return self.options[bisect(self._bounds, random.random()) if self._bounds else 0]
