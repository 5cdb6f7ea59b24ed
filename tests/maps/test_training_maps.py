import numpy as np
import pytest

from jaxsim.errors import InputError
from jaxsim.maps import read_map, town
from jaxsim.maps.collection import list_maps
from jaxsim.maps.faults import find_faults


@pytest.mark.parametrize(
    "name",
    [f"{kind}:{n}" for kind in ("old-town", "back-roads", "junctions", "motorway") for n in (1, 2)],
)
def test_links_meet_and_a_seed_gives_one_map(name):
    graph = read_map(name)
    assert graph.digest() == read_map(name).digest() != read_map(name + "0").digest()
    assert [x for x in find_faults(graph) if not (name.startswith("back") and "cut off" in x)] == []
    for lane in graph.lanes:
        for after in lane.successors:
            assert np.hypot(*(graph.lanes[after].centreline[0] - lane.centreline[-1])) < 0.01


def test_old_towns_differ_where_plain_ones_do_not():
    graphs = [read_map(f"old-town:{seed}") for seed in range(10)]
    assert {graph.left_hand for graph in graphs} == {False, True}
    assert np.ptp([np.median(graph.lanes[0].widths) for graph in graphs]) > 0.4
    assert len({lane.speed_limit for lane in graphs[0].lanes}) > 4
    with pytest.raises(InputError, match="lane_width is from"):
        town(lane_width=9)


def test_junctions_and_motorways_cover_what_real_maps_have():
    towns, fast = ([read_map(x) for x in list_maps(y)] for y in ("junctions:0-24", "motorway:0-19"))
    limits = {round(3.6 * x.speed_limit) for graph in towns + fast for x in graph.lanes}
    assert (min(limits), max(limits)) == (10, 130)
    for graphs in (towns, fast):
        assert {graph.left_hand for graph in graphs} == {False, True}
    links = [x for graph in towns for x in graph.lanes if x.road == "on0" and x.successors]
    assert min(x.length for x in links) < 6
    phases = [x for graph in towns for signal in graph.signals for x in signal.phases]
    assert min(x.duration for x in phases if "y" in x.state) <= 2
    lanes = [x for graph in fast for x in graph.lanes]
    assert {"on", "off"} <= {x.road.rstrip("0123456789") for x in lanes}
    assert any(x.road[:4] == "part" and x.road != "part7" and not x.successors for x in lanes)


def test_a_range_of_seeds_names_each_map():
    assert list_maps(["old-town:9-11", "loop"]) == [
        "old-town:9",
        "old-town:10",
        "old-town:11",
        "loop",
    ]
    for bad in ("town:5-2", "town:0-99999"):
        with pytest.raises(InputError, match="range of seeds"):
            list_maps(bad)
