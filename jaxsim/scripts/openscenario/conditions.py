"""Reads triggers."""

from collections.abc import Callable
from dataclasses import dataclass
from xml.etree.ElementTree import Element

import numpy as np

from jaxsim.errors import InputError, PastLimit, unknown_name
from jaxsim.reading.xml_values import get_attr
from jaxsim.scripts import assembly
from jaxsim.scripts.expressions import Call, Expression, call, choose, join
from jaxsim.scripts.openscenario.elements import get_child, refuse
from jaxsim.scripts.openscenario.positions import Positions
from jaxsim.scripts.openscenario.scope import Scope, Value, as_number, is_text
from jaxsim.scripts.program import Place

MOST_CONDITIONS = 1000
EDGES = {"none": "", "rising": "rising", "falling": "falling", "risingOrFalling": "changed"}
STATES = {
    "standbyState": "standby",
    "runningState": "running",
    "completeState": "complete",
    "startTransition": "began",
    "endTransition": "ended",
    "stopTransition": "stopped",
}
LINES = {
    "longitudinal": "ahead",
    "lateral": "left",
    "euclidianDistance": "straight",
    "cartesianDistance": "straight",
}
DIRECTIONS = {"longitudinal": "ahead", "lateral": "left"}


class Variables:
    """The variables of a scenario, and the parameters that its actions change.

    Text is held as a number that stands for it.
    """

    def __init__(self, scope: Scope, root: Element) -> None:
        changed = {
            get_attr(x, "parameterRef").removeprefix("$") for x in root.iter("ParameterAction")
        }
        self.first: list[Expression] = []
        self._texts: list[str] = []
        self._numbers: dict[tuple[str, str], tuple[int, bool]] = {}
        for declaration in root.findall("VariableDeclarations/*") + root.findall(
            "ParameterDeclarations/*"
        ):
            kind, name = (
                declaration.tag.removesuffix("Declaration").lower(),
                get_attr(declaration, "name").removeprefix("$"),
            )
            if kind == "variable" or name in changed:
                own = (
                    scope.look_up(name)
                    if kind == "parameter"
                    else scope.resolve(get_attr(declaration, "value"))
                )
                self._numbers[kind, name] = (len(self.first), is_text(declaration))
                self.first.append(self.encode(own, is_text(declaration)))

    def has(self, kind: str, name: str) -> bool:
        """Says whether a "variable" or a "parameter" of this name is one of them."""
        return (kind, name) in self._numbers

    def find(self, kind: str, name: str) -> tuple[int, bool]:
        """Returns the index of one, and whether it holds text."""
        if not self.has(kind, name):
            raise unknown_name(kind, name, [x for own, x in self._numbers if own == kind])
        return self._numbers[kind, name]

    def encode(self, value: Value, as_text: bool) -> Expression:
        """Returns a value as the number that a variable holds for it."""
        if not (as_text and isinstance(value, str)):
            return as_number(value)
        self._texts += [] if value in self._texts else [value]
        return float(self._texts.index(value))


@dataclass
class Conditions:
    """Reads the triggers of one scenario. `find_event` takes an element's type and its name."""

    positions: Positions
    variables: Variables
    find_event: Callable[[str, str], int]
    count: int = 0

    def read(self, scope: Scope, trigger: Element | None) -> Expression | None:
        """Returns when a <StartTrigger> or a <StopTrigger> holds, or None if there is none."""
        if trigger is None:
            return None
        groups = [[self._read_condition(scope, x) for x in group] for group in trigger]
        return join("or", [join("and", group) for group in groups if group])

    def _read_condition(self, scope: Scope, element: Element) -> Expression:
        self.count += 1 + len(element.findall("*/TriggeringEntities/*")[1:])
        if self.count > MOST_CONDITIONS:
            raise PastLimit(f"it has over {MOST_CONDITIONS:,} conditions")
        if (body := get_child(element)).tag == "ByValueCondition":
            found = self._read_by_value(scope, get_child(body))
        else:
            whose, test = (
                get_child(body, "TriggeringEntities"),
                get_child(body, "EntityCondition/*"),
            )
            rule = scope.choice(whose, "triggeringEntitiesRule", ("any", "all"), "any")
            get_child(whose, "EntityRef")
            entities = (self.positions.find_entity(scope, x) for x in whose)
            each = [
                call("and", Call("active", (x,)), self._read_by_entity(scope, test, x))
                for x in entities
            ]
            found = join("or" if rule == "any" else "and", each)
        if edge := EDGES[scope.choice(element, "conditionEdge", EDGES, "none")]:
            found = Call(edge, (found,))
        return assembly.delay(found, scope.number(element, "delay", 0.0), scope.shared.needs)

    def _read_by_value(self, scope: Scope, test: Element) -> Expression:
        if test.tag == "SimulationTimeCondition":
            return scope.compare(Call("time"), test)
        if test.tag == "StoryboardElementStateCondition":
            names = (scope.text(test, f"storyboardElement{x}") for x in ("Type", "Ref"))
            return Call(
                "status", (self.find_event(*names), STATES[scope.choice(test, "state", STATES)])
            )
        kind = test.tag.removesuffix("Condition").lower()
        if kind not in ("parameter", "variable"):
            raise refuse(test, "by value")
        name = get_attr(test, f"{kind}Ref").removeprefix("$")
        if kind == "parameter" and not self.variables.has(kind, name):
            return scope.compare(scope.look_up(name), test)
        number, as_text = self.variables.find(kind, name)
        if not as_text:
            return scope.compare(Call("variable", (number,)), test)
        rule = "==" if scope.choice(test, "rule", ("equalTo", "notEqualTo")) == "equalTo" else "!="
        return call(
            rule,
            Call("variable", (number,)),
            self.variables.encode(scope.text(test, "value"), True),
        )

    def _read_by_entity(self, scope: Scope, test: Element, own: int) -> Expression:
        speed = Call("speed", (own,))
        if "direction" in test.attrib and test.tag != "RelativeSpeedCondition":
            scope.choice(test, "direction", ("longitudinal",))
        match test.tag:
            case "TraveledDistanceCondition":
                return call(">", Call("travelled", (own,)), scope.number(test, "value"))
            case "StandStillCondition":
                return call(">", Call("stood", (own,)), scope.number(test, "duration"))
            case "SpeedCondition":
                return scope.compare(speed, test)
            case "AccelerationCondition":
                return scope.compare(Call("acceleration", (own,)), test)
            case "AngleCondition":
                scope.choice(test, "angleType", ("heading",))
                scope.choice(test, "coordinateSystem", ("world",), "world")
                turned = call("abs", Call("heading", (own,)) - scope.number(test, "angle"))
                apart = call("abs", call("%", turned + np.pi, 2 * np.pi) - np.pi)
                return call("<=", apart, scope.number(test, "angleTolerance"))
        other = self._read_target(scope, test)
        there = Call("active", (other,)) if isinstance(other, int) else 1.0
        return call("and", there, self._read_relation(scope, test, own, other))

    def _read_target(self, scope: Scope, test: Element) -> int | Place:
        if "entityRef" in test.attrib:
            return self.positions.find_entity(scope, test)
        target = get_child(test, "*/*" if test.tag == "TimeToCollisionCondition" else "*")
        if target.tag == "EntityRef":
            return self.positions.find_entity(scope, target)
        return self.positions.read(scope, target)

    def _read_relation(
        self, scope: Scope, test: Element, own: int, other: int | Place
    ) -> Expression:
        match test.tag:
            case "CollisionCondition":
                return call("<=", Call("distance", (own, other, "straight boxes")), 0.0)
            case "ReachPositionCondition":
                return call(
                    "<=",
                    Call("distance", (own, other, "straight")),
                    scope.number(test, "tolerance"),
                )
            case "RelativeSpeedCondition" if isinstance(other, int):
                if "direction" not in test.attrib:
                    return scope.compare(Call("speed", (own,)) - Call("speed", (other,)), test)
                how = DIRECTIONS[scope.choice(test, "direction", DIRECTIONS)]
                return scope.compare(-Call("closing", (other, own, how)), test)
        is_along = scope.flag(test, "alongRoute", False)
        usual = (
            "longitudinal"
            if is_along or test.tag == "TimeHeadwayCondition"
            else "euclidianDistance"
        )
        line = LINES[scope.choice(test, "relativeDistanceType", LINES, usual)]
        system = scope.choice(
            test, "coordinateSystem", ("entity", "road", "lane"), "road" if is_along else "entity"
        )
        how = line + " road" * (system != "entity") + " boxes" * scope.flag(test, "freespace")
        metres = Call("distance", (own, other, how))
        if test.tag in ("DistanceCondition", "RelativeDistanceCondition"):
            return scope.compare(call("abs", metres), test)
        if test.tag == "TimeHeadwayCondition":
            rate: Expression = Call("speed", (own,))
            is_ahead = call(
                ">=", metres if line == "ahead" else Call("distance", (own, other, "ahead")), 0.0
            )
        elif test.tag == "TimeToCollisionCondition":
            rate = Call("closing", (own, other, line)) * choose(call("<", metres, 0.0), [1.0, -1.0])
            is_ahead = 1.0
        else:
            raise InputError(f"a <{test.tag}> is no condition on an entity")
        seconds = call("/", call("abs", metres), call("max", rate, 1e-6))
        return join("and", [is_ahead, call(">", rate, 1e-6), scope.compare(seconds, test)])
