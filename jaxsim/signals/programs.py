"""Runs the signal programs, and tells what a movement's signal shows."""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from jaxsim.maps import LaneGraph
from jaxsim.maps.rules import LETTERS
from jaxsim.ops import Flags, Index, Indices, Values, materialise, stage, take, take_each
from jaxsim.road.tables import CLOCK, ENDLESS, Tables
from jaxsim.state import Signals, State

NEVER = 2**31 - 1
UNSIGNALLED = len(LETTERS)
LARGEST_DENOMINATOR = 40_000  # its square fits an int32
HOLD = np.iinfo(np.int32).max  # a phase with this much time remaining stays until it is changed
HELD = -1  # in place of an actuated phase's time so far: traffic cannot end it


class Light(NamedTuple):
    letter: Indices  # an index into `LETTERS`, or `UNSIGNALLED`
    until_red: Values  # seconds, for a light that is not red now

    def shows(self, letters: str) -> Flags:
        return sum(1 << LETTERS.index(letter) for letter in letters) >> self.letter & 1 == 1


def find_cycle_positions(
    graphs: Sequence[LaneGraph], clocks: Sequence[float]
) -> Int[np.ndarray, "maps signals"]:
    """How far into its cycle each signal is when each map's clock reads these seconds."""
    positions = np.zeros((len(graphs), max(len(g.signals) for g in graphs)), np.int32)
    for row, graph, clock in zip(positions, graphs, clocks, strict=True):
        for index, signal in enumerate(graph.signals):
            since = 0 if signal.offset is None else round((clock - signal.offset) / CLOCK)
            cycle = sum(max(1, round(phase.duration / CLOCK)) for phase in signal.phases)
            row[index] = min(since % cycle, HOLD // 2)
    return positions


def start_signals(tables: Tables, map: Index, position: Int[Array, " signals"]) -> Signals:
    program = take_each(tables.programs, _programs(tables, map, len(position)))
    position = materialise(position % program.cycle)[:, None]
    over = (program.ends >= 0) & (program.ends <= position)
    phase = over.sum(axis=1, dtype=jnp.int32)
    elapsed = position[:, 0] - jnp.where(over, program.ends, 0).max(axis=1)
    return Signals(phase, take(tables.phases.duration, program.first_phase + phase) - elapsed)


def clock_after(ticks: Index, dt: float) -> Index:
    """In `CLOCK`. A tick such as 1/30 s is no whole number of those, so the parts are carried."""
    step = _in_clock(dt)
    whole, part = divmod(step.numerator, parts := step.denominator)
    return ticks * whole + (ticks // parts * part + ticks % parts * part // parts if part else 0)


def _in_clock(dt: float) -> Fraction:
    return Fraction(dt / CLOCK).limit_denominator(LARGEST_DENOMINATOR)


@stage("traffic")
def advance_signals(
    tables: Tables, map: Index, signals: Signals, tick: Index, dt: float
) -> Signals:
    """At the end of this tick."""
    if _in_clock(dt).denominator == 1:  # every tick is as long as the first
        tick = jnp.int32(0)
    passed = clock_after(tick + 1, dt) - clock_after(tick, dt)  # right even where they overflow
    first = take(tables.programs.first_phase, _programs(tables, map, len(signals.phase)))
    remaining = jnp.where(signals.remaining == HOLD, HOLD, signals.remaining - passed)
    following = materialise(take(tables.phases.next, first + signals.phase))
    over = remaining <= 0
    return Signals(
        phase=jnp.where(over, following, signals.phase),
        remaining=remaining + jnp.where(over, take(tables.phases.duration, first + following), 0),
    )


def set_phases(tables: Tables, state: State, phase: Indices, seconds: Values | None) -> Signals:
    """Starts each signal's `phase` afresh, unless that is -1 or is not in its program."""
    assert state.signals is not None
    program = take_each(tables.programs, _programs(tables, state.map, len(phase)))
    remaining = take(tables.phases.duration, program.first_phase + phase)
    if seconds is not None:
        ticks = jnp.round(jnp.clip(seconds / CLOCK, 1, 2e9)).astype(jnp.int32)
        remaining = jnp.where(seconds / CLOCK > 2e9, HOLD, ticks)
    chosen = (phase >= 0) & (phase < (program.ends >= 0).sum(axis=1, dtype=jnp.int32))
    if (detection := state.signals.detection) is not None:
        elapsed = jnp.where(chosen[:, None], 0 if seconds is None else HELD, detection.elapsed)
        detection = detection.replace(elapsed=elapsed)
    return Signals(
        phase=jnp.where(chosen, phase, state.signals.phase),
        remaining=jnp.where(chosen, remaining, state.signals.remaining),
        detection=detection,
    )


def read_light(tables: Tables, state: State, movement: Indices) -> Light:
    if state.signals is None:
        return Light(jnp.full_like(movement, UNSIGNALLED), jnp.full(movement.shape, ENDLESS, "f4"))
    way = take_each(tables.movements, movement)
    signal = materialise(way.signal)
    now = take_each(state.signals, signal)
    first = take(tables.programs.first_phase, take(tables.maps.first_program, state.map) + signal)
    row = materialise(take(tables.phases.first_light, first + now.phase) + way.link)
    lamp, signalled = take_each(tables.lights, row), (movement >= 0) & (signal >= 0)
    until_red = now.remaining.astype(jnp.float32) * CLOCK + lamp.then_open
    return materialise(
        Light(
            jnp.where(signalled, lamp.letter, UNSIGNALLED), jnp.where(signalled, until_red, ENDLESS)
        )
    )


def _programs(tables: Tables, map: Index, count: int) -> Int[Array, " count"]:
    """A map with fewer signals runs some of the next map's too, which nothing reads."""
    return take(tables.maps.first_program, map) + jnp.arange(count, dtype=jnp.int32)


def in_ticks(seconds: float, dt: float) -> int:
    """Returns the first tick that is not before a time."""
    return min(NEVER, max(int(np.ceil(seconds / dt - 1e-6)), 0))
