"""Reads NGSIM's vehicle trajectories, and makes the map that they lack."""

from jaxsim.logs.ngsim.reader import list_parts, read_recording, read_scenes
