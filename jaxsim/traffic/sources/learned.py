"""Drawn traffic with a frozen policy at the wheel of some or all of its vehicles."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from jaxsim.errors import InputError
from jaxsim.ops import Flags, stage, take, where_each
from jaxsim.policies.policy import Policy
from jaxsim.sim.model import Model
from jaxsim.sim.starts import Start
from jaxsim.state import State, Stops
from jaxsim.traffic.pilot import Pilot
from jaxsim.traffic.sources.drawn import DrawnTraffic


class LearnedTraffic(DrawnTraffic):
    """Drawn traffic, of which a `pilot` drives its share and the rules the rest."""

    pilot: Pilot
    goals_by_road: Stops  # a goal on each road that has any, for the sensors to show

    def follows_rules(self, state: State) -> Flags:
        return ~self.pilot.find_seated(self.count)

    def reset(self, model: Model, state: State, key: PRNGKeyArray, start: Start) -> State:
        state = super().reset(model, state, key, start)
        return self.remember(state, self.pilot.start(model, state, self._find_goals(state)))

    @stage("traffic")
    def step(self, model: Model, before: State, state: State) -> State:
        # A car that an agent has borrowed comes back with its id, but somewhere else.
        given = (self.recall(before), self._find_goals(before), self.read(before).active)
        driven, seats = self.pilot.drive(model, before, *given)
        vehicles, drivers, gone = self.drive(model, before, state)
        vehicles, gone = where_each(self.follows_rules(state), (vehicles, gone), driven)
        # As for an agent, its pose says which lanes it straddles, and not a change of the rules'.
        drivers = drivers.replace(leaving=jnp.where(self.follows_rules(state), drivers.leaving, -1))
        return self.remember(self.renew(model, before, state, (vehicles, drivers), gone), seats)

    def _find_goals(self, state: State) -> Stops:
        return jax.tree.map(lambda x: take(x, self.read(state).destination), self.goals_by_road)


def swap_policy(model: Model, policy: Policy) -> Model:
    """Returns the model with the weights of `policy` at the wheel of its learned traffic."""
    for old in model.traffic:
        if isinstance(pilot := getattr(old, "pilot", None), Pilot):
            actor = pilot.actor.take_weights(policy.get_actor(None))
            return model.replace_part(old.replace(pilot=pilot.replace(actor=actor)))
    raise InputError("no policy drives this traffic; give jaxsim.make a traffic.policy")


def index_goals(goals: Stops, lanes: int) -> Stops:
    """Returns one of the goals that can be drawn on each road, by the road's number."""
    drawn = jax.tree.map(np.ravel, goals)
    place, known = np.zeros(lanes, int), np.flatnonzero(drawn.road >= 0)
    place[drawn.road[known]] = known
    return jax.tree.map(lambda x: jnp.asarray(x[place]), drawn)
