"""Keeps only those links between lanelets that traffic can and may take."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from jaxsim.maps.formats.lanelets.lanelet import LONGEST_TURN, REVERSAL, Lanelet, predecessors
from jaxsim.maps.linking import LONGEST_SEAM
from jaxsim.reading.polyline import wrap
from jaxsim.reading.report import Report

HEADING_OVER = 0.5  # metres from a lanelet's end at which its heading is trusted


def with_sound_links(lanelets: Mapping[str, Lanelet], report: Report) -> dict[str, Lanelet]:
    """Drops links that turn back or are barred, and the turnings that lead only to those barred.

    A link is barred if it leads past a no-entry sign, or to a lanelet that is not given.
    """
    linked = {key for lanelet in lanelets.values() for key in lanelet.successors}
    kind = "no-entry signs where traffic enters the map, which are not obeyed, on lanelets"
    report.warnings[kind] |= {
        x.name for x in lanelets.values() if x.no_entry and x.id not in linked
    }
    found, barred = {}, []
    for key, lanelet in lanelets.items():
        onward = [lanelets[x] for x in dict.fromkeys(lanelet.successors) if x in lanelets]
        onward = [after for after in onward if not after.no_entry]
        if lanelet.successors and not onward:
            barred.append(key)
        kept = tuple(after.id for after in onward if _goes_on(lanelet, after, report))
        found[key] = replace(lanelet, successors=kept)

    before = predecessors(found)
    for key in barred:
        if turning := _turning_to(key, found, before):
            fork = found[before[turning[0]][0]]
            others = tuple(after for after in fork.successors if after != turning[0])
            found[fork.id] = replace(fork, successors=others)
            report.ignored["lanelets that only turn into a closed one"] |= {
                found.pop(part).name for part in turning
            }
    return found


def _goes_on(lanelet: Lanelet, after: Lanelet, report: Report) -> bool:
    name = f"{lanelet.id}>{after.id}"
    leaving = lanelet.heading_at(lanelet.length - HEADING_OVER)
    if abs(wrap(after.heading_at(HEADING_OVER) - leaving)) > REVERSAL:
        report.warnings["links dropped because they turn straight back"].add(name)
        return False
    if np.hypot(*(after.centre[0] - lanelet.centre[-1])) > LONGEST_SEAM:
        report.warnings[f"links that jump a gap of over {LONGEST_SEAM:g} m"].add(name)
    return True


def _turning_to(
    key: str, lanelets: Mapping[str, Lanelet], before: Mapping[str, list[str]]
) -> list[str]:
    """Returns the lanelets from a fork up to `key`, or none if they are more than a turning."""
    turning, metres = [key], 0.0
    while len(before[turning[0]]) == 1:
        first, earlier = lanelets[turning[0]], lanelets[before[turning[0]][0]]
        metres += first.length
        if metres > LONGEST_TURN or first.left in lanelets or first.right in lanelets:
            break
        if len(earlier.successors) > 1:
            return turning
        turning.insert(0, earlier.id)
    return []
