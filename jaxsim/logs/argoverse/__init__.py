"""The Argoverse 2 motion forecasting data set."""

from jaxsim.logs.argoverse.reader import list_parts, read_scenes
