"""Searches over lanes or lanelets, for the readers that must work out what a file leaves unsaid."""

import heapq
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

import numpy as np

from jaxsim.reading.polyline import Points, segment_lengths

Key = TypeVar("Key")

LONGEST_RING = 400.0  # metres round
CHANGE = 20.0  # metres that a change of lane counts as, so that a ring has few of them


def find_groups(members: Iterable[Key], pairs: Iterable[tuple[Key, Key]]) -> dict[Key, Key]:
    """Maps each member to the first of those that `pairs` connect it to, itself included."""
    from scipy.cluster.hierarchy import DisjointSet

    sets = DisjointSet(members)
    for pair in pairs:
        sets.merge(*pair)
    first: dict[Key, Key] = {}
    return {member: first.setdefault(sets[member], member) for member in sets}


def find_ring(
    start: Key,
    length: Callable[[Key], float],
    successors: Callable[[Key], Iterable[Key]],
    neighbours: Callable[[Key], Iterable[Key]] = lambda _: (),
) -> tuple[Key, ...]:
    """Returns the shortest loop of lanes from `start`, or () if too long for a roundabout."""
    queue: list[tuple[float, tuple[Key, ...]]] = [(0.0, (start,))]
    seen = set()
    while queue and queue[0][0] < LONGEST_RING:
        metres, steps = heapq.heappop(queue)
        *behind, at = steps
        if at == start and behind:
            return tuple(behind)
        if at in seen:
            continue
        seen.add(at)
        for after in successors(at):
            heapq.heappush(queue, (metres + length(at), (*steps, after)))
        for side in neighbours(at) if behind else ():
            heapq.heappush(queue, (metres + CHANGE, (*behind, side)))
    return ()


def roundness(ring: Sequence[Points]) -> float:
    """Returns a loop's area over that of a circle as long, which is negative if it turns right.

    A square with round corners has about 0.9.
    """
    if not (length := sum(segment_lengths(line).sum() for line in ring)):
        return 0.0
    points = (np.concatenate(ring) - ring[0][0]) @ [1, 1j]
    return 2 * np.pi * (points[:-1].conjugate() * points[1:]).imag.sum() / length**2


def follow_chains(items: Sequence[Key], following: Mapping[Key, Key]) -> list[list[Key]]:
    """Splits `items` into the chains that `following` links them into, with any loops last."""
    chains, seen, joined = [], set(), set(following.values())
    for first in (*(item for item in items if item not in joined), *items):
        chain: list[Key] = []
        at: Key | None = first
        while at is not None and at not in seen:
            seen.add(at)
            chain.append(at)
            at = following.get(at)
        if chain:
            chains.append(chain)
    return chains
