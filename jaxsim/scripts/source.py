"""The traffic source that plays a script."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import PRNGKeyArray

from jaxsim.errors import InputError
from jaxsim.ops import Flag, Flags, cut, stage
from jaxsim.road import conflicts
from jaxsim.scripts import driving, parameters, vehicles
from jaxsim.scripts.cast import Cast
from jaxsim.scripts.measures import Reader
from jaxsim.scripts.program import Script
from jaxsim.scripts.roads import Frames
from jaxsim.scripts.storyboard import Storyboard
from jaxsim.sim import spawning, starts
from jaxsim.sim.model import Model, TrafficSource, Verdict
from jaxsim.sim.reset import get_seed
from jaxsim.sim.starts import Start
from jaxsim.state import RowLayout, State


class ScriptedTraffic(TrafficSource):
    """The actors of a script. Its own state is a `ScriptState`.

    The script follows an agent that is one of its actors, and drives it only if it is told to.
    """

    frames: Frames
    spares: parameters.Shares
    script: Script = struct.field(pytree_node=False)
    drives_agents: bool = struct.field(pytree_node=False, default=False)
    # Where it is true, the script drives its agents, and brakes fully once a collision is coming.
    is_reference: Flag | None = None

    @property
    def keeps_clear(self) -> bool:  # type: ignore[override]
        """An agent that the script refers to cannot be moved once the actors are placed."""
        return bool(self.script.agents)

    def name_rows(self, layout: RowLayout) -> dict[int, str]:
        """Returns the name of the actor in each row of `State.vehicles` that has one."""
        wheeled, walkers = vehicles.list_rows(self.script)
        rows = zip(layout.find_rows(self.name).tolist(), wheeled + walkers, strict=True)
        owners = {agent: actor for actor, agent in self.script.agents.items()} | dict(rows)
        return {row: self.script.actors[actor].name for row, actor in owners.items()}

    def count_rows(self) -> tuple[int, int]:
        wheeled, walkers = vehicles.list_rows(self.script)
        return len(wheeled), len(walkers)

    def has_long_vehicles(self) -> bool:
        sizes = [(x.length or 0.0, x.width or 0.0) for x in self.script.actors]
        return any(conflicts.is_long(*map(max, map(vehicles.list_values, x))) for x in sizes)

    def prepare(
        self, model: Model, state: State, key: PRNGKeyArray, start: Start
    ) -> tuple[State, Start]:
        """Sets the scene, if that is what places the agents."""
        if not self._places_agents:
            return state, start
        # A gap between bumpers depends on the sizes that the agents are about to draw.
        seeds = spawning.draw_seeds(get_seed(key), 0, model.layout.agents)
        drawn = spawning.draw_parameters(model.params, model.agent_groups, seeds)
        state = state.replace_agents(length=drawn["length"], width=drawn["width"])
        cast, blank = self._set_scene(model, state, key), jnp.full_like(state.agents.x, np.nan)
        is_open = ~jnp.asarray(starts.has_position(start))
        for number, agent in self.script.agents.items():
            own, box = cast.actors[number], cast.actors[number].box
            found = {"x": box.x, "y": box.y, "heading": own.spot.heading, "speed": own.speed}
            if self.script.goal is not None and model.missions is not None and not agent:
                found["goal_x"], found["goal_y"], _ = Reader(cast).find_pose(self.script.goal)
            for name, value in found.items():
                old = starts.fill_missing(getattr(start, name), blank)
                is_new = (np.arange(len(old)) == agent) & ~starts.is_given(old)
                is_new &= is_open | (name != "heading")
                start = start.replace(**{name: jnp.where(is_new, value, old)})
        return self.remember(cast.world, cast.pack()), start

    def reset(self, model: Model, state: State, key: PRNGKeyArray, start: Start) -> State:
        if self._places_agents:
            cast = Cast.unpack(self.script, self.frames, model, state, self.recall(state))
        else:
            cast = self._set_scene(model, state, key)
        if self.script.speed_limit is not None:
            limit = jnp.abs(Reader(cast).number(self.script.speed_limit))
            cast.world = cast.world.replace(speed_limit=limit)
        vehicles.equip_agents(cast, sets_speed=not self._places_agents)
        vehicles.exchange(cast, self, None)
        Storyboard(cast).test_triggers()
        return self.remember(cast.world, cast.pack())

    @stage("traffic")
    def step(self, model: Model, before: State, state: State) -> State:
        own = self.recall(before)
        cast = Cast.unpack(self.script, self.frames, model, state.replace(tick=before.tick), own)
        storyboard = Storyboard(cast)
        storyboard.begin_actions()
        storyboard.step_actions(0)
        if self.is_reference is not None:
            driving.brake_if_alarmed(cast, before, self.is_reference)
        storyboard.step_actions(1)
        driving.drive(cast)
        storyboard.step_actions(2)
        cast.world = cast.world.replace(tick=state.tick)
        vehicles.exchange(cast, self, jnp.bool_(True) if self.drives_agents else self.is_reference)
        driving.tally(cast)
        storyboard.test_triggers()
        return self.remember(cast.world, cast.pack())

    def judge(
        self, model: Model, before: State, state: State, verdict: Verdict
    ) -> tuple[State, Verdict]:
        """Ends the episodes when the script stops. An agent with a goal has then reached it."""
        is_over = self.recall(state).is_over
        verdict = verdict.replace(truncated=verdict.truncated | is_over)
        if (progress := state.missions) is None or self.script.stop is None:
            return state, verdict
        arrives = is_over & state.agents.active & (progress.passed < progress.total)
        progress = progress.replace(passed=jnp.where(arrives, progress.total, progress.passed))
        verdict = verdict.replace(reached_goal=verdict.reached_goal | arrives)
        return state.replace(missions=progress), verdict

    def respawn(self, model: Model, state: State, key: PRNGKeyArray, started: Flags) -> State:
        self.check_respawn()
        return state

    def check_respawn(self) -> None:
        """Refuses to let agents restart alone, unless the script has nothing to do with them."""
        if self.script.agents or self.script.stop is not None:
            raise InputError("a script with an agent or a stop restarts whole, so turn respawn off")

    @property
    def _places_agents(self) -> bool:
        return not self.script.placed.isdisjoint(self.script.agents)

    def _set_scene(self, model: Model, state: State, key: PRNGKeyArray) -> Cast:
        """Returns the cast of a new world, with its values drawn and its first actions begun."""
        seed = jax.random.bits(key, dtype=jnp.uint32)
        values = cut(parameters.draw_values(self.script, model.params.script, self.spares, seed))
        cast = Cast.create(self.script, self.frames, model, state, values)
        for number in self.script.agents:
            own = vehicles.follow_agent(cast, number)
            if self._places_agents:
                own = cast.actors[number].replace(length=own.length, width=own.width)
            else:
                own = own.replace(spot=cast.put_on_road(own.spot.x, own.spot.y, own.spot.heading))
            cast.actors[number] = own
        Storyboard(cast).set_scene()
        return cast
