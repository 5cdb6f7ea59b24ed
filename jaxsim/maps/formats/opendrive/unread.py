"""Takes note of what a file holds that the graph has no place for."""

from xml.etree.ElementTree import Element

import numpy as np

from jaxsim.maps.formats.opendrive import lane_use
from jaxsim.maps.formats.opendrive.objects import is_crosswalk, is_in_the_way
from jaxsim.maps.formats.opendrive.roads import Road
from jaxsim.reading.report import Report
from jaxsim.reading.xml_values import describe

BROKEN_LINE = 0.5  # metres by which a reference line may jump, or miss its road's length
STEEP = np.radians(10)  # of banking; at this a lane 3.5 m wide is 5 cm narrower from above
IGNORED_IN_FILES = ["header/geoReference", "junctionGroup", "station"]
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


def note_file(root: Element, report: Report) -> None:
    """Reports the parts of a file, outside its roads, that are not simulated."""
    for tag in IGNORED_IN_FILES:
        for element in root.iterfind(tag):
            report.ignored[f"<{element.tag}> elements"].add(describe(element))
    for element in root.iter("include"):
        name = element.get("file", "?")
        report.warnings["<include> elements, whose files are not read"].add(name)
    for junction in root.findall("junction"):
        if (kind := junction.get("type") or "default") not in ("default", "direct"):
            what = f"junctions of type {kind!r}, where cars neither turn nor give way"
            report.warnings[what].add(describe(junction))
        if junction.find("crossPath") is not None:
            report.warnings["<crossPath> crossings, left out"].add(describe(junction))


def note_road(road: Road, report: Report) -> None:
    """Reports the parts of a road that are not simulated, and a broken reference line."""
    tallies = (report.ignored, IGNORED_ON_ROADS), (report.warnings, UNSUPPORTED_ON_ROADS)
    for tally, paths in tallies:
        for path, what in paths.items():
            if road.element.find(path) is not None:
                tally[what].add(road.name)
    line = road.line
    missed = max(abs(line.starts[0]), abs(line.starts[-1] + line.lengths[-1] - road.length))
    if max(missed, line.measure_jump()) > BROKEN_LINE:
        report.warnings["reference lines that jump, or miss their road's length"].add(road.name)
    if np.abs(road.roll(np.linspace(0, road.length, 101))).max() > STEEP:
        report.derived["steeply banked roads, laid flat at their full width"].add(road.name)
    _note_lanes(road, report)
    for item in road.element.iterfind("objects/object"):
        with report.dropping("objects", describe(item)):
            if is_in_the_way(item, road):
                report.warnings["objects on a lane, which cars drive through"].add(describe(item))
            elif not is_crosswalk(item):
                report.ignored["objects beside the lanes or painted on them"].add(road.name)


def _note_lanes(road: Road, report: Report) -> None:
    for section in road.sections:
        for lane in section.lanes.values():
            for record in lane.element.findall("access"):
                for name in lane_use.read_users(record):
                    if name not in lane_use.RESTRICTIONS:
                        report.warnings[f"access rules for unknown users {name!r}"].add(road.name)
            if lane.is_open(section.start):
                continue
            if lane.type not in lane_use.KNOWN_TYPES:
                report.warnings[f"lanes of unsupported type {lane.type!r}, left out"].add(road.name)
            elif lane.type in lane_use.ROADSIDE:
                report.ignored[f"lanes of type {lane.type!r}"].add(road.name)
            else:
                report.ignored["lanes that are closed to the vehicle class"].add(road.name)
