"""Scores the autopilot, and the best constant-speed policy, on the built-in scenarios.

python -m benchmarks.validation.missions [SCENARIO ...] [--episodes N] [--action SPACE]
"""

import argparse

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

import jaxsim
from jaxsim.road import moves
from jaxsim.sim.episodes import Episodes
from jaxsim.traffic.rules.autopilot import find_steering
from jaxsim.training import evaluate
from jaxsim.vehicles.state import Intent

SCENARIOS = ("highway", "merge", "intersection", "signals", "roundabout", "platoon", "town")
TASKS = ("merge", "intersection", "roundabout")
SPEEDS = (2, 3, 4, 5, 6, 8, 9, 10, 11, 12, 14, 17, 20, 23, 26, 30)


@jax.jit
def blind_success(env: jaxsim.Env, keys: Array, speed: Float[Array, ""]) -> Float[Array, ""]:
    """Holds `speed` from the start. It steers along the route, and changes lanes when that says."""

    def step(state: jaxsim.State, episodes: Episodes) -> tuple[jaxsim.State, Episodes]:
        agents = state.agents
        move = moves.make_guide(env.road.tables, agents.destination, agents.turn_seed)(agents.lane)
        turn = jax.vmap(find_steering, (None, 0, 0, None))(
            env.road, agents, moves.to_side(move), env.dt
        )
        intent = Intent((speed - agents.speed) / 0.5, turn, agents.speed, moves.to_side(move), turn)
        action = jax.vmap(env.action_space.from_control, (None, 0, None, 0))(
            env.road, agents, None, intent
        )
        state, ts = env.step(state, action)
        return state, episodes.update(env.model, agents.active, state, ts, ts.first)

    state, ts = jax.vmap(env.reset)(keys)
    loop = (state, Episodes.create(ts.active.shape))
    _, episodes = jax.lax.while_loop(lambda x: ~x[0].done.all(), lambda x: jax.vmap(step)(*x), loop)
    return episodes.scores()["success_rate"].mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=SCENARIOS)
    parser.add_argument("--episodes", type=int, default=500)
    parser.add_argument("--action", default="discrete")
    options = parser.parse_args()
    for name in options.scenarios:
        scores = evaluate(
            jaxsim.make(name, action=options.action), "autopilot", episodes=options.episodes
        )
        print(f"{name}: autopilot", {key: round(x, 3) for key, x in scores.items()}, flush=True)
        if name in TASKS:
            env = jaxsim.make(name, action="continuous", sensors=[])
            keys = jax.random.split(jax.random.key(0), options.episodes)
            rates = {v: round(float(blind_success(env, keys, jnp.float32(v))), 3) for v in SPEEDS}
            print(f"{name}: success at each constant speed, in m/s: {rates}", flush=True)


if __name__ == "__main__":
    main()
