"""Reads the values that a <ParameterValueDistribution> and a user give to parameters."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any
from xml.etree.ElementTree import Element

from jaxsim.errors import InputError, PastLimit, prefixing
from jaxsim.reading.xml_values import get_attr, get_number
from jaxsim.scripts.assembly import MOST_OPTIONS
from jaxsim.scripts.expressions import Expression, call, refer_to
from jaxsim.scripts.openscenario.elements import get_child, refuse
from jaxsim.scripts.openscenario.scope import to_number
from jaxsim.scripts.program import Parameter

LARGEST = 1e12
TAIL = 1e-6  # of a normal distribution, that is cut off each end so that every draw is finite


@dataclass
class Variation:
    """What is given to each parameter: text or a number, a range, a formula, or an option."""

    fixed: dict[str, float | str] = field(default_factory=dict)
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    formulas: dict[str, Expression] = field(default_factory=dict)  # of a range of its own
    choices: list[Parameter] = field(default_factory=list)
    samples: int | None = None

    @property
    def names(self) -> list[str]:
        """The parameters of the scenario that it gives a value."""
        ranged = (x for x in self.ranges if x.removesuffix(" quantile") not in self.formulas)
        return [
            *self.fixed,
            *ranged,
            *self.formulas,
            *(x for own in self.choices for x in own.names),
        ]

    def add_choice(self, choice: Parameter) -> None:
        """Adds a parameter with options, or if it has only one, the values of that."""
        if not choice.options:
            raise InputError("it has no values")
        if len(choice.options) > MOST_OPTIONS:
            raise PastLimit(f"it has over {MOST_OPTIONS:,} values")
        if len(choice.options) == 1:
            self.fixed |= dict(zip(choice.names, choice.options[0], strict=True))
        else:
            self.choices.append(choice)

    def override(self, name: str, given: Any) -> None:
        """Puts a value as a scenario gives it in place of the file's.

        Of a parameter that changes together with others, it keeps the sets that have that value.
        """
        for table in (self.fixed, self.ranges, self.formulas):
            table.pop(name, None)
        self.ranges.pop(f"{name} quantile", None)
        values = given["values"] if isinstance(given, Mapping) else [given]
        values = [x if isinstance(x, str | tuple) else float(x) for x in values]
        old = next((x for x in self.choices if name in x.names), None)
        self.choices = [x for x in self.choices if x is not old]
        if old is not None and len(old.names) > 1:
            column, wanted = old.names.index(name), [_read_value(x) for x in values]
            if not (kept := tuple(x for x in old.options if _read_value(x[column]) in wanted)):
                known = ", ".join(dict.fromkeys(str(x[column]) for x in old.options))
                raise InputError(f"it changes together with others, so choose from: {known}")
            self.add_choice(replace(old, options=kept))
        elif isinstance(given, tuple):
            self.ranges[name] = given
        else:
            self.add_choice(Parameter(name, (name,), tuple((x,) for x in values)))


def read_variation(element: Element, defaults: Mapping[str, str]) -> Variation:
    """Returns what a <ParameterValueDistribution> gives. A set may leave values at `defaults`."""
    found = Variation()
    for stochastic in element.iterfind("Stochastic"):
        found.samples = max(int(get_number(stochastic, "numberOfTestRuns", limit=LARGEST)), 1)
    for other in (
        x for x in element if x.tag not in ("ScenarioFile", "Deterministic", "Stochastic")
    ):
        raise refuse(other)
    for number, given in enumerate(
        element.findall("Deterministic/*") + element.findall("Stochastic/*")
    ):
        name = given.get("parameterName", f"set {number}")
        with prefixing(f"the distribution of {name!r}"):
            _read_distribution(found, name, get_child(given), defaults)
    if len(set(names := found.names)) < len(names):
        raise InputError(f"the parameter {max(names, key=names.count)!r} has two distributions")
    return found


def _read_distribution(
    found: Variation, name: str, given: Element, defaults: Mapping[str, str]
) -> None:
    match given.tag:
        case "DistributionSet" | "ProbabilityDistributionSet":
            values = tuple((get_attr(x, "value"),) for x in given)
            weights = tuple(get_number(x, "weight", 1.0, LARGEST) for x in given)
            if weights and (min(weights) < 0 or not max(weights)):
                raise InputError("no weight may be below 0, and one must be above")
            found.add_choice(
                Parameter(name, (name,), values, weights if len(set(weights)) > 1 else ())
            )
        case "DistributionRange":
            # In decimals, steps of 0.1 end on the upper limit.
            first, last = (Decimal(repr(x)) for x in _read_range(get_child(given, "Range")))
            if not (step := Decimal(repr(get_number(given, "stepWidth")))) > 0:
                raise InputError("its stepWidth must be above 0")
            count = min(int((last - first) / step), MOST_OPTIONS) + 1
            found.add_choice(
                Parameter(name, (name,), tuple((float(first + n * step),) for n in range(count)))
            )
        case "ValueSetDistribution":
            sets = [
                {get_attr(x, "parameterRef"): get_attr(x, "value") for x in own} for own in given
            ]
            names = tuple(dict.fromkeys(key for own in sets for key in own))
            options = tuple(tuple(own.get(x, defaults.get(x, "")) for x in names) for own in sets)
            found.add_choice(Parameter(name, names, options))
        case "UniformDistribution":
            found.ranges[name] = _read_range(get_child(given, "Range"))
        case "NormalDistribution":
            from scipy.special import ndtr

            mean, variance = (
                get_number(given, x, limit=LARGEST) for x in ("expectedValue", "variance")
            )
            if not variance > 0:
                raise InputError("its variance must be above 0")
            ends = next(map(_read_range, given.iterfind("Range")), (-LARGEST, LARGEST))
            low, high = (
                min(max(float(ndtr((x - mean) / variance**0.5)), TAIL), 1 - TAIL) for x in ends
            )
            if low == high and ends[0] < ends[1]:
                raise InputError("its range lies too far from its expectedValue")
            found.ranges[f"{name} quantile"] = (low, high)
            found.formulas[name] = mean + variance**0.5 * call(
                "normal", refer_to(f"{name} quantile")
            )
        case _:
            raise refuse(given)


def _read_range(element: Element) -> tuple[float, float]:
    low, high = (get_number(element, f"{x}Limit", limit=LARGEST) for x in ("lower", "upper"))
    if low > high:
        raise InputError("its lowerLimit is above its upperLimit")
    return low, high


def _read_value(given: Any) -> Any:
    return number if isinstance(given, str) and (number := to_number(given)) is not None else given
