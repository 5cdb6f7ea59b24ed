"""Which side traffic keeps to, and that side's share of a two-way lanelet."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from jaxsim.maps.formats.lanelets.lanelet import CENTRE, LEFT, RIGHT, Lanelet
from jaxsim.maps.searches import find_groups
from jaxsim.reading.polyline import resample
from jaxsim.reading.report import Report

SPACING = 3.0  # metres between the points that vote
FURTHEST_ONCOMING = 25.0  # metres; across a central reserve
LEAST_VOTES = 3
NARROWEST_SHARE = 2.4  # metres; below twice this, the two directions overlap
TAPER = 10.0  # metres over which a one-way lanelet narrows to meet a two-way one
LEFT_HAND_COUNTRIES = {  # all but small islands, by both of their ISO 3166 codes
    **{"AU": "AUS", "BD": "BGD", "BN": "BRN", "BT": "BTN", "BW": "BWA", "CY": "CYP", "FJ": "FJI"},
    **{"GB": "GBR", "GY": "GUY", "HK": "HKG", "ID": "IDN", "IE": "IRL", "IM": "IMN", "IN": "IND"},
    **{"JE": "JEY", "JM": "JAM", "JP": "JPN", "KE": "KEN", "LK": "LKA", "LS": "LSO", "MO": "MAC"},
    **{"MT": "MLT", "MU": "MUS", "MW": "MWI", "MY": "MYS", "MZ": "MOZ", "NA": "NAM", "NP": "NPL"},
    **{"NZ": "NZL", "PG": "PNG", "PK": "PAK", "SG": "SGP", "SR": "SUR", "SZ": "SWZ", "TH": "THA"},
    **{"TL": "TLS", "TT": "TTO", "TZ": "TZA", "UG": "UGA", "ZA": "ZAF", "ZM": "ZMB", "ZW": "ZWE"},
}


def is_left_hand_country(code: str) -> bool:
    """Says whether traffic keeps left in a country, given by its code of two or three letters."""
    return any(code.upper() in codes for codes in LEFT_HAND_COUNTRIES.items())


def keeps_left(lanelets: Mapping[str, Lanelet]) -> bool | None:
    """Says whether the nearest oncoming lane is mostly on the right, or None if it cannot tell."""
    places, facings = [], []
    for lanelet in lanelets.values():
        if not lanelet.two_way:
            s = np.linspace(0, lanelet.length, int(lanelet.length / SPACING) + 2)
            points = resample(lanelet.centre, lanelet.stations, s) @ [1, 1j]
            places.append((points[1:] + points[:-1]) / 2)
            facings.append(np.exp(1j * np.angle(np.diff(points))))
    if not places:
        return None
    place, facing = np.concatenate(places), np.concatenate(facings)
    tree = KDTree(np.c_[place.real, place.imag])
    pairs = tree.query_pairs(FURTHEST_ONCOMING, output_type="ndarray")
    ours, theirs = np.concatenate([pairs, pairs[:, ::-1]]).T
    offset = (place[theirs] - place[ours]) / facing[ours]
    opposed = ((facing[theirs] / facing[ours]).real < -0.95) & (abs(offset.real) < SPACING)
    ours, aside = ours[opposed], offset.imag[opposed]
    order = np.argsort(abs(aside), kind="stable")
    nearest = aside[order][np.unique(ours[order], return_index=True)[1]]
    votes = np.sign(nearest[abs(nearest) > 1]).sum()
    return None if abs(votes) < LEAST_VOTES else bool(votes < 0)


def split_two_way(
    lanelets: Mapping[str, Lanelet], left_hand: bool, report: Report
) -> dict[str, Lanelet]:
    """Narrows each direction of a two-way lanelet to its own side, and tapers those that join."""
    ends = [(key, end) for key in lanelets for end in (0, 1)]
    links = [((key, 1), (after, 0)) for key, x in lanelets.items() for after in x.successors]
    joint = find_groups(ends, links)
    shared = {joint[key, end] for key, end in ends if lanelets[key].two_way}
    kerb, inner = (LEFT, RIGHT) if left_hand else (RIGHT, LEFT)
    found = dict(lanelets)
    for key, lanelet in lanelets.items():
        at_start, at_end = (joint[key, end] in shared for end in (0, 1))
        if not (at_start or at_end):
            continue
        s, taper = lanelet.stations, min(TAPER, lanelet.length)
        if not lanelet.two_way:
            s = np.unique(np.r_[s, taper, lanelet.length - taper].round(6))
        ribs = lanelet.get_ribs(s)
        nearness = np.maximum(at_start * (1 - s / taper), at_end * (1 - (s[-1] - s) / taper))
        weight = np.ones(len(s)) if lanelet.two_way else nearness.clip(0, 1)
        across = ribs[:, inner] - ribs[:, kerb]
        width = np.hypot(*across[:, :2].T)
        share = (NARROWEST_SHARE / np.maximum(width, NARROWEST_SHARE)).clip(0.5, 1)
        for line, part in ((inner, share), (CENTRE, share / 2)):
            wanted = ribs[:, kerb] + part[:, None] * across
            ribs[:, line] += weight[:, None] * (wanted - ribs[:, line])
        found[key] = replace(lanelet, ribs=ribs)
        if lanelet.two_way:
            report.derived["two-way lanelets split into a lane each way"].add(lanelet.name)
            if width.min() < 2 * NARROWEST_SHARE:
                kind = f"two-way lanelets under {2 * NARROWEST_SHARE:g} m wide, whose lanes overlap"
                report.warnings[kind].add(lanelet.name)
    return found
