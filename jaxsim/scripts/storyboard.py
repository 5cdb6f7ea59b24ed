"""Starts and ends the events of a script, and has their actions carried out."""

from collections.abc import Iterator
from functools import reduce
from operator import and_, or_

import jax.numpy as jnp

from jaxsim.ops import Flag, cut, where_each
from jaxsim.scripts.actions import PERFORMERS
from jaxsim.scripts.cast import BEGAN, COMPLETE, ENDED, RUNNING, STANDBY, STOPPED, Cast
from jaxsim.scripts.measures import Reader
from jaxsim.scripts.program import Event, Teleport


class Storyboard:
    """Runs the events of a cast's script. The first actions count as events, after the others."""

    def __init__(self, cast: Cast) -> None:
        self.cast, script = cast, cast.script
        self.events = (*script.events, *(Event(action=x) for x in script.first_actions))
        self.firsts = range(len(script.events), len(self.events))
        self.performers = {
            number: PERFORMERS[type(x.action)](x.action, cast)
            for number, x in enumerate(self.events)
            if x.action is not None
        }
        self.children: list[list[int]] = [[] for _ in self.events]
        for number, event in enumerate(self.events):
            if event.parent is not None:
                self.children[event.parent].append(number)

    def set_scene(self) -> None:
        """Begins the first actions, and gives every action its memory."""
        cast, yes = self.cast, jnp.bool_(True)
        for number in self.firsts:
            cast.status[number] = jnp.int32(RUNNING)
            cast.memory[str(number)] = self.performers[number].prepare()
            self._begin(number, yes)
        for number in self.performers.keys() - self.firsts:
            cast.memory[str(number)] = self.performers[number].prepare()

    def begin_actions(self) -> None:
        """Begins the actions that the triggers started at the end of the last tick."""
        for number in sorted(self.performers.keys() - self.firsts):
            is_new = self.cast.marks[number] & BEGAN > 0
            self._begin(number, is_new & (self.cast.status[number] == RUNNING))

    def step_actions(self, order: int) -> None:
        """Goes on with the running actions whose performers have this `order`."""
        cast = self.cast
        for number, performer in self.performers.items():
            if performer.order == order and not performer.is_instant:
                runs = cast.status[number] == RUNNING
                memory, ends = performer.step(cast.memory[str(number)], runs)
                cast.memory[str(number)] = where_each(runs, memory, cast.memory[str(number)])
                self._finish(number, runs & ends, ENDED)

    def test_triggers(self) -> None:
        """Ends the events that are done, starts those that are due, and tests the stop."""
        cast = self.cast
        for number in reversed(range(self.firsts.start)):
            self._settle(number)
        # Every trigger sees the same moment, so each sees a transition just once.
        cast.seen = (list(cast.status), cast.marks)
        cast.marks = [jnp.int32(0) for _ in cast.marks]
        for number in range(self.firsts.start):
            self._fire(number)
        if cast.script.stop is not None:
            cast.is_over |= Reader(cast, "stop").holds(cast.script.stop)

    def _begin(self, number: int, where: Flag) -> None:
        cast, performer = self.cast, self.performers[number]
        own, old = performer.action, cast.memory[str(number)]
        for other, rival in self.performers.items():
            clashes = set(own.controls) & set(rival.action.controls)
            if number in self.firsts and isinstance(own, Teleport):
                continue  # a file may give a start after the trajectory that begins there
            if other != number and rival.action.actor == own.actor and clashes:
                # Of two that start on one tick, the later one wins.
                is_due = (cast.marks[other] & BEGAN > 0) & (number < other < self.firsts.start)
                self._finish(other, where & ~is_due & (cast.status[other] == RUNNING), STOPPED)
        memory = performer.begin(old, where, number in self.firsts)
        cast.memory[str(number)] = where_each(where, memory, old)
        if performer.is_instant:
            self._finish(number, where, ENDED)

    def _finish(self, number: int, where: Flag, mark: int) -> None:
        cast = self.cast
        cast.status[number] = jnp.where(where, COMPLETE, cast.status[number])
        cast.marks[number] = jnp.where(where, cast.marks[number] | mark, cast.marks[number])

    def _settle(self, number: int) -> None:
        """Ends an event whose children have all ended, or readies it to run again."""
        cast, event = self.cast, self.events[number]
        if event.action is not None:
            return
        done = (cast.status[child] == COMPLETE for child in self.children[number])
        ends = reduce(and_, done, cast.status[number] == RUNNING)
        self._finish(number, ends, ENDED)
        self._ready(number, ends)

    def _ready(self, number: int, where: Flag) -> None:
        """Readies an event whose run is over to start again, if it has runs left."""
        cast, times = self.cast, self.events[number].times
        again = where & (cast.runs[number] < times)
        for member in self._list_family(number) if times > 1 else ():
            cast.status[member] = jnp.where(again, STANDBY, cast.status[member])
            if member != number:
                cast.runs[member] = jnp.where(again, 0, cast.runs[member])

    def _fire(self, number: int) -> None:
        cast, event = self.cast, self.events[number]
        armed = jnp.bool_(True) if event.parent is None else cast.status[event.parent] == RUNNING
        starts = armed & (cast.status[number] == STANDBY)
        if event.when is not None:
            starts = cut(starts & Reader(cast, f"when {number}", armed).holds(event.when))
        starts &= ~reduce(
            or_, (cast.status[x] == RUNNING for x in event.waits_for), jnp.bool_(False)
        )
        cast.status[number] = jnp.where(starts, RUNNING, cast.status[number])
        cast.marks[number] |= starts.astype(jnp.int32) * BEGAN
        cast.runs[number] += starts.astype(jnp.int32)
        for other in event.stops:
            self._stop(other, starts & (cast.status[other] == RUNNING))
        if event.until is not None:
            stops = armed & Reader(cast, f"until {number}", armed).holds(event.until)
            stops &= event.is_cancelled | (cast.status[number] == RUNNING)
            self._stop(number, stops)
            self._ready(number, stops & (not event.is_cancelled))

    def _stop(self, number: int, where: Flag) -> None:
        for member in self._list_family(number):
            self._finish(member, where & (self.cast.status[member] != COMPLETE), STOPPED)

    def _list_family(self, number: int) -> Iterator[int]:
        yield number
        for child in self.children[number]:
            yield from self._list_family(child)
