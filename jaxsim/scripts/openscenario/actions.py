"""Reads actions."""

from dataclasses import dataclass, field, replace
from xml.etree.ElementTree import Element

from jaxsim.errors import InputError
from jaxsim.reading.xml_values import get_attr
from jaxsim.scripts import program
from jaxsim.scripts.expressions import Call, Expression, call
from jaxsim.scripts.openscenario.conditions import Variables
from jaxsim.scripts.openscenario.elements import PASSED_OVER, get_child, refuse
from jaxsim.scripts.openscenario.positions import HERE, Positions
from jaxsim.scripts.openscenario.scope import Scope, as_number
from jaxsim.scripts.program import SHAPES, UNLIMITED, Action, Place, Transition

WRAPPERS = (
    "PrivateAction",
    "GlobalAction",
    "LongitudinalAction",
    "LateralAction",
    "RoutingAction",
    "ControllerAction",
)
SIDES = {"any": 0, "leadingReferencedEntity": 1, "trailingReferencedEntity": -1}
LIMITS = ("maxAcceleration", "maxDeceleration", "maxSpeed")


@dataclass
class Actions:
    """Reads the actions of one scenario, and notes where they lead the `ego`."""

    positions: Positions
    variables: Variables
    ego: int
    goals: list[Place] = field(default_factory=list)

    def read(self, scope: Scope, element: Element, actors: list[int]) -> list[Action]:
        """Returns what a <GlobalAction> does, or a <PrivateAction> to each of some actors."""
        is_private = element.tag == "PrivateAction"
        while element.tag in WRAPPERS:
            element = get_child(element)
        if element.tag == "AssignControllerAction" and set(actors) - {self.ego}:
            raise refuse(element, "for an entity other than the ego")
        if element.tag in PASSED_OVER:
            return []
        if not is_private:
            return [self._read_global(scope, element)]
        if not actors:
            raise InputError(f"a <{element.tag}> is in a <ManeuverGroup> that has no actors")
        return [self._read_private(scope, element, actor) for actor in actors]

    def _read_global(self, scope: Scope, element: Element) -> Action:
        change = get_child(element)
        if element.tag == "EntityAction":
            actor = self.positions.find_entity(scope, element)
            if change.tag == "DeleteEntityAction":
                return program.Remove(actor)
            return program.Teleport(
                actor, self.positions.read(scope, get_child(change, "Position"))
            )
        if (kind := element.tag.removesuffix("Action").lower()) not in ("variable", "parameter"):
            raise refuse(element, "as a global action")
        number, as_text = self.variables.find(
            kind, get_attr(element, f"{kind}Ref").removeprefix("$")
        )
        if change.tag == "SetAction":
            value = self.variables.encode(scope.resolve(get_attr(change, "value")), as_text)
            return program.SetVariable(-1, number, value)
        rule = get_child(change, "Rule/*")
        value = call(
            "+" if rule.tag == "AddValue" else "*",
            Call("variable", (number,)),
            scope.number(rule, "value"),
        )
        return program.SetVariable(-1, number, value)

    def _read_private(self, scope: Scope, element: Element, actor: int) -> Action:
        positions = self.positions
        match element.tag:
            case "TeleportAction":
                return program.Teleport(
                    actor, positions.read(scope, get_child(element, "Position"))
                )
            case "SpeedAction":
                target = get_child(element, "SpeedActionTarget/*")
                how = _read_transition(scope, get_child(element, "SpeedActionDynamics"))
                other = positions.find_entity(scope, target) if "Relative" in target.tag else None
                return program.ChangeSpeed(
                    actor,
                    _read_speed(scope, target, other),
                    how,
                    scope.flag(target, "continuous", False),
                )
            case "LaneChangeAction":
                target = get_child(element, "LaneChangeTarget/*")
                how = _read_transition(scope, get_child(element, "LaneChangeActionDynamics"))
                offset = scope.number(element, "targetLaneOffset", 0.0)
                if target.tag == "AbsoluteTargetLane":
                    return program.ChangeLane(
                        actor,
                        None,
                        positions.read_lane(scope, target, "value", None),
                        offset,
                        how,
                        True,
                    )
                other = positions.find_entity(scope, target)
                return program.ChangeLane(
                    actor, other, scope.number(target, "value"), offset, how, True
                )
            case "LaneOffsetAction":
                target, given = (
                    get_child(element, x)
                    for x in ("LaneOffsetTarget/*", "LaneOffsetActionDynamics")
                )
                shape = scope.choice(given, "dynamicsShape", SHAPES)
                how = Transition(
                    shape, "acceleration", scope.number(given, "maxLateralAcc", UNLIMITED)
                )
                other = positions.find_entity(scope, target) if "Relative" in target.tag else None
                stays = scope.flag(element, "continuous", False)
                return program.ChangeOffset(
                    actor, other, scope.number(target, "value"), how, True, stays
                )
            case "LongitudinalDistanceAction":
                return self._read_distance(scope, element, actor)
            case "SynchronizeAction":
                return self._read_arrival(scope, element, actor)
            case "AssignRouteAction":
                route = positions.read_route(scope, get_child(element))
                self.goals += [route.end] * (actor == self.ego)
                return program.TakeRoute(actor, float(route.number))
            case "AcquirePositionAction":
                goal = positions.read_stop(scope, get_child(element, "Position"))
                self.goals += [goal] * (actor == self.ego)
                return program.TakeRoute(actor, float(positions.head_for(goal)))
            case "FollowTrajectoryAction":
                return self._read_following(scope, element, actor)
        raise refuse(element, "as a private action")

    def _read_distance(self, scope: Scope, element: Element, actor: int) -> Action:
        other, limits = self.positions.find_entity(scope, element), None
        if "timeGap" in element.attrib:
            metres = scope.number(element, "timeGap") * Call("speed", (other,))
        else:
            metres = scope.number(element, "distance")
        if (given := element.find("DynamicConstraints")) is not None and given.attrib:
            gain, loss, top = (scope.number(given, name, UNLIMITED) for name in LIMITS)
            limits = (gain, loss, top)
        side = SIDES[scope.choice(element, "displacement", SIDES, "any")]
        on_road = (
            scope.choice(element, "coordinateSystem", ("entity", "road", "lane"), "entity")
            != "entity"
        )
        flags = (
            scope.flag(element, "freespace"),
            on_road,
            limits,
            scope.flag(element, "continuous"),
        )
        return program.KeepDistance(actor, other, metres, side, *flags)

    def _read_arrival(self, scope: Scope, element: Element, actor: int) -> Action:
        other = self.positions.find_entity(scope, element, "masterEntityRef")
        own, theirs = (
            self.positions.read(scope, get_child(element, f"TargetPosition{x}"))
            for x in ("", "Master")
        )
        if (last := element.find("FinalSpeed/*")) is None:
            return program.Arrive(actor, own, other, theirs)
        speed, steady = (
            _read_speed(scope, last, other if "Relative" in last.tag else None),
            as_number(0.0),
        )
        for given in last:
            is_time = given.tag == "TargetTimeSteadyState"
            steady = (
                scope.number(given, "time") * speed if is_time else scope.number(given, "distance")
            )
        return program.Arrive(actor, own, other, theirs, speed, steady)

    def _read_following(self, scope: Scope, element: Element, actor: int) -> Action:
        timing = element.find("TimeReference/Timing")
        given = [
            x
            for path in ("TrajectoryRef/*", "Trajectory", "CatalogReference")
            for x in element.iterfind(path)
        ]
        source = given[0] if given else get_child(element, "TrajectoryRef/*")
        trajectory = self.positions.read_trajectory(scope, source, timing is not None)
        if isinstance(trajectory, program.Spline) and trajectory.start is HERE:
            trajectory = replace(trajectory, start=replace(HERE, actor=actor))
        if actor == self.ego and program.is_fixed(trajectory):
            if isinstance(trajectory, program.Polyline):
                self.goals.append(trajectory.places[-1])
            else:
                length = sum((x.length for x in trajectory.curves), as_number(0.0))
                self.goals.append(program.OnTrajectory(trajectory, length, 0.0))
        skipped = scope.number(element, "initialDistanceOffset", 0.0)
        if timing is None or not isinstance(trajectory, program.Polyline):
            return program.Follow(actor, trajectory, skipped)
        if skipped != 0:
            raise refuse(element, "with both a <Timing> and an initialDistanceOffset")
        scale, shift = scope.number(timing, "scale", 1.0), scope.number(timing, "offset", 0.0)
        times = tuple(time * scale + shift for time in trajectory.times or ())
        is_absolute = (
            scope.choice(timing, "domainAbsoluteRelative", ("absolute", "relative")) == "absolute"
        )
        return program.FollowInTime(actor, replace(trajectory, times=times), 0.0, is_absolute)


def _read_transition(scope: Scope, element: Element) -> Transition:
    if (shape := scope.choice(element, "dynamicsShape", SHAPES)) == "step":
        return Transition()
    by = scope.choice(element, "dynamicsDimension", ("time", "distance", "rate"))
    return Transition(shape, by, scope.number(element, "value"))


def _read_speed(scope: Scope, element: Element, other: int | None) -> Expression:
    value = scope.number(element, "value")
    if other is None:
        return value
    is_factor = scope.choice(element, "speedTargetValueType", ("delta", "factor")) == "factor"
    return call("*" if is_factor else "+", Call("speed", (other,)), value)
