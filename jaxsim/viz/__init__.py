"""Plots of maps and states, and replays of episodes: a page, a GIF or an MP4."""

from jaxsim.viz.frames import render
from jaxsim.viz.plots import plot_grid, plot_map, plot_state
from jaxsim.viz.replays import save_replay, show_replay
from jaxsim.viz.rollout import Rollout

__all__ = ["Rollout", "plot_grid", "plot_map", "plot_state", "render", "save_replay", "show_replay"]
