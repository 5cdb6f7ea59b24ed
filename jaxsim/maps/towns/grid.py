"""The skeleton of a town: a jittered grid with some links removed, as streets between junctions."""

from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
from jaxtyping import Float

Node = tuple[int, int]  # column and row
Neighbours = dict[Node, list[Node]]

SPACING, JITTER = (118.0, 152.0), 8.0  # metres, which makes blocks of 102 to 169 m
AVENUE_SHARE, REMOVED_SHARE = 0.3, 0.25
AVENUE_SPEED, OUTER_SPEED, SIDE_SPEEDS = 16.67, 13.89, (8.33, 11.11, 13.89)


@dataclass(frozen=True)
class Street:
    """A two-way road from one junction to the next. The nodes between are bends."""

    name: str
    nodes: tuple[Node, ...]
    lanes: int  # each way
    speed_limit: float


@dataclass(frozen=True)
class Arm:
    """One end of a street."""

    street: Street
    at_start: bool

    @property
    def node(self) -> Node:
        return self.street.nodes[0 if self.at_start else -1]

    @property
    def towards(self) -> Node:
        return self.street.nodes[1 if self.at_start else -2]

    @property
    def axis(self) -> int:
        """The axis that it runs along: 0 for east and west, 1 for north and south."""
        return int(self.node[0] == self.towards[0])

    @property
    def outgoing(self) -> str:
        return self.street.name if self.at_start else f"-{self.street.name}"

    @property
    def incoming(self) -> str:
        return f"-{self.street.name}" if self.at_start else self.street.name


@dataclass(frozen=True, eq=False)
class Grid:
    """The positions of a town's nodes, and the streets between them."""

    positions: Float[np.ndarray, "columns rows 2"]
    streets: list[Street]
    arms: dict[Node, list[Arm]]  # of each junction

    def get_bearing(self, arm: Arm) -> float:
        """Returns the heading from an arm's junction to its next node."""
        dx, dy = self.positions[arm.towards] - self.positions[arm.node]
        return float(np.arctan2(dy, dx))


def draw_grid(rng: np.random.Generator, columns: int, rows: int) -> Grid:
    """Draws a random grid of `columns` by `rows` nodes, and joins its links into streets."""
    lines = [np.cumsum(rng.uniform(*SPACING, count)) for count in (columns, rows)]
    centred = [line - (line[0] + line[-1]) / 2 for line in lines]
    positions = np.stack(np.meshgrid(*centred, indexing="ij"), axis=-1)
    positions += rng.uniform(-JITTER, JITTER, positions.shape)
    avenues = _draw_avenues(rng, columns, rows)
    neighbours = _draw_links(rng, columns, rows, avenues)

    streets: list[Street] = []
    arms: dict[Node, list[Arm]] = {node: [] for node, near in neighbours.items() if len(near) > 2}
    for start in arms:
        for first in neighbours[start]:
            if any(arm.towards == first for arm in arms[start]):
                continue
            nodes = [start, first]
            while nodes[-1] not in arms:
                nodes += [node for node in neighbours[nodes[-1]] if node != nodes[-2]]
            line = _find_line(start, first)
            speed = OUTER_SPEED if _is_outer(line, columns, rows) else rng.choice(SIDE_SPEEDS)
            lanes, speed = (2, AVENUE_SPEED) if line in avenues else (1, speed)
            streets.append(Street(f"street{len(streets)}", tuple(nodes), lanes, float(speed)))
            arms[start].append(Arm(streets[-1], at_start=True))
            arms[nodes[-1]].append(Arm(streets[-1], at_start=False))
    return Grid(positions, streets, arms)


def _find_line(a: Node, b: Node) -> tuple[int, int]:
    """Returns the grid line of a link: (0, its column) or (1, its row)."""
    return (0, a[0]) if a[0] == b[0] else (1, a[1])


def _is_outer(line: tuple[int, int], columns: int, rows: int) -> bool:
    return line[1] in (0, (columns, rows)[line[0]] - 1)


def _draw_avenues(rng: np.random.Generator, columns: int, rows: int) -> set[tuple[int, int]]:
    """Draws the two-lane grid lines. Each crosses the town, so no lane ends at a junction."""
    inner = [(axis, n) for axis, count in enumerate((columns, rows)) for n in range(1, count - 1)]
    avenues = {inner[rng.integers(len(inner))]}
    for axis, n in inner:
        if rng.random() < AVENUE_SHARE and not avenues & {(axis, n - 1), (axis, n + 1)}:
            avenues.add((axis, n))
    return avenues


def _draw_links(
    rng: np.random.Generator, columns: int, rows: int, avenues: set[tuple[int, int]]
) -> Neighbours:
    """Returns each node's neighbours, after some side streets are removed at random.

    No node loses two links, so there is no dead end. No block is merged twice, so the removed
    links cannot cut the town in two. In such a graph every road can be reached without a U-turn.
    """
    nodes = list(product(range(columns), range(rows)))
    links = [pair for row in range(rows) for pair in pairwise(nodes[row::rows])]
    links += [(a, b) for a, b in pairwise(nodes) if a[0] == b[0]]
    neighbours: Neighbours = {node: [] for node in nodes}
    thinned: set[Node] = set()
    merged: set[Node] = set()  # blocks, by their south-west node
    for number in rng.permutation(len(links)):
        a, b = links[number]
        line = _find_line(a, b)
        blocks = {a, (a[0] - 1, a[1]) if line[0] == 0 else (a[0], a[1] - 1)}
        needed = line in avenues or _is_outer(line, columns, rows)
        if needed or thinned & {a, b} or merged & blocks or rng.random() > REMOVED_SHARE:
            neighbours[a].append(b)
            neighbours[b].append(a)
        else:
            thinned |= {a, b}
            merged |= blocks
    return {node: sorted(near) for node, near in neighbours.items()}
