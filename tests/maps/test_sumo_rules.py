import re
from contextlib import nullcontext

import numpy as np
import pytest
import sumolib

from jaxsim import InputError
from jaxsim.maps import Phase, read_map
from jaxsim.maps.formats.sumo import SumoConfig, is_sumocfg, read_sumocfg
from jaxsim.scenario.settings import SumoSettings
from tests.support import NETS, SUMO, TINY_NET, needs_maps, vehicle_class, write

SIGNALLED = (
    TINY_NET.replace('via=":J_0_0"', 'via=":J_0_0" tl="J" linkIndex="1"')
    .replace('via=":J_1_0"', 'via=":J_1_0" tl="J" linkIndex="0"')
    .replace(
        "<junction ",
        """<tlLogic id="J" programID="0" type="actuated" offset="begin">
          <phase duration="30" minDur="5" maxDur="50" state="Gr" next="2 1"/>
          <phase duration="0:01:05" state="yr"/> <phase duration="1e9" state="rG"/>
        </tlLogic><junction """,
    )
)
NO_INTERNAL = re.sub(r' via="[^"]*"', "", TINY_NET)


def additional(folder, body, name="more.add.xml"):
    return write(folder, f"<additional>{body}</additional>", name)


def program(name, state="GG"):
    return f'<tlLogic id="J" programID="{name}"><phase duration="9" state="{state}"/></tlLogic>'


def ends(link):
    return link.getFromLane().getID(), link.getToLane().getID()


@needs_maps
@pytest.mark.parametrize("name", NETS)
def test_rules_agree_with_sumolib(name):
    graph = read_map(SUMO / name, vehicle_class=vehicle_class(name), other_classes=["ignoring"])
    net = sumolib.net.readNet(
        str(SUMO / name), withLatestPrograms=True, withPedestrianConnections=True
    )
    pairs = [(graph.lanes[way.source].id, graph.lanes[way.target].id) for way in graph.connections]
    roads = {lane.id for lane in graph.lanes if lane.junction is None}
    links = [x for edge in net.getEdges() for lane in edge.getLanes() for x in lane.getOutgoing()]
    theirs = {ends(link): link for link in links if set(ends(link)) <= roads}
    assert sorted(pairs) == sorted(theirs)

    programs = {x.getID(): [*x.getPrograms().values()] for x in net.getTrafficLights()}
    for pair, way in zip(pairs, graph.connections, strict=True):
        link = theirs[pair]
        node, expected = link.getJunction(), set()
        if node.hasFoes() and link.getState() != "Z":
            others = [x for x in node.getConnections() if ends(x) in theirs]
            expected = {ends(other) for other in others if node.forbids(other, link)}
        assert {pairs[other] for other in way.yields_to} == expected
        assert way.sign == {"s": "stop", "w": "all_way_stop"}.get(link.getState(), "none")
        controlled = link.getTLLinkIndex() >= 0 and programs[link.getTLSID()]
        ours = (graph.signals[way.signal].id, way.link) if way.signal >= 0 else None
        assert ours == ((link.getTLSID(), link.getTLLinkIndex()) if controlled else None)
    for signal in graph.signals:
        phases = programs[signal.id][-1].getPhases()
        assert [x.state for x in signal.phases] == [x.state for x in phases]
        assert [x.duration for x in signal.phases] == [min(x.duration, 1e5) for x in phases]

    entered = {link.getJunction().getID() for link in theirs.values()}
    walks = [x for x in net.getEdges() if x.getFunction() == "crossing"]
    walks = {x.getID(): x.getLane(0) for x in walks if x.getFromNode().getID() in entered}
    assert {crossing.id for crossing in graph.crossings} == walks.keys()
    entries = {link.getToLane(): link for link in links}
    for crossing in graph.crossings:
        lane = walks[crossing.id]
        np.testing.assert_allclose(
            [crossing.start, crossing.end], np.array(lane.getShape())[[0, -1]]
        )
        assert (crossing.width, crossing.link) == (lane.getWidth(), entries[lane].getTLLinkIndex())


def test_a_program_keeps_its_durations_and_order(tmp_path):
    graph = read_map(write(tmp_path, SIGNALLED))
    assert graph.signals[0].phases == (Phase(30, "Gr", 2), Phase(65, "yr"), Phase(1e5, "rG"))
    assert graph.signals[0].offset is None
    assert [(way.signal, way.link) for way in graph.connections] == [(0, 1), (0, 0)]


def test_the_last_program_wins_and_an_offset_alone_changes_its_own(tmp_path):
    net = write(tmp_path, SIGNALLED)

    def signals(*bodies):
        files = [additional(tmp_path, body, f"{i}.add.xml") for i, body in enumerate(bodies)]
        return read_map(net, additional=files).signals

    assert signals(program("a"), program("b", "rr"))[0].phases == (Phase(9, "rr"),)
    shift = '<tlLogic id="J" programID="0" offset="-7"/>'
    assert (signals(shift)[0].offset, len(signals(shift)[0].phases)) == (-7, 3)
    assert signals(program("a"), shift) == signals(program("a"))
    assert signals('<tlLogic id="J" programID="off"/>') == ()
    additional(tmp_path, program("a"), "inner.xml")
    assert signals('<include href="inner.xml"/>') == signals(program("a"))


def test_links_without_a_signal(tmp_path):
    graph = read_map(write(tmp_path, SIGNALLED.replace('linkIndex="1"', 'linkIndex="-1"')))
    assert [way.signal for way in graph.connections] == [-1, 0]
    bare = re.sub("<tlLogic.*</tlLogic>", "", SIGNALLED, flags=re.S)
    rail = read_map(write(tmp_path, bare.replace("<junction ", '<junction type="rail_signal" ')))
    assert [way.signal for way in rail.connections] == [-1, -1]
    with pytest.warns(UserWarning, match=r"tiny\.net\.xml: .*no <tlLogic>.*\(J\)"):
        assert [way.signal for way in read_map(write(tmp_path, bare)).connections] == [-1, -1]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (program("a", "G"), "link 1"),
        (program("a", "Gx"), "letters"),
        (program("a").replace('"9"', '"soon"'), "'soon'"),
        (program("a").replace('"9"', '"9" next="4"'), "phase 4"),
        (program("a").replace('"J"', '"K"'), "unknown signal 'K'"),
        ('<tlLogic id="J" programID="a" offset="1"/>', "no earlier program 'a'"),
        ('<include href="more.add.xml"/>', "includes itself"),
        ("<", "not well-formed"),
    ],
)
def test_a_broken_additional_file_is_the_one_named(tmp_path, body, cause):
    with pytest.raises(InputError, match=rf"more\.add\.xml: .*{cause}") as caught:
        read_map(write(tmp_path, SIGNALLED), additional=[additional(tmp_path, body)])
    assert "tiny.net.xml" not in str(caught.value)


def test_additional_files_need_a_sumo_network(tmp_path):
    for source in ("loop", read_map("loop")):
        with pytest.raises(InputError, match="need a SUMO network"):
            read_map(source, additional=[additional(tmp_path, "")])


def test_lanes_say_which_classes_they_keep_out(tmp_path):
    def closed(net, **classes):
        graph = read_map(write(tmp_path, net), **classes)
        return {lane.id: lane.closed_to for lane in graph.lanes if lane.closed_to}

    net = TINY_NET.replace('via=":J_0_0"', 'via=":J_0_0" disallow="truck"')
    assert closed(net, vehicle_class="bus", other_classes=["truck", "ignoring"]) == {
        **dict.fromkeys(["a_2", ":J_1_0"], ("bus",)),
        **dict.fromkeys([":J_0_0", ":J_2_0"], ("truck",)),
    }
    net = NO_INTERNAL.replace('from="a" to="b"', 'from="a" to="b" allow="bus"')
    assert closed(net, other_classes=["bus"]) == {
        **dict.fromkeys(["a_2", ":a_2>c_0"], ("bus",)),
        ":a_1>b_0": ("passenger",),
    }


@pytest.mark.parametrize("allowed", ["bus", "pedestrian", "bicycle", "tram"])
def test_ignoring_brings_in_roadway_only(tmp_path, allowed):
    net = write(tmp_path, TINY_NET.replace('id="c_0"', f'id="c_0" allow="{allowed}"'))
    graph = read_map(net, other_classes=["ignoring"])
    assert ("c" in graph.roads) == (allowed == "bus") == ("c" not in graph.omitted_roads)


def test_a_configuration_names_files_beside_itself(tmp_path):
    (folder := tmp_path / "my maps").mkdir()
    net, more = write(folder, SIGNALLED), additional(folder, program("a"))
    path = write(
        tmp_path,
        """<configuration><input><net-file value="my%20maps/tiny.net.xml"/>
        <route-files value="a.xml, b.xml"/><additional-files value="my maps/more.add.xml"/></input>
        <time><begin value="1:00:30"/><end value="-1"/></time></configuration>""",
        "RUN.SumoCfg",
    )
    assert is_sumocfg(path)
    assert not is_sumocfg(net)
    assert not is_sumocfg(None)
    routes = (tmp_path / "a.xml", tmp_path / "b.xml")
    assert read_sumocfg(path) == SumoConfig(net, routes, (more,), 3630, None)
    assert read_map(path).digest() == read_map(net, additional=[more]).digest()


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("", "one <net-file>"),
        ('<n v="a"/><begin value="noon"/>', "'noon'"),
        ('<n v="a"/><begin value="9"/><end value="8"/>', "before begin"),
    ],
)
def test_a_broken_configuration_is_refused(tmp_path, body, cause):
    with pytest.raises(InputError, match=rf"run\.sumocfg: .*{cause}"):
        read_map(write(tmp_path, f"<configuration>{body}</configuration>", "run.sumocfg"))


@pytest.mark.parametrize("word", ["true", "1", "yes", "on", "t", "x", "True", "false", "no", "off"])
def test_a_boolean_may_be_any_of_sumos_words(tmp_path, word):
    meant = word not in ("false", "no", "off")
    net = TINY_NET.replace("<net ", f'<net lefthand="{word}" ')
    net = write(tmp_path, net.replace('via=":J_0_0"', f'via=":J_0_0" keepClear="{word}"'))
    closing = '<interval><closingReroute id="b"/></interval>'
    rerouter = additional(tmp_path, f'<rerouter id="r" edges="a" off="{word}">{closing}</rerouter>')
    graph = read_map(net, additional=[rerouter])
    assert graph.left_hand == meant
    assert graph.connections[0].keep_clear == meant
    assert (graph.closures == ()) == meant

    options = f'<n v="{net.name}"/><tls.all-off v="{word}"/><ignore-route-errors v="{word}"/>'
    config = read_sumocfg(write(tmp_path, f"<configuration>{options}</configuration>", "a.sumocfg"))
    assert config.signals_off == meant
    assert SumoSettings(**config.options).ignore_route_errors == meant

    nema = f"""<tlLogic id="J" programID="n" type="NEMA">
        <phase name="2" duration="9" state="Gr"/><phase name="4" duration="9" state="rG"/>
        <param key="ring1" value="2,4"/><param key="ring2" value="2,4"/>
        <param key="barrierPhases" value="4,4"/><param key="barrier2Phases" value="2,2"/>
        <param key="coordinate-mode" value="{word}"/></tlLogic>"""
    with pytest.warns(UserWarning, match="coordinated NEMA") if meant else nullcontext():
        graph = read_map(write(tmp_path, SIGNALLED), additional=[additional(tmp_path, nema)])
    assert (graph.signals[0].actuation is None) == meant
