"""Which elements of OpenSCENARIO are read, and which are passed over. Any other is refused."""

from xml.etree.ElementTree import Element

from jaxsim.errors import InputError


def _split(names: str) -> frozenset[str]:
    return frozenset(names.split())


# None of these can change how anyone drives. The ego's controller is the agent.
PASSED_OVER = _split(
    """
    FileHeader SceneGraphFile UsedArea Properties EnvironmentAction AppearanceAction
    ObjectController ActivateControllerAction AssignControllerAction CatalogLocations
    MonitorDeclarations SetMonitorAction Axles TrailerHitch TrailerCoupler
    """
)
READ = _split(
    """
    OpenSCENARIO ParameterDeclarations ParameterDeclaration ConstraintGroup ValueConstraint
    VariableDeclarations VariableDeclaration RoadNetwork LogicFile TrafficSignals CatalogReference
    ParameterAssignments ParameterAssignment Entities ScenarioObject Vehicle Pedestrian MiscObject
    BoundingBox Center Dimensions Performance Storyboard Init Actions Private Story Act
    ManeuverGroup Actors EntityRef Maneuver Event Action StartTrigger StopTrigger ConditionGroup
    Condition PrivateAction ControllerAction TeleportAction LongitudinalAction SpeedAction
    SpeedActionDynamics SpeedActionTarget AbsoluteTargetSpeed RelativeTargetSpeed
    LongitudinalDistanceAction DynamicConstraints LateralAction LaneChangeAction
    LaneChangeActionDynamics LaneChangeTarget RelativeTargetLane AbsoluteTargetLane LaneOffsetAction
    LaneOffsetActionDynamics LaneOffsetTarget AbsoluteTargetLaneOffset RelativeTargetLaneOffset
    SynchronizeAction TargetPositionMaster TargetPosition FinalSpeed AbsoluteSpeed
    RelativeSpeedToMaster TargetDistanceSteadyState TargetTimeSteadyState RoutingAction
    AssignRouteAction AcquirePositionAction FollowTrajectoryAction TimeReference None Timing
    TrajectoryFollowingMode GlobalAction VariableAction ParameterAction SetAction ModifyAction Rule
    AddValue MultiplyByValue EntityAction AddEntityAction DeleteEntityAction Route Waypoint RouteRef
    Trajectory TrajectoryRef Shape Polyline Vertex Clothoid ClothoidSpline ClothoidSplineSegment
    PositionStart Position Orientation WorldPosition RelativeWorldPosition RelativeObjectPosition
    RoadPosition RelativeRoadPosition LanePosition RelativeLanePosition RoutePosition
    InRoutePosition FromRoadCoordinates FromLaneCoordinates TrajectoryPosition ByValueCondition
    SimulationTimeCondition StoryboardElementStateCondition ParameterCondition VariableCondition
    ByEntityCondition TriggeringEntities EntityCondition TraveledDistanceCondition
    StandStillCondition SpeedCondition RelativeSpeedCondition AccelerationCondition AngleCondition
    RelativeDistanceCondition DistanceCondition ReachPositionCondition TimeHeadwayCondition
    TimeToCollisionCondition TimeToCollisionConditionTarget CollisionCondition
    """
)


def check_elements(element: Element) -> None:
    """Refuses the first element in a tree that is neither read nor passed over."""
    if element.tag not in READ | PASSED_OVER:
        raise refuse(element)
    for child in element if element.tag in READ else ():
        check_elements(child)


def refuse(element: Element, detail: str = "") -> InputError:
    """Returns the error for an element that is not supported, or is not in some `detail`."""
    return InputError(f"<{element.tag}>{' ' * bool(detail)}{detail} is not supported")


def get_child(element: Element, path: str = "*") -> Element:
    """Returns the first child at `path`, which the element must have."""
    if (child := element.find(path)) is None:
        wanted = "anything" if path == "*" else f"a <{path.removesuffix('/*')}>"
        raise InputError(
            f"a <{element.tag}> needs {wanted}{' with content' * ('/*' in path)} in it"
        )
    return child
