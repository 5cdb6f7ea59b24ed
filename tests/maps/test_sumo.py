import gzip

import numpy as np
import pytest
import sumolib

from jaxsim import InputError
from jaxsim.maps import read_map
from tests.support import NETS, SUMO, TINY_NET, needs_maps, vehicle_class, write


def by_id(graph):
    return {lane.id: lane for lane in graph.lanes}


def exits(graph, lane):
    """The ids of the road lanes that follow, on the far side of any junction."""
    following = [graph.lanes[index] for index in lane.successors]
    return {x for one in following for x in (exits(graph, one) if one.junction else [one.id])}


@needs_maps
@pytest.mark.parametrize("name", NETS)
def test_agrees_with_sumolib(name):
    kind = vehicle_class(name)
    graph, net = read_map(SUMO / name, vehicle_class=kind), sumolib.net.readNet(str(SUMO / name))
    theirs = {x.getID(): x for edge in net.getEdges() for x in edge.getLanes() if x.allows(kind)}
    ours = {lane.id: lane for lane in graph.lanes if lane.junction is None}
    assert ours.keys() == theirs.keys()

    inner = sumolib.net.readNet(str(SUMO / name), withInternal=True)
    for key, lane in ours.items():
        shape = np.array(theirs[key].getShape())
        assert lane.length == pytest.approx(np.hypot(*np.diff(shape, axis=0).T).sum(), abs=1e-3)
        np.testing.assert_allclose(lane.centreline[[0, -1]], shape[[0, -1]], atol=1e-3)
        assert (lane.widths == theirs[key].getWidth()).all()
        assert lane.speed_limit == theirs[key].getSpeed()
        assert exits(graph, lane) == {
            link.getToLane().getID()
            for link in theirs[key].getOutgoing()
            if link.getToLane().allows(kind)
            and (not link.getViaLaneID() or inner.getLane(link.getViaLaneID()).allows(kind))
        }
    for lane in graph.lanes:
        for index in lane.successors:
            assert np.hypot(*(graph.lanes[index].centreline[0] - lane.centreline[-1])) <= 0.03


@needs_maps
@pytest.mark.parametrize("name", ["dublin_n7/N7_network.net.xml", "minicity/minicity.net.xml"])
def test_the_left_neighbour_is_on_the_left(name):
    graph = read_map(SUMO / name)
    assert graph.left_hand == ("dublin" in name)
    pairs = [(x, graph.lanes[x.left]) for x in graph.lanes if x.left >= 0 and x.length > 5]
    assert len(pairs) > 50
    for lane, left in pairs:
        ahead, across = (
            lane.centreline[1] - lane.centreline[0],
            left.centreline[0] - lane.centreline[0],
        )
        assert ahead[0] * across[1] - ahead[1] * across[0] > 0
        assert graph.lanes[left.right] is lane


@needs_maps
def test_heights_are_kept_and_an_empty_filter_is_explained():
    town = read_map(SUMO / "town04/Town04_derived.net.xml.gz")
    assert max(lane.heights.max() for lane in town.lanes) > 9
    with pytest.raises(InputError, match=r"spreewaldring.*'passenger'.*vip"):
        read_map(SUMO / "spreewaldring/spreewaldring.net.xml")


def test_reads_lanes_links_and_permissions(tmp_path):
    graph = read_map(write(tmp_path))
    lanes = by_id(graph)
    assert lanes.keys() == {"a_1", "a_2", "b_0", "c_0", ":J_0_0", ":J_1_0", ":J_2_0"}
    assert lanes["a_1"].length == 100  # from the shape, not from the attribute
    assert (lanes["a_1"].widths[0], lanes["b_0"].widths[0]) == (3.2, 4)
    assert graph.lanes[lanes["a_1"].left].id == "a_2"
    assert lanes["a_1"].right == -1
    assert [graph.lanes[i].id for i in lanes[":J_0_0"].successors] == [":J_2_0"]
    assert lanes[":J_1_0"].junction == "J"
    assert lanes["a_1"].heights is None
    assert not {"a_2", ":J_1_0"} & by_id(read_map(write(tmp_path), vehicle_class="bus")).keys()


def test_a_forbidden_lane_change_has_no_neighbour(tmp_path):
    lanes = by_id(
        read_map(write(tmp_path, TINY_NET.replace('id="a_1"', 'id="a_1" changeLeft="bus"')))
    )
    assert lanes["a_1"].left == -1
    assert lanes["a_2"].right >= 0


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(TINY_NET.encode()),
        TINY_NET.encode("utf-8-sig"),
        TINY_NET.replace("\n", "\r\n").encode(),
        TINY_NET.replace("UTF-8", "UTF-16").encode("utf-16"),
        TINY_NET.replace("UTF-8", "ISO-8859-1")
        .replace("<net ", "<!-- é --><net ")
        .encode("latin-1"),
        TINY_NET.replace("<net ", '<net xmlns="urn:example" colour="red" ').encode(),
    ],
    ids=["gzip", "bom", "crlf", "utf-16", "latin-1", "namespace"],
)
def test_the_content_decides_not_the_name_or_the_encoding(tmp_path, content):
    (tmp_path / "MAP.DAT").write_bytes(content)
    assert read_map(tmp_path / "MAP.DAT").digest() == read_map(write(tmp_path)).digest()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        (TINY_NET[:400], "not well-formed"),
        ("<routes/>", "<routes>"),
        ("<net/>", "0 lanes"),
        (TINY_NET.replace("200,0", "1e6,0"), "b_0.*a length of"),
        (TINY_NET.replace("speed=", "sped="), "no lanes to drive on.*a_1.*no 'speed'"),
    ],
    ids=lambda value: value[:12],
)
def test_a_broken_file_is_refused_with_its_name_and_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"tiny.net.xml: .*{cause}"):
        read_map(write(tmp_path, text))


@pytest.mark.parametrize(
    ("old", "new", "cause", "reached"),
    [
        ('speed="20"', 'speed="fast"', "b_0.*'fast' is not a number", "c"),
        ('speed="20"', "", "b_0.*no 'speed'", "c"),
        ("200,0", "nan,0", "b_0.*finite", "c"),
        ("200,0", "200", "b_0.*shape", "c"),
        ('width="4"', 'width="-4"', "b_0.*width", "c"),
        ('to="c" fromLane="2"', 'to="z" fromLane="2"', "edge 'z'", "b"),
        ('via=":J_1_0"', 'via=":K_1_0"', "bridged: 1 .:K_1_0", "bc"),
        ('via=":J_2_0"', 'via=":J_0_0"', "repeat", "bc"),
        ('speed="6"', 'speed=""', ":J_1_0", "bc"),
        ("107.6,9", "107.6,x", "junctions left out", "bc"),
    ],
)
def test_one_bad_element_costs_only_itself(tmp_path, old, new, cause, reached):
    with pytest.warns(UserWarning, match=f"tiny.net.xml: .*{cause}") as caught:
        graph = read_map(write(tmp_path, TINY_NET.replace(old, new)))
    assert len(caught) == 1
    assert "".join(graph.lanes[way.target].road for way in graph.connections) == reached
    for way in graph.connections:  # and each that is left can be driven
        lane = way.source
        while lane != way.target:
            (lane,) = graph.lanes[lane].successors


def test_missing_and_cut_off_files(tmp_path):
    with pytest.raises(InputError, match=r"absent\.net\.xml: cannot be read"):
        read_map(tmp_path / "absent.net.xml")
    (tmp_path / "cut.gz").write_bytes(gzip.compress(TINY_NET.encode())[:99])
    with pytest.raises(InputError, match="broken gzip"):
        read_map(tmp_path / "cut.gz")
