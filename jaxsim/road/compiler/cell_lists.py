"""Stores a list of items for each cell of the grid, keeping only one copy of equal lists."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from jaxtyping import Int

from jaxsim.road.compiler.centrelines import Indices, expand, find_runs
from jaxsim.road.tables import ROW

RECENT = 8  # lists with one of its items that a list may be merged into; it bounds the work


@dataclass(frozen=True)
class Lists:
    """Holds lists of whole numbers, laid end to end, and the length of each."""

    counts: Int[np.ndarray, " lists"]
    items: Int[np.ndarray, " items"]

    def __getitem__(self, chosen: Indices) -> "Lists":
        starts = np.cumsum(self.counts) - self.counts
        which, place = expand(self.counts[chosen])
        return Lists(self.counts[chosen], self.items[starts[chosen][which] + place])

    def distinct(self) -> tuple[Indices, "Lists"]:
        """Returns each list's new index, and the distinct lists, with any empty one first."""
        starts, span = np.cumsum(self.counts) - self.counts, int(self.items.max(initial=0)) + 1
        # Name each list by its growing prefix, which is exact and much faster than unique(axis=0).
        name, names, longer = np.zeros(len(starts), np.int64), 1, np.arange(len(starts))
        for column in range(self.counts.max(initial=0)):
            longer = longer[self.counts[longer] > column]
            prefix = name[longer] * span + self.items[starts[longer] + column]
            found, number = np.unique(prefix, return_inverse=True)
            name[longer], names = names + number, names + len(found)
        example = np.full(names, -1)
        example[name] = np.arange(len(name))
        return (np.cumsum(example >= 0) - 1)[name], self[example[example >= 0]]

    def widened(self) -> tuple[Indices, "Lists"]:
        """Returns each list's new index, and fewer lists, each of which holds some of these.

        They fill the rows that they need anyway, so they cost no more to read. List 0 stays empty.
        """
        items, ends = self.items.tolist(), np.cumsum(self.counts).tolist()
        unions: list[set[int]] = [set()]
        holding: dict[int, list[int]] = {}  # the unions that have an item
        number = np.zeros(len(ends), int)
        for index in np.argsort(-self.counts, kind="stable")[: np.count_nonzero(self.counts)]:
            own = set(items[ends[index] - self.counts[index] : ends[index]])
            others = {other for item in own for other in holding.get(item, ())[-RECENT:]}
            costs = [(len(own - unions[other]), other) for other in others]
            fitting = [(more, other) for more, other in costs if more <= -len(unions[other]) % ROW]
            if not fitting:
                unions.append(set())
            number[index] = chosen = min(fitting)[1] if fitting else len(unions) - 1
            for item in own - unions[chosen]:
                holding.setdefault(item, []).append(chosen)
            unions[chosen] |= own
        flat = np.array([item for union in unions for item in sorted(union)], np.int32)
        return number, Lists(np.array([len(union) for union in unions]), flat)

    def in_rows(self) -> tuple[Int[np.ndarray, "rows row"], Int[np.ndarray, "rows most"]]:
        """Returns the lists cut into rows of `ROW` items, and the `more` column of those rows.

        List n starts in row n, and a longer list goes on in the rows that `more[n]` names, as
        `road.tables` describes. Both arrays are padded with -1.
        """
        lists = len(self.counts)
        owner, number = expand(np.maximum(self.counts - 1, 0) // ROW)
        more = np.full((lists + len(owner), number.max(initial=-1) + 1), -1, np.int32)
        more[owner, number] = lists + np.arange(len(owner))
        row, place = expand(self.counts)
        later = np.flatnonzero(place >= ROW)
        row[later] = more[row[later], place[later] // ROW - 1]
        rows = np.full((len(more), ROW), -1, np.int32)
        rows[row, place % ROW] = self.items
        return rows, more


Patch = tuple[Indices, Indices, Lists]  # some cells, each one's list number, and those lists


def make_patch(cell: Indices, item: Indices) -> Patch:
    """Groups (cell, item) pairs, and returns the cells, each one's list number, and the lists.

    Each cell's pairs must be adjacent, with their items in a fixed order, so that equal lists are
    recognised.
    """
    starts, counts = find_runs(cell)
    number, lists = Lists(counts, item.astype(np.int32)).distinct()
    return cell[starts].astype(np.int32), number.astype(np.int32), lists


def merge_patches(patches: Iterable[Patch], cells: int) -> tuple[Int[np.ndarray, " cells"], Lists]:
    """Merges patches, and returns each cell's list number and the distinct lists.

    List 0 is empty. No cell may be in two patches.
    """
    of_cell = np.zeros(cells, np.int32)
    counts, items, first = [np.zeros(1, int)], [np.zeros(0, np.int32)], 1
    for cell, number, lists in patches:
        of_cell[cell] = first + number
        first += len(lists.counts)
        counts.append(lists.counts)
        items.append(lists.items)
    number, lists = Lists(np.concatenate(counts), np.concatenate(items)).distinct()
    return number.astype(np.int32)[of_cell], lists
