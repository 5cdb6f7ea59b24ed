"""The readers of recorded tracks, and the ways to name many maps."""

import gzip
from math import pi

import numpy as np
import pytest

import jaxsim
from jaxsim.maps import Lane, LaneGraph, read_recording
from jaxsim.maps.collection import list_maps
from jaxsim.maps.faults import find_faults
from jaxsim.scenario.reading import load_scenario
from tests.support import crossroads, write

PLAIN = """id,time,x,y,heading,length,width
7,0.5,1234.5,-2.25,0.5,4.5,1.8
7,0,1230,-2,0.5,4.5,1.8
Zoë,0.5,10,0,-1,12,2.5
"""
GERMAN = PLAIN.replace(",", ";").replace(".", ",")
SAVED_AS = {
    "plain": PLAIN.encode(),
    "bom and crlf": PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": PLAIN.replace("\n", "\r").encode(),
    "utf-16 tabs": PLAIN.replace(",", "\t").encode("utf-16"),
    "gzip": gzip.compress(PLAIN.encode()),
    "semicolons": ("sep=;\n" + GERMAN.replace("1234,5", "1.234,5")).encode(),
    "grouped": PLAIN.replace("1234.5", '"1,234.5"').replace("1230", '"1,230"').encode(),
    "spaced": GERMAN.replace("1234,5", "1\u00a0234,5").replace("-", "−").encode(),
    "full width": PLAIN.replace("1230", "\uff11\uff12\uff13\uff10").encode(),
    "titles and blanks": ("Survey 3,,\n\n" + PLAIN.replace("\n", ",,\n,,,\n") + "\n").encode(),
    "comments and row numbers": (
        "id," + PLAIN.replace("id,", "track_id,").replace("\n", "\n1,")[:-2] + "# checked, twice"
    ).encode(),
    "totals": (PLAIN.replace("7,0,", "7.0,0,") + "Total,1,2474.5,-4.25,0,21,6.1\n").encode(),
    "repeated": (PLAIN + PLAIN).encode(),
    "other names and units": (
        "Type, Track ID, timestamp_ms, frame, X [m], Y (m), Yaw (°), Length, width_cm\n"
        f"car, 7, 500, 5, 1234.5, -2.25, {90 / pi}, 4.5, 180\n"
        f", 7, 0, 0, 1230, -2, {90 / pi}, , \n"
        f"Lorry, Zoë, 500, 5, 10, 0, {-180 / pi}, 12, 250\n"
    ).encode(),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_csv_reads_the_same_however_it_was_saved(tmp_path, form):
    (tmp_path / "tracks.csv").write_bytes(SAVED_AS[form])
    first, second = read_recording(tmp_path / "tracks.csv").tracks
    assert (first.id, second.id) == ("7", "Zoë")
    np.testing.assert_allclose(
        [first.time, first.x, first.y, first.heading],
        [[0, 0.5], [1230, 1234.5], [-2, -2.25], [0.5, 0.5]],
    )
    assert (first.length, first.width, second.width) == pytest.approx((4.5, 1.8, 2.5))
    assert second.kind == ("truck" if "units" in form else "car")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "the file is empty"),
        (PLAIN.splitlines()[0], "no rows"),
        (PLAIN.replace("heading", "bearing"), "no column for heading"),
        (PLAIN.replace("time", "time (min)"), "the time is in 'min'"),
        (PLAIN.replace("width", "width,t"), "'time' and 't' both give the time"),
        (PLAIN.replace("1230", "far"), "line 3: the x 'far' is not a number"),
        (PLAIN.replace("1230", "nan"), "line 3: the x 'nan' is not"),
        (PLAIN.replace("1230", ""), "line 3 has no x"),
        (PLAIN.replace("1230", "1230,5"), "line 3 has 8 cells"),
        (PLAIN.replace("1230", '"12,5"'), "both decimal marks"),
        (PLAIN.replace("-1,", "270,"), r"line 4: .*heading \(deg\)"),
        (PLAIN.replace("7,0,", "7,0.5,"), "lines 2 and 3 put track '7' in two places"),
        (PLAIN.replace("12,2.5", "0,2.5"), "each must be above 0"),
        ('id,t,x,y,yaw,length,width\n1,0,"1,234",0,0,4,2', "decimals or thousands"),
        ("id,t,x,y,yaw,length,width,type\n1,0,1,0,0,4,2,horse", "is a 'horse'"),
        ("id;t (ms);x;y;yaw;length;width\n1;1.500;1;0;0;4;2", "decimals or thousands"),
        ("x,id,t,y,yaw,length,width\n#N/A,1,0,0,0,4,2", "the x '#N/A' is not"),
        ("<net/>", "not from XML with a <net>"),
    ],
)
def test_a_bad_csv_names_the_line_and_the_cause(tmp_path, text, cause):
    with pytest.raises(jaxsim.InputError, match=f"bad.csv: .*{cause}"):
        read_recording(write(tmp_path, text, "bad.csv"))


def test_an_old_encoding_keeps_its_degrees_and_its_ids_apart(tmp_path):
    text = PLAIN.replace("heading", "heading (°)") + "Zoé,0,0,0,90,4,2\n"
    (tmp_path / "old.csv").write_bytes(text.encode("cp1252"))
    tracks = read_recording(tmp_path / "old.csv").tracks
    assert len(tracks) == 3
    assert tracks[2].heading == pytest.approx([pi / 2])


def state(tag, position, step, turned="<exact>1.5707963</exact>"):
    return f"""<{tag}><position>{position}</position><orientation>{turned}</orientation>
      <time><exact>{step}</exact></time><velocity><exact>3</exact></velocity></{tag}>"""


POINT = "<point><x>{}</x><y>{}</y></point>"
BETWEEN = "<intervalStart>{}</intervalStart><intervalEnd>{}</intervalEnd>"
CIRCLE = "<circle><radius>1</radius><center><x>5</x><y>8</y></center></circle>"
SCENARIO = f"""<commonRoad timeStepSize="0.2">
  <lanelet id="1"><leftBound>{POINT.format(0, 2)}{POINT.format(40, 2)}</leftBound>
    <rightBound>{POINT.format(0, -2)}{POINT.format(40, -2)}</rightBound></lanelet>
  <dynamicObstacle id="2"><type>bus</type>
    <shape><rectangle><length>10</length><width>2</width><center><x>3</x><y>0</y></center>
    </rectangle></shape>
    {state("initialState", POINT.format(5, 6), 3)}
    <trajectory>{state("state", CIRCLE, 4, BETWEEN.format(-0.2, 0.2))}</trajectory>
  </dynamicObstacle>
  <obstacle id="3"><role>static</role><type>parkedVehicle</type>
    <shape><circle><radius>1</radius></circle></shape>
    {state("initialState", POINT.format(9, 9), 0)}</obstacle>
  <planningProblem id="4">{state("initialState", POINT.format(1, 0), 0)}
    <goalState><position><lanelet ref="1"/></position><time>{BETWEEN.format(5, 30)}</time>
    </goalState></planningProblem>
</commonRoad>"""


def test_commonroad_obstacles_and_problems(tmp_path):
    recording = read_recording(write(tmp_path, SCENARIO, "one.xml"))
    (bus, parked), (problem,) = recording.tracks, recording.problems
    np.testing.assert_allclose(
        [bus.time, bus.x, bus.y, bus.heading], [[0.6, 0.8], [5, 8], [9, 8], [pi / 2, 0]], atol=1e-6
    )
    assert (bus.kind, bus.length, bus.parked) == ("bus", 10, False)
    assert (parked.parked, parked.width, recording.first_time) == (True, 2, 0)
    assert (problem.x, problem.speed, problem.goal, problem.deadline) == (1, 3, (20, 0), 6)
    for length in ("long", "1e308"):
        with pytest.warns(UserWarning, match=f"Obstacle '2': a <rectangle>: length='{length}'"):
            text = SCENARIO.replace(">10<", f">{length}<")
            assert [x.parked for x in read_recording(write(tmp_path, text, "bad.xml")).tracks] == [
                True
            ]
    with pytest.warns(UserWarning, match="phantom obstacles, which are left out: 1"):
        text = SCENARIO.replace("</commonRoad>", "<phantomObstacle/></commonRoad>")
        read_recording(write(tmp_path, text, "more.xml"))
    with pytest.warns(UserWarning, match="roadBoundary obstacles left out"):
        text = SCENARIO.replace("parkedVehicle", "roadBoundary")
        assert len(read_recording(write(tmp_path, text, "edge.xml")).tracks) == 1


def test_a_stored_scenario_takes_the_tracks_of_its_new_map(tmp_path):
    old, new = (write(tmp_path, SCENARIO, name) for name in ("old.xml", "new.xml"))
    stored = write(tmp_path, load_scenario(old, {}).as_toml(), "run.toml")
    assert load_scenario(stored, {}).tracks == (str(old),)
    assert load_scenario(stored, {"map": new}).tracks == (new,)
    assert load_scenario(stored, {"map": "loop"}).tracks == ()


def test_a_folder_or_a_number_stands_for_its_maps(tmp_path):
    (tmp_path / "deep").mkdir()
    maps = [write(tmp_path, "<net", "a.net.xml"), write(tmp_path / "deep", name="b.xml")]
    for name, text in {"b.rou.xml": "<routes/>", "notes.txt": "?", "._b.net.xml": "?"}.items():
        write(tmp_path, text, name)
    assert list_maps([tmp_path, 2, "loop"]) == [*map(str, maps), "town:0", "town:1", "loop"]
    assert list_maps("towns:2") == list_maps(2)
    assert len(jaxsim.load_map([tmp_path / "deep", "loop"]).graphs) == 2
    with pytest.raises(jaxsim.InputError, match=r"a\.net\.xml: not well-formed"):
        jaxsim.make(tmp_path)
    (tmp_path / "none").mkdir()
    for source, cause in (
        (tmp_path / "none", "holds no map"),
        (0, "from 1 to"),
        ("towns:x", "1 to"),
    ):
        with pytest.raises(jaxsim.InputError, match=cause):
            jaxsim.make(source)


def test_faults_are_found_and_a_sound_map_has_none():
    def lane(id, start, end, road=None, widths=3.0, **links):
        points = np.array([start, end], float)
        return Lane(
            id=id, road=road or id, centreline=points, widths=widths, speed_limit=9, **links
        )

    graph = LaneGraph(
        (
            lane("in", (0, 0), (50, 0), successors=(1, 3)),
            lane("main_0", (50, 0), (150, 0), "main"),
            lane("main_1", (50, 3), (150, 3), "main", right=1),
            lane("back", (50, 0), (40, -1)),
            lane("beyond", (151, 0), (190, 0), widths=1.0),
        )
    )
    assert find_faults(graph) == [
        "1 lanes end within 2 m of another's start, with no link: main_0",
        "1 lanes cannot be reached, by a link or a lane change: main_1",
        "1 lanes are cut off from the main network: beyond",
        "1 lanes lead into one that points the other way: in",
        "1 lanes are nowhere 1.8 m wide: beyond",
    ]
    assert find_faults(crossroads()) == []
