"""Lays out every lane's centreline as flat arrays of segments and bins."""

import numpy as np
import shapely
from jaxtyping import Float, Int

from jaxsim.errors import InputError
from jaxsim.maps import LaneGraph
from jaxsim.road.tables import BIN_BITS, BINS_PER_METRE, Segments, make_table

TRUSTED_LENGTH = 0.5  # metres; rounding in a file can point a shorter piece in any direction
LONGEST_REVERSED = 5.0  # where junctions overlap, SUMO draws lanes up to this long backwards
MAX_SEGMENTS = 1 << (31 - BIN_BITS)

Indices = Int[np.ndarray, " n"]
Values = Float[np.ndarray, " n"]


def expand(counts: Int[np.ndarray, " groups"]) -> tuple[Indices, Indices]:
    """Returns each member's group and its number within that group, given the groups' sizes."""
    group = np.repeat(np.arange(len(counts)), counts)
    return group, np.arange(len(group)) - (np.cumsum(counts) - counts)[group]


def find_runs(group: Indices) -> tuple[Indices, Indices]:
    """Returns where each run of equal values starts, and how long it is."""
    starts = np.flatnonzero(np.diff(group, prepend=-1))
    return starts, np.diff(starts, append=len(group))


class Centrelines:
    """Holds the centrelines of all of a map's lanes as flat arrays.

    A segment is one straight piece of a centreline, and a bin is one of the even steps that a lane
    is divided into. `s` is a distance in metres from the start of a lane.
    """

    def __init__(self, graph: LaneGraph) -> None:
        lanes = graph.lanes
        counts = np.array([len(lane.centreline) - 1 for lane in lanes])
        if counts.sum() >= MAX_SEGMENTS:
            raise InputError(f"the map has {counts.sum()} segments; the limit is {MAX_SEGMENTS}")
        self.in_junction = np.array([lane.junction is not None for lane in lanes])
        self.is_seam = np.array([lane.seam for lane in lanes])
        points = np.concatenate([lane.centreline for lane in lanes])
        self.shapes = shapely.linestrings(points, indices=expand(counts + 1)[0])
        self.last_segment = np.cumsum(counts) - 1
        self.first_segment = self.last_segment - counts + 1

        self.lane, _ = expand(counts)
        self.start = np.concatenate([lane.centreline[:-1] for lane in lanes])
        self.end = np.concatenate([lane.centreline[1:] for lane in lanes])
        self.width = np.concatenate([(lane.widths[:-1] + lane.widths[1:]) / 2 for lane in lanes])
        self.length = np.hypot(*(self.end - self.start).T)
        self.direction = (self.end - self.start) / np.maximum(self.length, 1e-12)[:, None]
        self._odometer = np.cumsum(self.length) - self.length  # all lanes laid end to end
        self.s = self._odometer - self._odometer[self.first_segment][self.lane]
        self.lane_length = (self.s + self.length)[self.last_segment]
        self.heading = self._travel_headings(graph)
        pointless = self.length < 1e-6
        self.direction[pointless] = np.c_[np.cos(self.heading), np.sin(self.heading)][pointless]

        # The margin covers a length that float32 rounds up into the next bin.
        bins = (self.lane_length * (1 + 1e-6) * BINS_PER_METRE).astype(int) + 1
        self.first_bin = np.cumsum(bins) - bins
        self.bin_lane, number = expand(bins)
        self.bin_s = number / BINS_PER_METRE

    def segment_at(self, lane: Indices, s: Values) -> Indices:
        """Returns the segment at `s` metres along each lane, clamped to the lane's ends."""
        distance = self._odometer[self.first_segment[lane]] + s
        found = np.searchsorted(self._odometer, distance + 1e-7) - 1
        return np.clip(found, self.first_segment[lane], self.last_segment[lane])

    def point_at(self, lane: Indices, s: Values) -> Float[np.ndarray, "n 2"]:
        """Returns the (x, y) point at `s` metres along each lane, clamped to the lane's ends."""
        s = np.clip(s, 0, self.lane_length[lane])
        segment = self.segment_at(lane, s)
        return self.start[segment] + (s - self.s[segment])[:, None] * self.direction[segment]

    def segments(self, abreast: Int[np.ndarray, "lanes most"]) -> Segments:
        """Returns the `Segments` table. `abreast` lists the lanes of each lane's road."""
        return make_table(
            Segments,
            x=self.start[:, 0],
            y=self.start[:, 1],
            dx=self.direction[:, 0],
            dy=self.direction[:, 1],
            length=self.length,
            s=self.s,
            heading=self.heading,
            cos=np.cos(self.heading),
            sin=np.sin(self.heading),
            width=self.width,
            shift=self._shifts(abreast[self.lane]),
            lane=self.lane,
        )

    def backwards(self) -> np.ndarray:
        """Returns whether each lane is drawn against its traffic, for `Lanes.backwards`."""
        along = self.direction @ [1, 1j] / np.exp(1j * self.heading)
        return np.bincount(self.lane, along.real * self.length) < 0

    def packed_bins(self) -> Indices:
        """Returns `Bins.segment`, which packs each bin's segment with where that segment ends.

        A bin with several vertices keeps only the two segments at its middle.
        """
        steps, size = 1 << BIN_BITS, 1 / BINS_PER_METRE
        first = self.segment_at(self.bin_lane, self.bin_s)
        middle = self.segment_at(self.bin_lane, self.bin_s + size / 2)
        before = np.where(middle > first, middle - 1, first)
        vertex = (self.s[before] + self.length[before] - self.bin_s) / size
        vertex = np.where(before == self.last_segment[self.bin_lane], 1, np.clip(vertex, 0, 1))
        return (before << BIN_BITS) + steps - np.round(vertex * steps).astype(int)

    def _shifts(self, others: Int[np.ndarray, "segments most"]) -> np.ndarray:
        """Returns `Segments.shift`: what to add to `s` for the same place on each lane abreast."""
        segment, column = np.nonzero((others >= 0) & (others != self.lane[:, None]))
        middle = shapely.points((self.start + self.end)[segment] / 2)
        s = shapely.line_locate_point(self.shapes[others[segment, column]], middle)
        shift = np.zeros(others.shape)
        shift[segment, column] = np.nan_to_num(s) - (self.s + self.length / 2)[segment]
        return shift

    def _travel_headings(self, graph: LaneGraph) -> Values:
        """Returns the heading of the traffic on each segment.

        A short segment takes its heading from the centreline around it, and a short lane from the
        lanes that it links to.
        """
        middle = self.s + self.length / 2
        ahead = self.point_at(self.lane, middle + TRUSTED_LENGTH)
        around = ahead - self.point_at(self.lane, middle - TRUSTED_LENGTH)
        vector = np.where((self.length < TRUSTED_LENGTH)[:, None], around, self.direction)
        heading = np.arctan2(vector[:, 1], vector[:, 0])

        chord = self.end[self.last_segment] - self.start[self.first_segment]
        untrusted = (self.lane_length < TRUSTED_LENGTH) | self.is_seam
        waiting = set(np.flatnonzero(untrusted | (self.lane_length < LONGEST_REVERSED)).tolist())
        while waiting:
            settled = set()
            for lane in sorted(waiting):
                before, after = graph.predecessors[lane], graph.lanes[lane].successors
                ends = [self.last_segment[i] for i in before if i not in waiting]
                ends += [self.first_segment[i] for i in after if i not in waiting]
                if not ends:
                    continue
                linked = np.exp(1j * heading[ends]).mean()
                along = (complex(*chord[lane]) * linked.conjugate()).real
                # Round a sharp corner lanes overshoot, so the one between them begins backwards.
                onto = heading[self.first_segment[lane]] - heading[self.last_segment[list(before)]]
                hooked = self.in_junction[lane] and len(before) == 1 and np.cos(onto[0]) < -0.5
                if untrusted[lane] or hooked or along < -0.5 * self.lane_length[lane]:
                    heading[self.first_segment[lane] : self.last_segment[lane] + 1] = np.angle(
                        linked
                    )
                settled.add(lane)
            waiting = waiting - settled if settled else set()
        return heading
