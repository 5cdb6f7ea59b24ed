"""Runs traffic, and judges it on the host by geometry, with none of the simulator's checks."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
import shapely

import jaxsim
from jaxsim.road.levels import on_different_levels
from jaxsim.vehicles import KINDS

FIELDS = ("x", "y", "heading", "speed", "length", "width", "active", "lane", "s", "deck", "kind")
CHUNK = 500  # steps that are recorded at a time
Track = dict[str, np.ndarray]  # each [steps, vehicles], and "phase" [steps, signals]


@jax.jit(static_argnames="steps")
def _run(batch: jaxsim.VecEnv, state: jaxsim.State, steps: int) -> tuple[jaxsim.State, Any]:
    def step(state: jaxsim.State, _: None) -> tuple[jaxsim.State, Any]:
        seen = {name: getattr(state.vehicles, name) for name in (*FIELDS, "turn_seed")}
        seen |= {} if state.signals is None else {"phase": state.signals.phase}
        return batch.step(state, batch.sample_action(jax.random.key(0)))[0], seen

    return jax.lax.scan(step, state, length=steps)


def recordings(
    batch: jaxsim.VecEnv, state: jaxsim.State, seconds: float
) -> Iterator[tuple[jaxsim.State, list[Track]]]:
    """Piece by piece: the state after it, and each world's track, from the last piece's end."""
    last = None
    for _ in range(round(seconds / batch.env.dt / CHUNK)):
        state, seen = _run(batch, state, CHUNK)
        seen = jax.device_get(seen)
        whole = seen if last is None else {k: np.concatenate([last[k], seen[k]]) for k in seen}
        last = {name: values[-1:] for name, values in seen.items()}
        yield state, [{k: x[:, world] for k, x in whole.items()} for world in range(batch.num_envs)]


@dataclass
class Audit:
    """Totals for one map. Give `add` the pieces of one world's track in order."""

    graph: jaxsim.LaneGraph
    first_lane: int
    dt: float
    km: float = 0.0
    vehicle_seconds: float = 0.0
    collisions: list[tuple[int, int, int]] = field(default_factory=list)  # step and both rows
    red_lights: list[tuple[int, int]] = field(default_factory=list)
    signals_passed: int = 0
    longest_stand: float = 0.0  # seconds, of any vehicle
    worst_slip: float = 0.0  # radians between a heading and the direction of travel
    worst_jump: float = 0.0  # metres between a step's length and what the speed accounts for
    steps: int = 0
    _standing: Any = 0.0
    _at_line: dict[int, tuple[int, int, np.ndarray]] = field(default_factory=dict)

    def add(self, track: Track) -> None:
        same = (
            track["active"][1:] & track["active"][:-1] & (np.diff(track["turn_seed"], axis=0) == 0)
        )
        same &= track["kind"][1:] != KINDS.index("pedestrian")
        step = np.diff(np.float64(track["x"]) + 1j * track["y"], axis=0)
        self.km += np.abs(step[same]).sum() / 1000
        self.vehicle_seconds += same.sum() * self.dt
        expected = (track["speed"][1:] + track["speed"][:-1]) / 2 * self.dt
        self.worst_jump = max(self.worst_jump, np.abs(np.abs(step) - expected)[same].max(initial=0))
        slip = np.abs(np.angle(step * np.exp(-1j * track["heading"][1:])))
        self.worst_slip = max(self.worst_slip, slip[same & (np.abs(step) > 0.05)].max(initial=0))
        for stands in same & (track["speed"][1:] < 0.1):
            self._standing = np.where(stands, self._standing + self.dt, 0)
            self.longest_stand = max(self.longest_stand, self._standing.max())
        touching = overlaps(track)
        self.collisions += [
            (self.steps + t, a, b)
            for t, a, b in sorted(touching)
            if t and (t - 1, a, b) not in touching
        ]
        self.collisions += [(0, a, b) for t, a, b in touching if t == self.steps == 0]
        if self.graph.signals:
            self._check_signals(track, same)
        self.steps += len(step)

    def _check_signals(self, track: Track, same: np.ndarray) -> None:
        """Notes the phases as a front bumper passes a lane's end; judges once the way is known."""
        lanes = self.graph.lanes
        ways = {(x.source, x.target): x for x in self.graph.connections if x.signal >= 0}
        lane = np.clip(track["lane"] - self.first_lane, 0, len(lanes) - 1)
        over = track["s"] + track["length"] / 2 > np.array([x.length for x in lanes])[lane]
        changed = lane[1:] != lane[:-1]
        for t, row in zip(*np.nonzero(same & (changed | over[1:] & ~over[:-1])), strict=True):
            before, now = lane[t, row], lane[t + 1, row]
            crossed = over[t + 1, row] or lanes[now].road != lanes[before].road
            if lanes[before].junction is None and not over[t, row] and crossed:
                self._at_line[row] = (self.steps + t, before, track["phase"][t])
            if changed[t, row] and lanes[now].junction is None and row in self._at_line:
                when, source, phase = self._at_line[row]
                if source != now and (way := ways.get((self._at_line.pop(row)[1], now))):
                    self.signals_passed += 1
                    if (
                        self.graph.signals[way.signal].phases[phase[way.signal]].state[way.link]
                        in "ru"
                    ):
                        self.red_lights.append((when, row))


def overlaps(track: Track) -> set[tuple[int, int, int]]:
    """The step and the rows of each pair of boxes that intersect, other than two pedestrians."""
    from scipy.spatial import KDTree

    step, row = np.nonzero(track["active"])
    x, y, heading, length, width, deck, kind = (
        track[name][step, row] for name in ("x", "y", "heading", "length", "width", "deck", "kind")
    )
    reach = np.hypot(length, width) / 2
    a, b = (
        KDTree(np.c_[x, y, step * 1e3])
        .query_pairs(2 * reach.max(initial=0), output_type="ndarray")
        .T
    )
    offset = (x[b] - x[a] + 1j * (y[b] - y[a])) * np.exp(-1j * heading[a])
    turn = heading[b] - heading[a]
    # A cheap test on two axes leaves few pairs for the exact one.
    cos, sin = np.abs(np.cos(turn)), np.abs(np.sin(turn))
    near = 2 * np.abs(offset.real) <= length[a] + length[b] * cos + width[b] * sin
    near &= 2 * np.abs(offset.imag) <= width[a] + length[b] * sin + width[b] * cos
    near &= ~on_different_levels(deck[a], deck[b])
    near &= np.minimum(kind[a], kind[b]) != KINDS.index("pedestrian")
    a, b = a[near], b[near]

    def boxes(i: np.ndarray) -> np.ndarray:
        corners = (
            np.c_[length[i], -length[i], -length[i], length[i]]
            + 1j * np.c_[width[i], width[i], -width[i], -width[i]]
        )
        corners = (x[i] + 1j * y[i])[:, None] + np.exp(1j * heading[i])[:, None] * corners / 2
        return shapely.polygons(np.stack([corners.real, corners.imag], axis=-1))

    hit = shapely.intersects(boxes(a), boxes(b)) if len(a) else np.zeros(0, bool)
    return set(zip(step[a[hit]].tolist(), row[a[hit]].tolist(), row[b[hit]].tolist(), strict=True))


def audited(batch: jaxsim.VecEnv, state: jaxsim.State, seconds: float) -> list[Audit]:
    """One for each world."""
    graphs = batch.env.road.graphs
    firsts = np.cumsum([0, *(len(graph.lanes) for graph in graphs)])
    audits = [Audit(graphs[map], firsts[map], batch.env.dt) for map in np.asarray(state.map)]
    for _, tracks in recordings(batch, state, seconds):
        for audit, track in zip(audits, tracks, strict=True):
            audit.add(track)
    return audits
