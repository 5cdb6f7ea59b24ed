"""The maps of the lidar's and the segment sensor's tests, together so that they compile once."""

from functools import cache

import pytest

import jaxsim
from jaxsim.maps import Lane, LaneGraph
from tests.support import NETS, SUMO, needs_maps

REAL = ["bologna_acosta/acosta_buslanes.net.xml", "fkk_in/ingolstadt.net.xml.gz"]
MAPS = [0, 1, *(pytest.param(2 + n, marks=needs_maps) for n in range(len(REAL)))]


@cache
def several_maps():
    """A road that covers x from 0 to 100 and y from -2 to 2, a roundabout, and the real maps."""
    lane = Lane(id="a", road="a", centreline=[(0, 0), (100, 0)], widths=4, speed_limit=10)
    real = [SUMO / name for name in REAL if NETS]
    return jaxsim.load_map([LaneGraph((lane,), origin=(0, 0)), "roundabout", *real])
