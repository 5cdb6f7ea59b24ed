"""Runs the signal programs, and tells what a movement's signal shows."""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from jaxsim.maps.rules import LETTERS, Signal
from jaxsim.ops import Flags, Index, Indices, Values, materialise, stage, take, take_each
from jaxsim.road.tables import CLOCK, ENDLESS, Tables
from jaxsim.state import Signals, State

NEVER = 2**31 - 1  # a tick that no run reaches
UNSIGNALLED = len(LETTERS)
LARGEST_DENOMINATOR = 40_000  # its square fits an int32
HOLD = np.iinfo(np.int32).max  # a phase with this much time remaining stays until it is changed
HELD = -1  # stands for the elapsed time of an actuated phase that traffic may not end


class Light(NamedTuple):
    """What a movement's signal shows, and how long it has until red."""

    letter: Indices  # an index into `LETTERS`, or `UNSIGNALLED`
    until_red: Values  # seconds, for a light that is not red now

    def shows(self, letters: str) -> Flags:
        """Says whether the light is one of these SUMO state letters, such as "Gg"."""
        return sum(1 << LETTERS.index(letter) for letter in letters) >> self.letter & 1 == 1


def find_cycle_positions(
    maps: Sequence[Sequence[Signal]], clocks: Sequence[float]
) -> Int[np.ndarray, "maps signals"]:
    """Returns how far into its cycle each map's signals are when its clock reads these seconds."""
    positions = np.zeros((len(maps), max(map(len, maps))), np.int32)
    for row, signals, clock in zip(positions, maps, clocks, strict=True):
        for index, signal in enumerate(signals):
            since = 0 if signal.offset is None else round((clock - signal.offset) / CLOCK)
            cycle = sum(max(1, round(phase.duration / CLOCK)) for phase in signal.phases)
            row[index] = min(since % cycle, HOLD // 2)
    return positions


def start_signals(tables: Tables, map: Index, position: Int[Array, " signals"]) -> Signals:
    """Returns a map's signals, each at a `position` in its cycle, which is given in `CLOCK`."""
    program = take_each(tables.programs, _find_programs(tables, map, len(position)))
    position = materialise(position % program.cycle)[:, None]
    over = (program.ends >= 0) & (program.ends <= position)
    phase = over.sum(axis=1, dtype=jnp.int32)
    elapsed = position[:, 0] - jnp.where(over, program.ends, 0).max(axis=1)
    return Signals(phase, take(tables.phases.duration, program.first_phase + phase) - elapsed)


def to_clock(ticks: Index, dt: float) -> Index:
    """Converts ticks to `CLOCK`. It carries the fractions, since a tick of 1/30 s is not whole."""
    step = _to_clock_step(dt)
    whole, part = divmod(step.numerator, parts := step.denominator)
    return ticks * whole + (ticks // parts * part + ticks % parts * part // parts if part else 0)


def _to_clock_step(dt: float) -> Fraction:
    return Fraction(dt / CLOCK).limit_denominator(LARGEST_DENOMINATOR)


@stage("traffic")
def advance_signals(
    tables: Tables, map: Index, signals: Signals, tick: Index, dt: float
) -> Signals:
    """Returns the signals at the end of this tick, as their fixed programs run them."""
    if _to_clock_step(dt).denominator == 1:  # every tick is as long as the first
        tick = jnp.int32(0)
    passed = to_clock(tick + 1, dt) - to_clock(tick, dt)  # right even where they overflow
    first = take(tables.programs.first_phase, _find_programs(tables, map, len(signals.phase)))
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
    program = take_each(tables.programs, _find_programs(tables, state.map, len(phase)))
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
    """Returns the light of each movement, which is `UNSIGNALLED` where it has no signal."""
    if state.signals is None:
        return Light(jnp.full_like(movement, UNSIGNALLED), jnp.full(movement.shape, ENDLESS, "f4"))
    way = take_each(tables.movements, movement)
    return read_link(tables, state, materialise(jnp.where(movement >= 0, way.signal, -1)), way.link)


def read_link(tables: Tables, state: State, signal: Indices, link: Indices) -> Light:
    """Returns the light of a link of each of the world's signals. A signal of -1 is none."""
    assert state.signals is not None
    now = take_each(state.signals, signal)
    first = take(tables.programs.first_phase, take(tables.maps.first_program, state.map) + signal)
    row = materialise(take(tables.phases.first_light, first + now.phase) + link)
    lamp, signalled = take_each(tables.lights, row), signal >= 0
    until_red = now.remaining.astype(jnp.float32) * CLOCK + lamp.then_open
    letter = jnp.where(signalled, lamp.letter, UNSIGNALLED)
    return materialise(Light(letter, jnp.where(signalled, until_red, ENDLESS)))


def _find_programs(tables: Tables, map: Index, count: int) -> Int[Array, " count"]:
    """Returns a map's program rows. With fewer signals, it runs some of the next map's, unread."""
    return take(tables.maps.first_program, map) + jnp.arange(count, dtype=jnp.int32)


def to_ticks(seconds: float, dt: float) -> int:
    """Returns the first tick that is not before a time."""
    return min(NEVER, max(int(np.ceil(seconds / dt - 1e-6)), 0))
