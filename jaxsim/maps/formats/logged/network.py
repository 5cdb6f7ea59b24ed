"""Builds the lane graph of a map that is given as lines and outlines."""

from jaxsim.logs.scene import VectorMap
from jaxsim.maps.formats.lanelets.assembly import assemble
from jaxsim.maps.formats.logged import abreast, controls
from jaxsim.maps.formats.logged.courses import find_courses
from jaxsim.maps.formats.logged.signals import add_signals
from jaxsim.maps.formats.logged.splitting import Split
from jaxsim.maps.formats.logged.surface import build_surface
from jaxsim.maps.graph import LaneGraph
from jaxsim.reading.report import Report


def build_graph(map: VectorMap, vehicle_class: str) -> LaneGraph:
    """Returns the lanes that `vehicle_class` may use, with their rules and the road's surface."""
    report = Report()
    with report.explaining():
        courses = find_courses(map.lanes, vehicle_class, report)
        samples = abreast.take_samples(courses)
        pairs = abreast.find_pairs(samples)
        stretches = abreast.find_stretches(courses, samples, pairs, report)
        widths = abreast.find_widths(courses, samples, pairs, report)
        limits = abreast.find_limits(courses, stretches, report)

        lights = controls.place_lights(map.lights, courses, report)
        stops = controls.place_stop_signs(map.stop_signs, courses, report)
        split = Split(courses, stretches, [x.line for x in lights])
        narrow = abreast.flag_narrow_streets(courses, samples, pairs)
        lanelets = split.make_lanelets(widths, limits, narrow)
        controls.add_stop_lines(lanelets, split, stops, stop=True)
        controls.add_stop_lines(lanelets, split, [x.line for x in lights], lights_beyond=True)
        crosswalks = controls.make_crosswalks(map.crosswalks, report)

        assembly = assemble(list(lanelets.values()), crosswalks, report, map.left_hand)
        # A lanelet's own light comes last, and so replaces one at the end of the lane before it.
        lit = {
            key: x.light
            for x in sorted(lights, key=lambda x: -x.governs[1])
            for key in split.list_leaving(x.governs[0], split.find_cut(x.governs))
        }
        add_signals(assembly, lit, report)
        area, derived = build_surface(map, assembly.layout.lanes, samples, report)
        return assembly.to_graph(
            report,
            vehicle_class=vehicle_class,
            drivable_area=area,
            derived=(*map.derived, *derived),
        )
