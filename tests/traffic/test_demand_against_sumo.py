"""The demand reader against SUMO itself."""

import shutil
import subprocess
from contextlib import contextmanager
from itertools import pairwise
from random import Random

import libsumo
import pytest
import sumolib

from jaxsim.maps import read_map
from jaxsim.traffic.demand.sumo_classes import DEFAULTS
from jaxsim.traffic.demand.sumo_files import read_demand
from tests.support import write

ROUTE = '<route id="r" edges="ab bc"/>'
NETGENERATE = shutil.which(sumolib.checkBinary("netgenerate"))


@pytest.fixture
def ring(tmp_path):
    """Three one-way roads, with no more than SUMO needs to load them."""
    corners = {"a": (0, 0), "b": (400, 0), "c": (200, 300)}
    edges = junctions = connections = ""
    for start, end, after in ("abc", "bca", "cab"):
        (x0, y0), (x, y), name = corners[start], corners[end], start + end
        edges += f"""<edge id="{name}" from="{start}" to="{end}">
            <lane id="{name}_0" index="0" speed="200" length="400" shape="{x0},{y0} {x},{y}"/>
            </edge>"""
        junctions += f"""<junction id="{end}" type="unregulated" x="{x}" y="{y}"
            incLanes="{name}_0" intLanes=""/>"""
        connections += f"""<connection from="{name}" to="{end}{after}" fromLane="0" toLane="0"
            dir="s" state="M"/>"""
    return write(tmp_path, f'<net version="1.20">{edges}{junctions}{connections}</net>')


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    path = tmp_path_factory.mktemp("grid") / "grid.net.xml"
    options = "--grid --grid.number 4 --default.lanenumber 3 --random-lanenumber --seed 3"
    options += " --default.speed 30 --perturb-x 15 --perturb-y 15 --sidewalks.guess"
    options += (
        " --sidewalks.guess.max-speed 99 --crossings.guess --crossings.guess.speed-threshold 99"
    )
    command = [NETGENERATE, *options.split(), "-o", path]
    subprocess.run(command, check=True, capture_output=True)
    return path


@contextmanager
def both(net, folder, body, begin=0, end=None):
    """Our departures, while SUMO runs the same file."""
    path = write(folder, f"<routes>{body}</routes>", "demand.rou.xml")
    demand = read_demand([path])
    graph = read_map(net, other_classes=demand.vehicle_classes)
    options = f"-W --no-step-log --route-steps 0 -b {begin} -e {end or -1}".split()
    libsumo.start(["sumo", "-n", str(net), "-r", str(path), *options])
    try:
        yield demand.draw_departures(graph, begin, end)
    finally:
        libsumo.close()


def departed(end=None):
    """Each vehicle's id, in the step in which SUMO inserts it."""
    while libsumo.simulation.getMinExpectedNumber() and libsumo.simulation.getTime() != end:
        libsumo.simulationStep()
        for name in libsumo.simulation.getDepartedIDList():
            yield name
            libsumo.vehicle.remove(name)


def test_types_have_sumos_defaults(ring, tmp_path):
    types = [f'vClass="{name}"' for name in DEFAULTS]
    types += ['decel="11"', 'vClass="bicycle" maxSpeed="9"', 'desiredMaxSpeed="9" tau="2"']
    types += ['vClass="bicycle" desiredMaxSpeed="20"', 'desiredMaxSpeed="70" impatience="0.5"']
    body = ROUTE + "".join(
        f'<vType id="{i}" {given}/>'
        f'<vehicle id="{i}" type="{i}" route="r" depart="0" speedFactor="1"/>'
        for i, given in enumerate(types)
    )
    fields = {"length": "Length", "width": "Width", "min_gap": "MinGap", "acceleration": "Accel"}
    fields |= {"braking": "Decel", "max_braking": "EmergencyDecel", "headway": "Tau"}
    fields |= {"imperfection": "Imperfection", "impatience": "Impatience"}
    with both(ring, tmp_path, body) as found:
        ours = {x.id: x.type for x in found}
        for name in departed():
            kind = ours.pop(name)
            theirs = {k: getattr(libsumo.vehicletype, f"get{v}")(name) for k, v in fields.items()}
            theirs["max_speed"] = libsumo.vehicle.getAllowedSpeed(name)
            assert {k: getattr(kind, k) for k in theirs} == pytest.approx(theirs), types[int(name)]
            deviation = DEFAULTS[kind.vehicle_class].speed_deviation
            assert deviation == libsumo.vehicletype.getSpeedDeviation(name)
    assert not ours


@pytest.mark.parametrize(
    ("attributes", "begin", "end"),
    [
        ('begin="0" end="100" number="3"', 0, None),
        ('begin="100" period="10000"', 0, None),
        ('begin="10" period="0:00:07" number="3"', 0, None),
        ('begin="0" end="20" period="10"', 0, None),
        ('begin="5" end="5" number="3"', 0, None),
        ('end="0:12:00" vehsPerHour="700"', 0, None),
        ('end="720" perHour="1100"', 0, None),
        ('end="5" probability="1"', 0, None),
        ('number="3"', 50, 200),
        ('period="30"', 50, 200),
        ('begin="0" number="10"', 50, 200),
        ('begin="0" end="900" number="20"', 50, 200),
        ('begin="0" period="30" number="4"', 50, 200),
        ('begin="0" probability="1" number="4"', 50, 200),
    ],
)
def test_flows_expand_as_in_sumo(ring, tmp_path, attributes, begin, end):
    body = f'{ROUTE}<flow id="f" route="r" {attributes}/>'
    with both(ring, tmp_path, body, begin, end) as found:
        car = libsumo.vehicle
        theirs = {x: car.getDeparture(x) - car.getDepartDelay(x) for x in departed(end)}
    assert theirs
    assert {x.id: x.time for x in found} == pytest.approx(theirs, abs=1e-6)


def test_a_repeated_route_in_an_interval(ring, tmp_path):
    body = """<route id="r" edges="ab bc ca" repeat="2"/>
        <interval begin="10" end="40"><flow id="f" route="r" number="3"/></interval>"""
    with both(ring, tmp_path, body) as found:
        theirs = [
            (libsumo.vehicle.getDeparture(x), libsumo.vehicle.getRoute(x)) for x in departed()
        ]
    assert [(x.time, x.route) for x in found] == theirs


@pytest.mark.skipif(not NETGENERATE, reason="the eclipse-sumo package is absent")
def test_trips_take_the_fastest_route_and_the_best_lanes(grid, tmp_path):
    net = sumolib.net.readNet(str(grid), withInternal=True)
    roads, random = [edge.getID() for edge in net.getEdges(withInternal=False)], Random(0)
    stops = [random.sample(roads, 3) for _ in range(60)]
    body = "".join(
        f'<trip id="{i}" depart="{i}" from="{a}" via="{b}" to="{c}" departLane="best"/>'
        for i, (a, b, c) in enumerate(stops)
    )

    def links(a, b):
        return net.getEdge(a).getConnections(net.getEdge(b))

    def gives_way(link):
        node = link.getJunction()
        others = [
            x for x in node.getConnections() if x.getViaLaneID() and x.getFrom().getID() in roads
        ]
        return any(node.forbids(other, link) for other in others)

    def cost(a, b):
        def through(lane):
            onward = lane.getOutgoing()[0].getViaLaneID()
            return lane.getLength() / lane.getSpeed() + (
                through(net.getLane(onward)) if onward else 0
            )

        crossing = min(
            through(net.getLane(link.getViaLaneID())) + 1.5 * gives_way(link)
            for link in links(a, b)
        )
        return crossing + net.getEdge(b).getLength() / 30

    def reach(lane, ahead):
        onward = [x.getToLane() for x in lane.getOutgoing() if ahead[:1] == (x.getTo().getID(),)]
        return max((1 + reach(following, ahead[1:]) for following in onward), default=0)

    least = {(a, b): cost(a, b) if links(a, b) else 1e9 for a in roads for b in roads}
    for middle in roads:  # Floyd and Warshall
        least = {(a, b): min(x, least[a, middle] + least[middle, b]) for (a, b), x in least.items()}
    graph = read_map(grid)
    found = read_demand([write(tmp_path, f"<routes>{body}</routes>")]).draw_departures(
        graph, 0, None
    )
    for (a, b, c), trip in zip(stops, found, strict=True):
        assert (trip.route[0], trip.route[-1]) == (a, c)
        assert b in trip.route
        total = sum(cost(*pair) for pair in pairwise(trip.route))
        assert total == pytest.approx(least[a, b] + least[b, c], abs=0.05)
        lanes = {x.getID(): reach(x, trip.route[1:]) for x in net.getEdge(a).getLanes()}
        best = [name for name, far in lanes.items() if far == max(lanes.values())]
        assert [graph.lanes[index].id for index in trip.lanes] == best
