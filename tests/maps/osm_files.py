"""Writes small OpenStreetMap files, and reads them as far as netconvert is not needed."""

from importlib.util import find_spec

import pytest

from jaxsim.maps.formats.osm.extract import Extract
from jaxsim.maps.formats.osm.roads import find_roads
from jaxsim.reading.report import Report
from jaxsim.reading.xml_file import parse_xml

needs_netconvert = pytest.mark.skipif(not find_spec("sumo"), reason="eclipse-sumo is absent")


def tagged(tags):
    """Turns "a=b,c=d" into tag elements."""
    pairs = (pair.split("=", 1) for pair in tags.split(",") if pair)
    return "".join(f'<tag k="{key}" v="{value}"/>' for key, value in pairs)


def node(id, east, north, tags="", at=(9.0, 45.0)):
    """At the usual place, `east` and `north` are in metres."""
    lon, lat = at[0] + east / 78_850, at[1] + north / 111_130
    return f'<node id="{id}" lat="{lat:.7f}" lon="{lon:.7f}">{tagged(tags)}</node>'


def way(id, nodes, tags):
    refs = "".join(f'<nd ref="{ref}"/>' for ref in nodes)
    return f'<way id="{id}">{refs}{tagged(tags)}</way>'


def osm(*elements):
    return f'<osm version="0.6">{"".join(elements)}</osm>'


def street(tags, middle="", at=(9.0, 45.0), more=""):
    """Way 10 runs 200 m east, through node 2."""
    nodes = [node(1, 0, 0, at=at), node(2, 100, 0, middle, at), node(3, 200, 0, at=at)]
    return osm(*nodes, way(10, (1, 2, 3), tags), more)


def plan(text, vehicle_class="passenger"):
    """Returns the extract, its roads, whether traffic keeps left, and the report."""
    extract = Extract(parse_xml(text.encode()), report := Report())
    roads, left_hand, _ = find_roads(extract, vehicle_class, report)
    return extract, roads, left_hand, report
