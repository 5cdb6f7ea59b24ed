"""Fills in what a recorded light showed while it was not seen.

A wrong red would blame a recorded driver for running it, so red is assumed only between two reds.
"""

import re

from jaxsim.errors import InputError
from jaxsim.logs.scene import AMBER, FLASHING_RED, GREEN, RED, UNKNOWN, LoggedLight
from jaxsim.reading.limits import MAX_DURATION

# These are in seconds.
LONGEST_UNSEEN = 15.0  # in a longer time, the light could have changed and changed back
AMBER_TIME = 3.0
BLINK = 1.0  # a light that is lost for the rest of a recording that ends so soon has not changed
SHORTEST_STEP = 0.001


def check_light(light: LoggedLight) -> None:
    """Raises `InputError` unless a light has known letters, at a usable rate."""
    name = f"the light of lane {light.lane!r}"
    if not light.letters or set(light.letters) - {RED, AMBER, GREEN, FLASHING_RED, UNKNOWN}:
        raise InputError(f"{name} has no states, or some that are not known")
    if not SHORTEST_STEP <= light.step <= MAX_DURATION / len(light.letters):
        raise InputError(f"{name} has {len(light.letters)} frames {light.step:g} s apart")


def bridge_gaps(letters: str, step: float) -> str:
    """Returns a light's letters, one for each `step` seconds, with the sure ones filled in."""

    def fill(gap: re.Match[str]) -> str:
        before, after = letters[: gap.start()][-1:], letters[gap.end() : gap.end() + 1]
        frames = len(gap[0])
        if frames * step > (LONGEST_UNSEEN if before and after else BLINK):
            return gap[0]
        if not (before and after):
            # A light that is first seen red may have been amber just before.
            return (before or after.replace(RED, UNKNOWN) or UNKNOWN) * frames
        if before == after or (before, after) in ((GREEN, AMBER), (AMBER, RED)):
            return before * frames
        if (before, after) == (GREEN, RED):
            return (AMBER * min(frames, round(AMBER_TIME / step))).rjust(frames, GREEN)
        return gap[0]

    return re.sub(f"{UNKNOWN}+", fill, letters)
