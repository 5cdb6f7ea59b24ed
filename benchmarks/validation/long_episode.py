"""Drives one episode of a million steps in a town, and holds its clocks to a closed form.

python -m benchmarks.validation.long_episode [--steps N] [--rate TICKS_A_SECOND]

The exit status is 1 if the episode ends, a clock or a signal is off, or the traffic slows down.
"""

import argparse
import sys
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

import jaxsim
from jaxsim.maps import Signal
from jaxsim.road.tables import CLOCK

CALL = 10_000  # steps


@jax.jit
def driven(env: jaxsim.Env, state: jaxsim.State) -> tuple[jaxsim.State, dict[str, Any]]:
    def step(state: jaxsim.State, _: None) -> tuple[jaxsim.State, dict[str, Any]]:
        state, ts = env.step(state, env.autopilot(state))
        traffic = slice(1, 1 + env.num_traffic)
        return state, {
            "time": state.time,
            "signals": state.signals,
            "goals": ts.events.reached_goal[0],
            "speed": jnp.mean(state.vehicles.speed[traffic], where=state.vehicles.active[traffic]),
        }

    return jax.lax.scan(step, state, length=CALL)


def phase_ends(signal: Signal) -> Float[np.ndarray, " phases"]:
    return np.cumsum([phase.duration for phase in signal.phases])


def into_cycle(
    signal: Signal, phase: Int[np.ndarray, "*n"], remaining: Int[np.ndarray, "*n"]
) -> Float[np.ndarray, "*n"]:
    return phase_ends(signal)[phase] - np.float64(remaining) * CLOCK


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1_000_000)
    parser.add_argument("--rate", type=int, default=10, help="ticks in a second")
    options = parser.parse_args()
    settings = {"dt": 1 / options.rate, "max_steps": 2 * options.steps, "sensors": ["ego"]}
    env = jaxsim.make("town", mission={"endless": True}, **settings)
    signals = env.road.graphs[0].signals
    state, _ = env.reset(jax.random.key(0))
    first: Any = jax.device_get(state.signals)
    clock_error, signal_error, goals, speeds = 0.0, 0.0, [], []
    for done in range(0, options.steps, CALL):
        state, seen = jax.device_get(driven(env, state))
        seconds = np.arange(done + 1, done + CALL + 1) / options.rate
        clock_error = max(clock_error, np.abs(seen["time"] / seconds - 1).max())
        for n, signal in enumerate(signals):
            due = into_cycle(signal, first.phase[n], first.remaining[n]) + seconds
            shown = into_cycle(signal, seen["signals"].phase[:, n], seen["signals"].remaining[:, n])
            half = phase_ends(signal)[-1] / 2
            signal_error = max(signal_error, np.abs((shown - due + half) % (2 * half) - half).max())
        goals.append(seen["goals"].sum())
        speeds.append(seen["speed"].mean())
    tenth = max(len(speeds) // 10, 1)
    early, late = np.mean(speeds[:tenth]), np.mean(speeds[-tenth:])
    print(f"the agent's episode: {state.steps[0]:,} steps, {state.time / 3600:.1f} hours")
    print(f"largest relative error of state.time: {clock_error:.1e}")
    print(f"largest error of {len(signals)} signals: {signal_error * 1000:.3f} ms")
    print(f"goals in the first and last tenth: {sum(goals[:tenth])}, {sum(goals[-tenth:])}")
    print(f"traffic's mean speed in those: {early:.2f}, {late:.2f} m/s")
    keeps_time = clock_error < 2**-22 and signal_error <= CLOCK
    return int(not (state.steps[0] >= options.steps and keeps_time and late > 0.9 * early))


if __name__ == "__main__":
    sys.exit(main())
