"""Runs the signals that respond to traffic: gap-based programs, and NEMA's two rings.

Each ring goes through its own intervals, and the pair that they are in picks the signal's phase.
"""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from jaxsim.errors import PastLimit
from jaxsim.maps import LaneGraph
from jaxsim.maps.rules import Actuation
from jaxsim.ops import Index, stage, take, take_each
from jaxsim.road.tables import CLOCK, make_table
from jaxsim.signals.programs import HELD, HOLD, to_clock
from jaxsim.state import Detection, Signals
from jaxsim.vehicles import Vehicles

LONG_AGO = 1e6  # seconds
MOST_CELLS = 1 << 26  # in the table of which detector calls for which interval


class Intervals(struct.PyTreeNode):
    """The intervals of every ring. Row 0 stands for a ring that is not there, and never ends."""

    least: Int[Array, " intervals"]  # in `CLOCK`
    most: Int[Array, " intervals"]
    barrier: Bool[Array, " intervals"]
    holding: Bool[Array, "intervals detectors"]
    choices: Int[Array, "intervals choices"]  # rows; the first is repeated as padding
    calls: Bool[Array, "intervals choices detectors"]
    code: Int[Array, " intervals"]  # summed over a signal's rings, a row of `Controllers.phase`


class Controllers(struct.PyTreeNode):
    """The tables of the actuated controllers, with an entry for each signal of each map."""

    intervals: Intervals
    phase: Int[Array, " codes"]
    rings: Int[Array, "phases rings"]  # the intervals that a phase stands for
    first_phase: Int[Array, "maps signals"]  # in `rings`, or -1 if its program is fixed
    decision_time: Int[Array, "maps signals"]  # in `CLOCK`
    longest_wait: Float[Array, "maps signals"]
    max_gap: Float[Array, "maps signals detectors"]
    # The detectors on each lane. `slot` is a flat index into its map's [signals, detectors].
    slot: Int[Array, "lanes most"]
    start: Float[Array, "lanes most"]
    end: Float[Array, "lanes most"]


def tabulate(graphs: Sequence[LaneGraph]) -> Controllers | None:
    """Returns the tables of the maps' actuated signals, or None if they have none."""
    actuated = {
        (map, number): signal.actuation
        for map, graph in enumerate(graphs)
        for number, signal in enumerate(graph.signals)
        if signal.actuation is not None
    }
    if not actuated:
        return None
    shape = (len(graphs), max(len(graph.signals) for graph in graphs))
    width = max(1, *(len(x.detectors) for x in actuated.values()))
    count = max(len(x.rings) for x in actuated.values())
    first_phase, decision_time = np.full(shape, -1), np.ones(shape, int)
    longest_wait, max_gap = np.full(shape, LONG_AGO), np.zeros((*shape, width))
    first_lane = np.cumsum([0, *(len(graph.lanes) for graph in graphs)])
    on_lane: list[list[tuple[int, float, float]]] = [[] for _ in range(first_lane[-1])]
    rings, phase, codes = [[0] * count], [0], [0]
    for (map, number), own in actuated.items():
        first_phase[map, number], longest_wait[map, number] = len(rings), own.longest_wait
        decision_time[map, number] = max(1, round(own.decision_time / CLOCK))
        for place, detector in enumerate(own.detectors):
            max_gap[map, number, place] = detector.max_gap
            spot = (number * width + place, detector.start, detector.end)
            on_lane[first_lane[map] + detector.lane].append(spot)
        sizes = [len(ring) for ring in own.rings]
        rows = len(codes) + np.cumsum(sizes) - sizes
        rings += [[*(rows + pair), *[0] * (count - len(sizes))] for pair in own.intervals]
        codes += [len(phase) + n for n in range(sizes[0])]
        codes += [sizes[0] * n for size in sizes[1:] for n in range(size)]
        shown = np.zeros(sizes, int)
        shown[tuple(np.transpose(own.intervals))] = range(len(own.intervals))
        phase += shown.ravel(order="F").tolist()
    most = max(1, *[len(spots) for spots in on_lane])
    slot, start, end = np.transpose(
        [x + [(-1, 0, 0)] * (most - len(x)) for x in on_lane], (2, 0, 1)
    )
    columns = make_table(
        dict,
        phase=phase,
        rings=rings,
        first_phase=first_phase,
        decision_time=decision_time,
        longest_wait=longest_wait,
        max_gap=max_gap,
        slot=slot.astype(int),
        start=start.astype(float),
        end=end.astype(float),
    )
    return Controllers(_tabulate_intervals(list(actuated.values()), width, codes), **columns)


def _tabulate_intervals(controls: list[Actuation], width: int, codes: list[int]) -> Intervals:
    rings = [ring for control in controls for ring in control.rings]
    shape = (len(codes), max(len(x.choices) for ring in rings for x in ring), width)
    if np.prod(shape) > MOST_CELLS:
        raise PastLimit(
            f"the actuated signals have {shape[0]} phases, with up to {shape[1]} next phases and "
            f"{width} detectors; the limit on their product is {MOST_CELLS:,}"
        )
    times, barrier = np.full((2, len(codes)), HOLD), np.zeros(len(codes), bool)
    holding, calls = np.zeros((len(codes), width), bool), np.zeros(shape, bool)
    choices, first = np.zeros(shape[:2], int), 1
    for ring in rings:
        for row, interval in enumerate(ring, start=first):
            times[:, row] = [max(1, round(x / CLOCK)) for x in (interval.least, interval.most)]
            barrier[row], holding[row, list(interval.detectors)] = interval.barrier, True
            choices[row] = first + interval.choices[0].interval
            for place, choice in enumerate(interval.choices):
                choices[row, place] = first + choice.interval
                calls[row, place, list(choice.detectors)] = True
        first += len(ring)
    return make_table(
        Intervals,
        least=times[0],
        most=times[1],
        barrier=barrier,
        holding=holding,
        choices=choices,
        calls=calls,
        code=codes,
    )


def begin(controllers: Controllers, signals: Signals) -> Signals:
    """Returns the signals with each actuated one at the start of the phase that it is in."""
    shape = controllers.max_gap.shape[1:]
    elapsed = jnp.zeros((shape[0], controllers.rings.shape[1]), jnp.int32)
    unseen = jnp.full(shape, LONG_AGO, jnp.float32)
    return signals.replace(detection=Detection(elapsed, unseen, jnp.zeros(shape, jnp.float32)))


@stage("traffic")
def respond(
    controllers: Controllers,
    map: Index,
    before: Signals,
    fixed: Signals,
    vehicles: Vehicles,
    tick: Index,
    dt: float,
) -> Signals:
    """Returns the signals at the end of this tick. `fixed` is what their programs alone give."""
    seen = before.detection
    assert seen is not None
    own = take_each(controllers, map)
    first, period = own.first_phase, own.decision_time
    longest_wait, max_gap = own.longest_wait, own.max_gap
    rows = take(controllers.rings, jnp.where(first >= 0, first + before.phase, 0))
    now = take_each(controllers.intervals, rows)  # [signals, rings, ...]
    occupied = _find_occupied(controllers, vehicles, dt).reshape(max_gap.shape)
    since_detected = jnp.where(occupied, 0, seen.since_detected + dt)
    since_green = seen.since_green + dt
    busy = since_detected < max_gap
    called = busy | (since_detected < since_green)

    passed = to_clock(tick + 1, dt) - to_clock(tick, dt)
    was_held = seen.elapsed == HELD
    held = was_held & ((before.remaining == HOLD) | (before.remaining > passed))[:, None]
    elapsed = jnp.where(was_held, now.most, jnp.minimum(seen.elapsed, HOLD // 2) + passed)
    maxed = elapsed >= now.most
    due = (elapsed >= now.least) & ((elapsed - now.least) % period[:, None] < passed) | maxed

    # A waiting call has one vote, or one for each second since its green once it is overdue.
    waiting = called & ~now.holding.any(axis=1)
    overdue = waiting & (since_green > longest_wait[:, None])
    urgency = jnp.where(overdue, since_green, waiting.astype(jnp.float32))
    votes = jnp.where(now.calls, urgency[:, None, None], 0).sum(axis=-1)
    chooses = (now.choices != now.choices[..., :1]).any(axis=-1)
    starved = overdue.any(axis=1)[:, None] & chooses
    is_heard = votes.max(axis=-1) >= urgency.max(axis=1)[:, None]
    choice = jnp.where(starved & ~is_heard, 0, votes.argmax(axis=-1))  # the default leads to all
    following = jnp.take_along_axis(now.choices, choice[..., None], -1)[..., 0]
    holds = jnp.where(chooses[..., None], called[:, None], busy[:, None])
    extended = (now.holding & holds).any(axis=-1) & ~maxed & ~starved
    # As in SUMO, a call is answered as its green begins, and then only where there is a choice.
    answers = (elapsed <= passed) | due & (chooses | (period == 1)[:, None])
    since_green = jnp.where((now.holding & answers[..., None]).any(axis=1), 0, since_green)
    done = due & ~extended & ~held
    ends = done & (following != rows)
    if rows.shape[1] > 1:
        crossing = (now.barrier & done).all(axis=1) & ends.any(axis=1)
        ends = jnp.where(now.barrier, crossing[:, None], ends)
        following = jnp.where(following == rows, now.choices.max(axis=-1), following)

    rows = jnp.where(ends, following, rows)
    late = jnp.where(maxed & (elapsed - now.most < passed), elapsed - now.most, 0)
    elapsed = jnp.where(held, HELD, jnp.where(ends, late, elapsed))
    most = take(controllers.intervals.most, rows)
    # Drivers count on the longest that a green can last, and heed the amber if it comes sooner.
    remaining = jnp.where(elapsed < most, most - elapsed, most).min(axis=1)
    counted = jnp.where(before.remaining == HOLD, HOLD, before.remaining - passed)
    phase = take(controllers.phase, take(controllers.intervals.code, rows).sum(1, jnp.int32))
    return Signals(
        phase=jnp.where(first >= 0, phase, fixed.phase),
        remaining=jnp.where(first >= 0, jnp.where(held[:, 0], counted, remaining), fixed.remaining),
        detection=Detection(elapsed, since_detected, since_green),
    )


def _find_occupied(
    controllers: Controllers, vehicles: Vehicles, dt: float
) -> Bool[Array, " slots"]:
    """Returns the detectors that some vehicle has been over during this tick."""
    slot, start, end = (
        take(x, vehicles.lane) for x in (controllers.slot, controllers.start, controllers.end)
    )
    front = vehicles.s + vehicles.length / 2
    rear = front - vehicles.length - jnp.abs(vehicles.speed) * dt
    over = (front[:, None] >= start) & (rear[:, None] <= end) & (slot >= 0)
    over &= (vehicles.active & (vehicles.lane >= 0))[:, None]
    slots = controllers.max_gap[0].size
    return jnp.zeros(slots, bool).at[jnp.where(over, slot, slots)].set(True, mode="drop")
