import numpy as np
import pytest

from jaxsim.errors import InputError
from jaxsim.maps import read_map, town
from jaxsim.maps.faults import find_faults


@pytest.mark.parametrize("name", ["old-town:1", "old-town:2", "back-roads:1", "back-roads:2"])
def test_links_meet_and_a_seed_gives_one_map(name):
    graph = read_map(name)
    assert graph.digest() == read_map(name).digest() != read_map(name + "0").digest()
    assert [x for x in find_faults(graph) if name.startswith("old") or "cut off" not in x] == []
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
