"""Writes small OpenDRIVE files."""

from cmath import exp
from math import pi
from pathlib import Path
from xml.etree import ElementTree

import pytest

from jaxsim.maps.formats.opendrive import read
from jaxsim.reading.report import Report
from tests.support import SUMO

FAULTS = Path(__file__).parent / "faults" / "opendrive"
PUBLIC = SUMO.parents[1] / "faults" / "public"
needs_public = pytest.mark.skipif(not PUBLIC.exists(), reason="../shared/faults is absent")
ARMS = {"east": 0, "north": pi / 2, "west": pi, "south": -pi / 2}


def tag(name, /, inner="", **attributes):
    listed = "".join(f' {k.rstrip("_")}="{v}"' for k, v in attributes.items() if v is not None)
    return f"<{name}{listed}>{inner}</{name}>"


def cubic(name, start=0, a=0, b=0, c=0, d=0):
    place = {"sOffset" if name in ("width", "border") else "s": start}
    return tag(name, **place, a=a, b=b, c=c, d=d)


def lane(id, inner="", type="driving", width=3.5, before=None, after=None, **attributes):
    links = {"predecessor": before, "successor": after}
    inner += tag("link", "".join(tag(k, id=v) for k, v in links.items() if v is not None))
    inner += "" if width is None else cubic("width", a=width)
    return tag("lane", inner, id=id, type=type, **attributes)


def section(*lanes, s=0, **attributes):
    sides = {"left": "", "right": ""}
    for text in lanes:
        sides["right" if text.startswith('<lane id="-') else "left"] += text
    return tag("laneSection", "".join(tag(k, v) for k, v in sides.items() if v), s=s, **attributes)


def geometry(shape="<line/>", length=100, s=0, at=0j, heading=0):
    return tag("geometry", shape, s=s, x=at.real, y=at.imag, hdg=heading, length=length)


def link(name, to, contact=None):
    kind = "road" if contact else "junction"
    return tag(name, elementType=kind, elementId=to, contactPoint=contact)


def road(id="r", lanes=None, length=100, plan=None, inner="", links="", junction=-1, **attributes):
    inner += tag("link", links) + tag("planView", plan or geometry(length=length))
    inner += tag("lanes", lanes or section(lane(1), lane(-1)))
    return tag("road", inner, id=id, length=length, junction=junction, **attributes)


def signal(type, s, id="s", orientation="+", lanes=None, t=0, inner="", **attributes):
    inner += tag("validity", fromLane=lanes[0], toLane=lanes[1]) if lanes else ""
    own = tag("signal", inner, id=id, s=s, t=t, type=type, orientation=orientation, **attributes)
    return tag("signals", own)


def crossroads(on=None, records="", arms=tuple(ARMS), rule="RHT"):
    """Arms that run 100 m in to a junction, with a connecting road "a>b" for every turn."""
    inward = 1 if rule == "LHT" else -1
    roads = connections = ""
    for arm in arms:
        out = exp(1j * ARMS[arm])
        plan = geometry(at=110 * out, heading=ARMS[arm] + pi)
        inner = (on or {}).get(arm, "")
        roads += road(arm, plan=plan, inner=inner, links=link("successor", "J"), rule=rule)
        for other in (x for x in arms if x != arm):
            side = round((exp(1j * ARMS[other]) / -out).imag)
            length, name = 5 * pi if side else 20, f"{arm}>{other}"
            plan = geometry(tag("arc", curvature=side / 10), length, 0, 10 * out, ARMS[arm] + pi)
            lanes = section(lane(inward, before=inward, after=-inward))
            links = link("predecessor", arm, "end") + link("successor", other, "end")
            roads += road(
                name, lanes, length, plan, (on or {}).get(name, ""), links, "J", rule=rule
            )
            pair = tag("laneLink", from_=inward, to=inward)
            connections += tag(
                "connection",
                pair,
                id=name,
                incomingRoad=arm,
                connectingRoad=name,
                contactPoint="start",
            )
    return roads + tag("junction", connections + records, id="J")


def graph_of(*parts, vehicle_class="passenger"):
    report = Report()
    with report.explaining():
        return read(ElementTree.fromstring(tag("OpenDRIVE", "".join(parts))), vehicle_class, report)


def graph_in(path, vehicle_class="passenger"):
    return read(ElementTree.parse(path).getroot(), vehicle_class, Report())


def by_id(graph):
    return {lane.id: lane for lane in graph.lanes}


def following(graph, name):
    return [graph.lanes[i].id for i in by_id(graph)[name].successors]


def changes(graph):
    """The pairs of a lane and a neighbour that it may change to."""
    sides = ((lane, side) for lane in graph.lanes for side in (lane.left, lane.right) if side >= 0)
    return {(lane.id, graph.lanes[side].id) for lane, side in sides}
