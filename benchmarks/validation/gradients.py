"""Gradients through a rollout of `env.step`, on a lane change. Tests use it too."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

import jaxsim
from jaxsim.vehicles import Vehicles

STEPS, SPEED, LANE = 40, 15.0, 3.5
Actions = Float[Array | np.ndarray, "steps agents 2"]


def two_cars(dynamics: str) -> jaxsim.Env:
    return jaxsim.make("straight", num_agents=2, action="continuous", dynamics=dynamics)


def started(env: jaxsim.Env, speed: float = SPEED, leaving: bool = False) -> jaxsim.State:
    """The first car is in the middle lane. The second may be `leaving` the road, to end early."""
    x, y, heading, speeds = np.array([(50, 0, 0, speed), (20, -LANE, -0.5 * leaving, 10)]).T
    start = jaxsim.Start(x=x, y=y, heading=heading, speed=speeds)
    return env.reset(jax.random.key(0), start)[0]


@jax.jit
def cost_and_gradient(
    actions: Actions, env: jaxsim.Env, state: jaxsim.State, everything: float = 0.0
) -> tuple[tuple[Array, Vehicles], Actions]:
    """The cost of the first car's lane change, with the vehicles after each step; and its gradient.

    `everything` weighs in every reward and observation too.
    """

    def step(state: jaxsim.State, action: Any) -> tuple[jaxsim.State, Any]:
        state, ts = env.step(state, action)
        return state, (state.vehicles, ts.reward.sum() + jaxsim.flatten(ts.obs).mean())

    def cost(actions: Actions) -> tuple[Array, Vehicles]:
        cars, rest = jax.lax.scan(step, state, actions)[1]
        y, heading, speed = (x[-10:, 0] for x in (cars.y, cars.heading, cars.speed))
        miss = (y - LANE) ** 2 + (SPEED * heading) ** 2 + (speed - SPEED) ** 2
        effort = (actions[:, 0] ** 2).sum() + 100 * (jnp.diff(cars.steering[:, 0]) ** 2).sum()
        return miss.mean() + effort + everything * rest.mean(), cars

    return jax.value_and_grad(cost, has_aux=True)(actions)


def against_finite_differences(env: jaxsim.Env, directions: int = 8) -> float:
    """The relative error of the slopes along random directions, from a weaving rollout."""
    random, state, scale = np.random.default_rng(0), started(env), np.array([1, 0.05])
    time = np.arange(STEPS)[:, None, None] * env.dt
    actions = (0.2 + 0 * time, 0.02 * np.cos(1.5 * time))
    weaving = np.tile(np.concatenate(actions, axis=2), (1, 2, 1))

    def at(actions: np.ndarray) -> tuple[float, np.ndarray]:
        (cost, _), gradient = cost_and_gradient(actions.astype(np.float32), env, state, 0.0)
        return float(cost), np.asarray(gradient)

    nudges = 0.01 * scale * random.normal(size=(directions, *weaving.shape))
    exact = (nudges * at(weaving)[1]).sum(axis=(1, 2, 3))
    differences = np.array([at(weaving + x)[0] - at(weaving - x)[0] for x in nudges]) / 2
    return float(np.linalg.norm(exact - differences) / np.linalg.norm(differences))


def descend(env: jaxsim.Env, steps: int = 200) -> Vehicles:
    """Gradient descent with momentum from all-zero actions. Gives the last rollout's vehicles."""
    state, actions = started(env), np.zeros((STEPS, 2, 2), np.float32)
    rates = np.array([0.05, 8e-6], np.float32)  # steering moves a car far more than a pedal does
    momentum = np.zeros_like(actions)
    for _ in range(steps):
        (_, cars), gradient = cost_and_gradient(actions, env, state, 0.0)
        momentum = 0.95 * momentum + np.asarray(gradient)
        actions = actions - rates * momentum
    return jax.device_get(cars)
