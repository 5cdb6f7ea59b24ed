"""Reads the entities and the storyboard of a scenario, once its parameters have values."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import reduce
from typing import Any
from xml.etree.ElementTree import Element

from jaxsim.errors import InputError, PastLimit, unknown_name
from jaxsim.scripts import assembly, program
from jaxsim.scripts.expressions import Expression, call, walk
from jaxsim.scripts.network import Network
from jaxsim.scripts.openscenario.actions import LIMITS, Actions
from jaxsim.scripts.openscenario.conditions import Conditions, Variables
from jaxsim.scripts.openscenario.elements import get_child, refuse
from jaxsim.scripts.openscenario.positions import HERE, Positions
from jaxsim.scripts.openscenario.scope import Scope, fix
from jaxsim.scripts.program import UNLIMITED, Action, Actor, Event, Script
from jaxsim.vehicles import KINDS

CATEGORIES = {
    **dict.fromkeys(("car", "van", "other"), "car"),
    **dict.fromkeys(("truck", "heavyTruck", "semitractor", "trailer", "semitrailer"), "truck"),
    **dict.fromkeys(("bus", "tram", "train"), "bus"),
    **dict.fromkeys(("motorbike", "motorcycle"), "motorcycle"),
    **dict.fromkeys(("bicycle", "standupScooter", "micromobilityDevice"), "bicycle"),
}
BODIES = ("Vehicle", "Pedestrian", "MiscObject")
CHILDREN = {
    "Storyboard": "Story",
    "Story": "Act",
    "Act": "ManeuverGroup",
    "ManeuverGroup": "Maneuver",
    "Maneuver": "Event",
    "Event": "Action",
}
PRIORITIES = ("overwrite", "override", "skip", "parallel")


@dataclass(eq=False)
class _Node:
    """An element of the storyboard, with its scope and the names that lead to it."""

    element: Element
    scope: Scope
    path: tuple[str, ...]
    actors: list[int]
    children: list["_Node"] = field(default_factory=list)

    def list_all(self) -> Iterator["_Node"]:
        yield self
        for child in self.children:
            yield from child.list_all()


def find_ego(root: Element, scope: Scope, wanted: str | None) -> int:
    """Returns the entity that is `wanted`, or called ego, or has a controller, or is first."""
    objects = root.findall("Entities/ScenarioObject")
    names = [scope.text(x, "name") for x in objects]
    if not names:
        raise InputError("it has no <ScenarioObject>")
    if wanted is not None and wanted not in names:
        raise unknown_name("entity", wanted, names)
    ranks = [
        (name == wanted, name.lower() in ("ego", "hero"), x.find("ObjectController/*") is not None)
        for name, x in zip(names, objects, strict=True)
    ]
    return ranks.index(max(ranks))


def read_script(
    root: Element,
    scope: Scope,
    network: Network,
    origin: tuple[float, float],
    ego: int,
    has_agent: bool,
) -> Script:
    """Returns the script of a scenario, without its parameters."""
    objects = root.findall("Entities/ScenarioObject")
    if len(objects) > program.MOST_ACTORS:
        raise PastLimit(f"it has {len(objects):,} entities; the limit is {program.MOST_ACTORS}")
    actors = tuple(_read_actor(scope, x, n == ego, has_agent) for n, x in enumerate(objects))
    if len(set(names := [x.name for x in actors])) < len(names):
        raise InputError(f"two entities are named {max(names, key=names.count)!r}")
    version = int(fix(scope.number(get_child(root, "FileHeader"), "revMinor")))
    positions, variables = Positions(network, origin, names, version), Variables(scope, root)
    actions, board = Actions(positions, variables, ego), get_child(root, "Storyboard")
    first: list[Action] = []
    for element in board.iterfind("Init/Actions/*"):
        whose = [positions.find_entity(scope, element)] if element.tag == "Private" else []
        first += [
            x for one in (element if whose else [element]) for x in actions.read(scope, one, whose)
        ]
    if not any(x.actor == ego and isinstance(x, program.Teleport | program.Follow) for x in first):
        raise InputError(f"<Init> gives the ego, {names[ego]!r}, no position")
    events, stop = _Events(positions, actions, variables).read(board, scope)
    if any(x is HERE for x in walk((tuple(first), events, stop))):
        raise InputError("a <ClothoidSpline> that a position lies on needs a <PositionStart>")
    own = [x for x in (*first, *(event.action for event in events)) if x and x.actor == ego]
    return Script(
        actors,
        assembly.order_first_actions(actors, first),
        events,
        variables=tuple(variables.first),
        stop=stop,
        speed_limit=_find_set_speed(own),
        goal=actions.goals[-1] if actions.goals else None,
        keeps_to_road=True,
    )


def _find_set_speed(actions: list[Action]) -> Expression | None:
    """Returns the highest speed that the ego's actions set, if they all name theirs."""
    speeds: list[Any] = [getattr(x, "target", x) for x in actions if "speed" in x.controls]
    if not speeds or any(isinstance(x, Action) or not program.is_fixed(x) for x in speeds):
        return None
    return reduce(lambda a, b: call("max", a, b), (call("abs", x) for x in speeds))


def _read_actor(scope: Scope, element: Element, is_ego: bool, has_agent: bool) -> Actor:
    name = scope.text(element, "name")
    if not is_ego and element.find("ObjectController/*") is not None:
        raise refuse(get_child(element, "ObjectController"), f"for {name!r}, which is not the ego,")
    given = next((x for x in element if x.tag != "ObjectController"), element)
    body, scope = scope.open(given, *BODIES)
    kind = {"Pedestrian": "pedestrian", "MiscObject": "obstacle"}.get(body.tag)
    kind = kind or CATEGORIES[scope.choice(body, "vehicleCategory", CATEGORIES)]
    centre, size = (get_child(body, f"BoundingBox/{x}") for x in ("Center", "Dimensions"))
    length, width = (scope.number(size, x) for x in ("length", "width"))
    scope.shared.needs += [assembly.require_size(name, x) for x in (length, width)]
    limits = next(body.iterfind("Performance"), Element("Performance"))
    gain, loss, top = (scope.number(limits, x, UNLIMITED) for x in LIMITS)
    ahead, left = scope.number(centre, "x"), scope.number(centre, "y")
    agent = 0 if is_ego and has_agent else None
    return Actor(
        name, float(KINDS.index(kind)), length, width, (ahead, left), (gain, loss, top), agent
    )


class _Events:
    """Flattens a storyboard. An element that only holds others, and that no trigger names, goes."""

    def __init__(self, positions: Positions, actions: Actions, variables: Variables) -> None:
        self.positions, self.actions, self.count = positions, actions, 0
        self.conditions = Conditions(positions, variables, lambda *x: self.rows[self._find(*x)])
        self.rows: dict[_Node, int] = {}

    def read(self, board: Element, scope: Scope) -> tuple[tuple[Event, ...], Expression | None]:
        top = self._open(board, scope, (), [])
        self.nodes = list(top.list_all())[1:]
        named = {
            self._find(*(node.scope.text(test, f"storyboardElement{x}") for x in ("Type", "Ref")))
            for node in top.list_all()
            for trigger in node.element.findall("StartTrigger")
            + node.element.findall("StopTrigger")
            for test in trigger.iter("StoryboardElementStateCondition")
        }
        plan: list[tuple[_Node, _Node, int | None, Action | None]] = []

        def add(node: _Node, above: _Node, parent: int | None) -> None:
            element, found = node.element, []
            if element.tag == "Action":
                found = self.actions.read(node.scope, get_child(element), node.actors)
            has_rule = any("Trigger" in x.tag for x in element) or self._count_runs(node) > 1
            has_rivals = element.tag == "Event" and len(above.children) > 1
            if has_rule or has_rivals or node in named:
                self.rows[node] = len(plan)
                plan.append((node, above, parent, None))
                parent = self.rows[node]
            plan.extend((node, above, parent, action) for action in found)
            for child in node.children:
                add(child, node, parent)

        for story in top.children:
            add(story, top, None)
        events = tuple(
            self._make_event(node, above, parent)
            if action is None
            else Event(parent=parent, action=action)
            for node, above, parent, action in plan
        )
        return events, self.conditions.read(scope, board.find("StopTrigger")) or None

    def _open(
        self, element: Element, scope: Scope, path: tuple[str, ...], actors: list[int]
    ) -> _Node:
        if (count := self.count) > 4 * program.MOST_EVENTS:
            raise PastLimit(f"its storyboard has over {count - 1:,} elements")
        self.count += 1
        node = _Node(element, scope, path, actors)
        if element.tag == "ManeuverGroup":
            node.actors = [
                self.positions.find_entity(scope, x) for x in element.iterfind("Actors/EntityRef")
            ]
        if element.tag == "Act" and element.find("StartTrigger//ByEntityCondition") is not None:
            for given in element.iterfind("ManeuverGroup/Actors"):
                if scope.flag(given, "selectTriggeringEntities", False):
                    raise refuse(given, "with selectTriggeringEntities")
        tag = CHILDREN.get(element.tag, "")
        for child in (x for x in element if x.tag == tag or x.tag == "CatalogReference"):
            child, inner = scope.open(child, tag)
            node.children.append(
                self._open(child, inner, (*path, inner.text(child, "name", "")), node.actors)
            )
        return node

    def _find(self, kind: str, name: str) -> _Node:
        own = [x for x in self.nodes if x.element.tag.lower() == kind.lower()]
        parts = tuple(name.split("::"))
        found = [x for x in own if x.path[-len(parts) :] == parts or x.path[-1] == name]
        if len(found) > 1:
            raise InputError(
                f"a trigger names the {kind} {name!r}, and {len(found)} have that name"
            )
        if not found:
            raise unknown_name(kind, name, [x.path[-1] for x in own])
        return found[0]

    def _count_runs(self, node: _Node) -> int:
        return min(
            max(int(fix(node.scope.number(node.element, "maximumExecutionCount", 1.0))), 1), 1 << 30
        )

    def _make_event(self, node: _Node, above: _Node, parent: int | None) -> Event:
        element, scope, priority = node.element, node.scope, "parallel"
        when, until = (
            self.conditions.read(scope, element.find(f"{x}Trigger")) for x in ("Start", "Stop")
        )
        if element.tag == "Event":
            priority = scope.choice(element, "priority", PRIORITIES, "parallel")
        rivals = tuple(
            self.rows[x] for x in above.children if x is not node and priority != "parallel"
        )
        return Event(
            node.path[-1],
            parent,
            when=when,
            until=until,
            times=self._count_runs(node),
            stops=() if priority == "skip" else rivals,
            waits_for=rivals if priority == "skip" else (),
        )
