"""Bad maps, demand and recordings, each with the words that must refuse it."""

import gzip
import os
from pathlib import Path

import numpy as np

import jaxsim
from jaxsim.errors import blaming
from jaxsim.maps import (
    Connection,
    Crossing,
    Junction,
    Lane,
    LaneGraph,
    Problem,
    Recording,
    Track,
    read_map,
    read_recording,
    town,
)
from jaxsim.traffic.demand.sumo_files import read_demand
from jaxsim.traffic.replay.resampling import Resampled

SAMPLES = Path(__file__).parents[1] / "maps" / "samples"
NET, XODR, ROUTES = "tee.net.xml", "merge.xodr", "tee.rou.xml"
LANELETS, STREETS, SCENARIO, CSV = "lanelets.osm", "streets.osm", "commonroad.xml", "tracks.csv"
MB = 1 << 20


def read(name):
    if name.endswith((".csv", ".tracks")):
        recording = read_recording(name)
        with blaming(name):
            return Resampled(recording, 0.0, np.zeros(2), 0.1)
    if name.endswith(".rou.xml"):
        return read_demand([name]).draw_departures(read_map(SAMPLES / NET), 0, None)
    return jaxsim.load_map(name)


def file(name, content):
    def case():
        made = content() if callable(content) else content
        Path(name).write_bytes(made if isinstance(made, bytes) else made.encode())
        read(name)

    case.name = name
    return case


def edited(sample, old, new, name=None):
    text = (SAMPLES / sample).read_text(encoding="utf-8")
    assert old in text, old
    return file(name or sample, text.replace('<include href="tee.add.xml"/>', "").replace(old, new))


def zipped(name, head, piece, megabytes):
    """Members of a gzip file follow one another, so this costs nothing to make."""
    one = gzip.compress(piece * (MB // len(piece)))
    return file(name, gzip.compress(head) + one * megabytes)


def net(*shapes, more="", lane=""):
    edge = '<edge id="e{0}"><lane id="e{0}_0" speed="9" {2} shape="{1}"/></edge>'
    edges = "".join(edge.format(*pair, lane) for pair in enumerate(shapes))
    return file("made.net.xml", f"<net>{edges}{more}</net>")


def demand(body):
    return file("made.rou.xml", f'<routes><route id="r" edges="east"/>{body}</routes>')


def including_a_large_file_often():
    Path("large.xml").write_bytes(gzip.compress(b"<a>" + b" " * 30 * MB + b"</a>", 1))
    demand('<include href="large.xml"/>' * 900)()


def long_routes():
    trips = "".join(
        f'<trip id="{n}" depart="0" route="r" departEdge="999999"/>' for n in range(200)
    )
    laps = '<route id="r" edges="east west" repeat="499999"/>'
    Path("laps.rou.xml").write_text(f"<routes>{laps}{trips}</routes>")
    read_demand(["laps.rou.xml"]).draw_departures(read_map("figure-eight"), 0, None)


def pipe():
    os.mkfifo("pipe.xml")
    read_map("pipe.xml")


def lane(**changes):
    given = {"id": "a", "road": "a", "centreline": [(0, 0), (9, 0)], "widths": 3, "speed_limit": 9}
    return Lane(**given | changes)


def track(**changes):
    given = {"time": [0, 1], "x": [0, 1], "y": [0, 0], "heading": [0, 0], "length": 4, "width": 2}
    return Track(id="t", **given | changes)


def road(*arguments, **options):
    return jaxsim.RoadBuilder().road("a", *arguments, **options)


LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
LAUGHS = f'<!DOCTYPE net [<!ENTITY e0 "ha">{LAUGHS}]><net id="&e12;">&e12;</net>'
OUTSIDE = f'<!DOCTYPE net [<!ENTITY e SYSTEM "{(SAMPLES / NET).as_uri()}">]><net>&e;</net>'
DEFAULTS = '<!DOCTYPE net [<!ATTLIST a b CDATA "long">]><net><a/></net>'
CONFIG = '<configuration><net-file value="{}"/></configuration>'
LINK = '<connection from="e0" to="e1" fromLane="0" toLane="0"/>'
PHASE = '<phase duration="3" state="yyr"/>'
HEADER = b"id,time,x,y,heading,length,width"
BOUND = "<{0}Bound><point><x>0</x><y>{1}</y></point><point><x>9</x><y>{1}</y></point></{0}Bound>"
BOUNDS = BOUND.format("left", 2) + BOUND.format("right", -2)
PILE = "".join(f'<lanelet id="p{n}">{BOUNDS}</lanelet>' for n in range(400))
ABREAST = "".join(f'<lane id="m{n}" speed="9" shape="0,{n} 9,{n}"/>' for n in range(101))

CASES = {
    **{
        f"empty {x}": (file(x, " \n"), "the file is empty") for x in (NET, ROUTES, CSV, "a.sumocfg")
    },
    **{
        f"truncated {x}": (file(x, (SAMPLES / x).read_bytes()[:700]), "not well-formed XML")
        for x in (NET, XODR, LANELETS, STREETS, SCENARIO, ROUTES)
    },
    "a picture as a map": (file(XODR, b"\x89PNG\r\n\x1a\n\0\0"), "must be text"),
    "a picture as tracks": (file(CSV, b"\x89PNG\r\n\x1a\n\0\0"), "no column for id"),
    "text as a map": (file(XODR, "road, lane"), "not well-formed XML"),
    "a folder": (lambda: read_recording(SAMPLES), "samples: .*is a folder"),
    "a pipe": (pipe, "pipe.xml: .*is a pipe"),
    "a device": (lambda: read_map(os.devnull), "a device, not a file"),
    "a long name": (lambda: read_map("a" * 300), "name too long"),
    "entities": (file(NET, LAUGHS), "defines entities"),
    "entities in utf-16": (file(NET, LAUGHS.encode("utf-16")), "defines entities"),
    "entities in tracks": (file("a.tracks", LAUGHS), "defines entities"),
    "entities far down": (file(NET, lambda: f"<!--{' ' * MB}-->{LAUGHS}"), "no root element"),
    "an external entity": (file(NET, OUTSIDE), "defines entities"),
    "attribute defaults": (file(NET, DEFAULTS), "defines entities or defaults"),
    "10 GB zipped": (zipped(NET, b"<net>", b" ", 10_000), "limit of 256 MB"),
    "many elements": (zipped(NET, b"<net>", b"<a/>", 20), "5,000,000 XML elements"),
    "many lines": (zipped(CSV, HEADER, b"\n", 5), "5,000,000 lines"),
    "many cells": (zipped(CSV, HEADER + b"\n", b",", 48), "50,000,000 cells"),
    "deep nesting": (file(STREETS, f"<osm>{'<a>' * 50_000}{'</a>' * 50_000}</osm>"), "deeper"),
    "a long value": (edited(ROUTES, 'tau="1.2"', f'tau="{"x" * MB}"'), "is not a number"),
    "a line break": (
        file("a.sumocfg", CONFIG.format("b&#10;a.sumocfg")),
        "b a.sumocfg: cannot be read",
    ),
    "its own net": (file("a.sumocfg", CONFIG.format("a.sumocfg")), "not a map"),
    "its own include": (demand('<include href="made.rou.xml"/>'), "includes itself"),
    "many includes": (including_a_large_file_often, "large.xml: .*limit of 256 MB"),
    "an overflow": (net("1e308,0 -1e308,0"), "e0_0.*finite numbers within"),
    "a long lane": (net("0,0 9e4,0 0,1 9e4,1"), "e0_0.*length of 270000 m"),
    "a wide map": (net("0,0 9,0", "2e5,0 2e5,9"), "200 km across"),
    "a link too far": (net("0,0 9,0", "9e8,0 9e8,9", more=LINK), "km from its successor"),
    "a long junction": (net("0,0 9,0", "9e4,0 9e4,9", more=LINK), "junction at lane 'e0_0'"),
    "a vast junction": (edited(NET, "107.6,9 104.4,9", "9e4,9e4 0,9e4"), "pave .* km²"),
    "a long crossing": (edited(NET, "108,-2", "108,-9e4"), "crossing ':J_c0' is 90002"),
    "much road": (net(*(f"0,{n}0 9e4,{n}0" for n in range(60))), "5400 km of lanes"),
    "piled lanes": (net(*["0,0 900,0"] * 900), "on top of each other"),
    "lanes abreast": (net(more=f'<edge id="m">{ABREAST}</edge>'), "road 'm' has 101 lanes"),
    "a wide lane": (net("0,0 9,0", lane='width="1e9"'), "e0_0.*width"),
    "a fast lane": (edited(NET, 'speed="20"', 'speed="1e19"'), "east_0.*speed limit"),
    "a high lane": (edited(NET, "0,0,1 ", "0,0,1e8 "), "heights"),
    "a late signal": (edited(NET, 'offset="3"', 'offset="1e300"'), "signal 'J': its offset"),
    "many phases": (edited(NET, PHASE, PHASE * 10_000), "10000 phases"),
    "a long road": (edited(XODR, 'length="40"', 'length="1e9"'), "road 'side'.*length='1e9'"),
    "a wide road": (edited(XODR, 'a="3.5"', 'a="1e9"'), "road 'Allée 1'.*reference line"),
    "piled lanelets": (edited(SCENARIO, "<trafficSign ", PILE + "<trafficSign "), "overlaps 40"),
    "long lanelets": (
        edited(SCENARIO, "<trafficSign ", PILE.replace(">9<", ">9e4<") + "<trafficSign "),
        "km of lanes",
    ),
    "a far street": (edited(STREETS, 'lon="9.001"', 'lon="19"'), "km across"),
    "a wide street": (edited(STREETS, '"lanes" v="2"', '"lanes" v="99999999"'), "way '10'.*lanes"),
    "a vast flow": (demand('<flow id="f" route="r" number="1e12"/>'), "flow 'f'.*at most"),
    "a dense flow": (demand('<flow id="f" route="r" period="0.001"/>'), "1,000,000 departures"),
    "long routes": (long_routes, "100,000,000 edges in all"),
    "a long type": (edited(ROUTES, 'length="6"', 'length="1e9"'), "vType 'van': length"),
    "a fast driver": (edited(ROUTES, 'Factor="1.1"', 'Factor="1e9"'), "speedFactor.*at most 100"),
    "a long recording": (edited(CSV, "7,1,", "7,1e9,"), "cover 1e.09 s"),
    "milliseconds": (edited(CSV, "7,1,", "7,1.7e12,"), r"line 4: .*time \(ms\)"),
    "an instant": (edited(CSV, "7,0.5,", "7,1e-320,"), "track '7': its times must rise"),
    "a far sample": (edited(CSV, "22.5", "1e8"), "track '7' is .* km across"),
    "a far track": (edited(CSV, "108", "1e20"), "track '9': x must be finite and within"),
    "a fast start": (edited(SCENARIO, ">5</exact", ">1e9</exact", "a.tracks"), "problem's speed"),
    "many towns": (lambda: jaxsim.load_map("towns:1000000000"), "from 1 to 4096"),
    "a vast town": (lambda: town(columns=10**9), "3 to 75 columns"),
    "a long straight": (lambda: road().straight(1e9), "straight's length"),
    "a long arc": (lambda: road().arc(1e9, 3), "arc's length"),
    "a wound arc": (lambda: road().arc(10, 1e9), "arc's angle"),
    "many lanes": (lambda: road(lanes=10**9), "whole numbers up to 100"),
    "no heading": (lambda: road((0, 0), np.nan), "heading must be finite"),
    "no start": (lambda: road(5), "start must be a point"),
    "a ragged lane": (lambda: lane(centreline=[(0, 0), (1,)]), "rows of one length"),
    "a flat outline": (lambda: Junction("j", [1, 2, 3]), "outline of .x, y. points"),
    "not lanes": (lambda: LaneGraph([(0, 0)]), "a list of Lane objects"),
    "a link by name": (lambda: LaneGraph([lane(successors=("a",))]), "not in the map"),
    "a far origin": (lambda: LaneGraph([lane()], origin=(1e8, 0)), "with its origin"),
    "a misspelt sign": (
        lambda: LaneGraph([lane()], connections=[Connection(source=0, target=0, sign="stp")]),
        "did you mean 'stop'",
    ),
    "a far crossing": (
        lambda: LaneGraph(
            [lane()], crossings=[Crossing(id="c", junction="j", start=(1e8, 0), end=(1e8, 5))]
        ),
        "km across",
    ),
    "words in a track": (lambda: track(x=["a", "b"]), "x must be numbers"),
    "not tracks": (lambda: Recording([1]), "a list of Track objects"),
    "no problem": (lambda: Problem(time=0, x=np.nan, y=0, heading=0, speed=0), "must be finite"),
}
