"""The Waymo Open Motion data set: its `Scenario` records, and Sim Agents submissions."""

from jaxsim.logs.waymo.reader import list_parts, read_scenes
