"""Made-up OpenSCENARIO files, on a straight road that leads into a bend of 100 m radius."""

LANES = """<lanes><laneSection s="0">
<left><lane id="1" type="driving"><link><predecessor id="1"/><successor id="1"/></link>{0}</lane>
</left>
<right>
<lane id="-1" type="driving"><link><predecessor id="-1"/><successor id="-1"/></link>{0}</lane>
<lane id="-2" type="driving"><link><predecessor id="-2"/><successor id="-2"/></link>{0}</lane>
<lane id="-3" type="sidewalk">{0}</lane></right></laneSection></lanes>""".format(
    '<width sOffset="0" a="4" b="0" c="0" d="0"/>'
)
# Its coordinates are as large as UTM's, which a float32 cannot hold to a metre.
EAST, NORTH = 500_000, 5_400_000
ROAD = f"""<OpenDRIVE><header revMajor="1" revMinor="6"/>
<road id="a" length="200" junction="-1">
<link><successor elementType="road" elementId="b" contactPoint="start"/></link><planView>
<geometry s="0" x="{EAST}" y="{NORTH}" hdg="0" length="200"><line/></geometry>
</planView>{LANES}</road>
<road id="b" length="250" junction="-1">
<link><predecessor elementType="road" elementId="a" contactPoint="end"/></link><planView>
<geometry s="0" x="{EAST + 200}" y="{NORTH}" hdg="0" length="250"><arc curvature="0.01"/></geometry>
</planView>{LANES}</road></OpenDRIVE>"""


def tag(element, *inside, **attributes):
    given = "".join(f' {key}="{value}"' for key, value in attributes.items())
    return f"<{element}{given}>{''.join(inside)}</{element}>"


def nest(path, *inside):
    for element in reversed(path.split("/")):
        inside = (tag(element, *inside),)
    return inside[0]


def document(*inside, minor=2):
    header = tag("FileHeader", revMajor=1, revMinor=minor, description="Größe")
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + tag("OpenSCENARIO", header, *inside)


def body(name, length, kind="Vehicle"):
    size = tag("Dimensions", length=length, width=2, height=1)
    box = tag("BoundingBox", tag("Center", x=1, y=0, z=0), size)
    if kind != "Vehicle":
        return tag(kind, box, name=name)
    limits = tag("Performance", maxSpeed=60, maxAcceleration=2, maxDeceleration=6)
    return tag(kind, box, limits, name=name, vehicleCategory="car")


def entity(name, entry="car"):
    return tag(
        "ScenarioObject", tag("CatalogReference", catalogName="bodies", entryName=entry), name=name
    )


def declare(name, value, kind="double", *inside):
    return tag("ParameterDeclaration", *inside, name=name, value=value, parameterType=kind)


def position(kind, *inside, **attributes):
    return tag("Position", tag(f"{kind}Position", *inside, **attributes))


def in_lane(s, lane=-1, road="a"):
    return position("Lane", roadId=road, laneId=lane, s=s)


def teleport(place):
    return nest("PrivateAction/TeleportAction", place)


def speed(value, shape="step", by="time", amount=0):
    how = tag("SpeedActionDynamics", dynamicsShape=shape, dynamicsDimension=by, value=amount)
    target = tag("SpeedActionTarget", tag("AbsoluteTargetSpeed", value=value))
    return nest("PrivateAction/LongitudinalAction/SpeedAction", how, target)


def condition(test, edge="none", delay=0, by=None):
    if by is None:
        test = tag("ByValueCondition", test)
    else:
        whose = tag(
            "TriggeringEntities", tag("EntityRef", entityRef=by), triggeringEntitiesRule="any"
        )
        test = tag("ByEntityCondition", whose, tag("EntityCondition", test))
    return tag("ConditionGroup", tag("Condition", test, name="c", delay=delay, conditionEdge=edge))


def after(seconds, **keys):
    return condition(tag("SimulationTimeCondition", value=seconds, rule="greaterOrEqual"), **keys)


def event(name, action, when, priority="parallel", times=1):
    inside = tag("Action", action, name=f"{name} action"), tag("StartTrigger", when)
    return tag("Event", *inside, name=name, priority=priority, maximumExecutionCount=times)


def group(actor, *events):
    actors = tag("Actors", tag("EntityRef", entityRef=actor), selectTriggeringEntities="false")
    return tag("ManeuverGroup", actors, tag("Maneuver", *events, name=actor), name=actor)


def scenario(parameters=(), entities=(), starts=None, groups=(), variables=(), stop=20):
    usual = [
        declare("Speed", 10),
        declare("Model", "car", "string"),
        declare("Road", "road.xodr", "string"),
    ]
    starts = {"Ego": [teleport(in_lane(10)), speed("$Speed")], "Other": [teleport(in_lane(80))]} | (
        starts or {}
    )
    return document(
        tag("ParameterDeclarations", *usual, *parameters),
        tag("VariableDeclarations", *variables),
        nest("CatalogLocations/VehicleCatalog", tag("Directory", path="catalogues")),
        tag("RoadNetwork", tag("LogicFile", filepath="$Road")),
        tag("Entities", entity("Other", "$Model"), entity("Ego"), *entities),
        tag(
            "Storyboard",
            nest(
                "Init/Actions", *(tag("Private", *x, entityRef=name) for name, x in starts.items())
            ),
            tag("Story", tag("Act", *groups, name="act"), name="story"),
            tag("StopTrigger", after(stop)),
        ),
    )


def one_of(name, *values):
    elements = (tag("Element", value=x) for x in values)
    return tag(
        "DeterministicSingleParameterDistribution",
        tag("DistributionSet", *elements),
        parameterName=name,
    )


def variation(*inside, kind="Deterministic", **attributes):
    source = tag("ScenarioFile", filepath="test.xosc")
    return document(tag("ParameterValueDistribution", source, tag(kind, *inside, **attributes)))


def write(folder, text=None, varied=None, entries=()):
    """Writes a scenario with its roads and catalogue, and returns the file to open."""
    (folder / "catalogues").mkdir(exist_ok=True)
    bodies = (body("car", 4), body("long", 9), body("person", 0.5, "Pedestrian"), *entries)
    files = {
        "catalogues/bodies.xosc": document(tag("Catalog", *bodies, name="bodies")),
        "road.xodr": ROAD,
        "wide.xodr": ROAD.replace('a="4"', 'a="5"'),
        "test.xosc": text or scenario(),
    }
    for name, content in (files | ({"varied.xosc": varied} if varied else {})).items():
        (folder / name).write_text(content, encoding="utf-8")
    return folder / ("varied.xosc" if varied else "test.xosc")
