"""Takes note of what a file holds that the graph has no place for."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element

import numpy as np

from jaxsim.maps.opendrive import lane_use
from jaxsim.maps.opendrive.notes import Notes
from jaxsim.maps.opendrive.objects import is_crosswalk, is_in_the_way
from jaxsim.maps.opendrive.roads import Road
from jaxsim.maps.xml_values import describe, inside

BROKEN_LINE = 0.5  # metres by which a reference line may jump, or miss its road's length
STEEP = np.radians(10)  # of banking; at this a lane 3.5 m wide is 5 cm narrower from above
IGNORED_IN_FILES = ["header/geoReference", "header/offset", "junctionGroup", "station"]
IGNORED_IN_FILES += ["junction/boundary", "junction/elevationGrid"]
IGNORED_ON_ROADS = {
    "lateralProfile/shape": "shapes of the cross-section",
    "lateralProfile/crossfall": "crossfall records",
    "lateralProfile/crossSectionSurface": "shapes of the cross-section",
    "surface/CRG": "surface data",
    "objects/tunnel": "tunnels",
    "objects/bridge": "bridge structures",
    "objects/objectReference": "references to objects",
    "railroad/switch": "railway switches",
    "lanes/laneSection/*/lane/material": "lane materials",
    "lanes/laneSection/*/lane/height": "lane heights",
}
UNSUPPORTED_ON_ROADS = {
    "lanes[@layer='temporary']": "temporary lane layers, left out",
    "lanes/laneSection/*/lane/rule": "lane rules in free text, which cars ignore",
    "lanes/laneSection/*/lane[@dynamicLaneDirection='true']": "reversible lanes, read as fixed",
    "lanes/laneSection/*/lane[@dynamicLaneType='true']": "lanes of changing type, read as fixed",
    "lanes/laneSection/*/lane[@roadWorks='true']": "lanes under road works, left open",
}


def note_file(root: Element, roads: Sequence[Road], notes: Notes) -> None:
    for tag in IGNORED_IN_FILES:
        for element in root.iterfind(tag):
            notes.ignored.add(f"<{element.tag}> elements", describe(element))
    for element in root.iter("include"):
        notes.warnings.add("<include> elements, whose files are not read", element.get("file", "?"))
    for junction in root.findall("junction"):
        if (kind := junction.get("type") or "default") not in ("default", "direct"):
            what = f"junctions of type {kind!r}, where cars neither turn nor give way"
            notes.warnings.add(what, describe(junction))
        for _ in junction.findall("crossPath"):
            notes.warnings.add("<crossPath> crossings, left out", describe(junction))
    for road in roads:
        if road.left_hand != roads[0].left_hand:
            what = "roads that drive on the other side than the first; right of way suits one side"
            notes.warnings.add(what, road.name)


def note_road(road: Road, notes: Notes) -> None:
    for tally, paths in ((notes.ignored, IGNORED_ON_ROADS), (notes.warnings, UNSUPPORTED_ON_ROADS)):
        for path, what in paths.items():
            for _ in road.element.iterfind(path):
                tally.add(what, road.name)
    line = road.line
    missed = max(abs(line.starts[0]), abs(line.starts[-1] + line.lengths[-1] - road.length))
    if max(missed, line.widest_gap()) > BROKEN_LINE:
        notes.warnings.add("reference lines that jump, or miss their road's length", road.name)
    if np.abs(road.roll(np.linspace(0, road.length, 101))).max() > STEEP:
        notes.derived.add("steeply banked roads, laid flat at their full width", road.name)
    _note_lanes(road, notes)
    for item in road.element.iterfind("objects/object"):
        with inside(item):
            if is_in_the_way(item, road):
                notes.warnings.add("objects on a lane, which cars drive through", describe(item))
            elif not is_crosswalk(item):
                notes.ignored.add("objects beside the lanes or painted on them", road.name)


def _note_lanes(road: Road, notes: Notes) -> None:
    for section in road.sections:
        for lane in section.lanes.values():
            for record in lane.element.findall("access"):
                for name in lane_use.restrictions(record):
                    if name not in lane_use.RESTRICTIONS:
                        notes.warnings.add(f"access rules for unknown users {name!r}", road.name)
            if lane.is_open(section.start):
                continue
            if lane.type not in lane_use.KNOWN_TYPES:
                notes.warnings.add(f"lanes of unsupported type {lane.type!r}, left out", road.name)
            elif lane.type in lane_use.ROADSIDE:
                notes.ignored.add(f"lanes of type {lane.type!r}", road.name)
            else:
                notes.ignored.add("lanes that are closed to the vehicle class", road.name)
