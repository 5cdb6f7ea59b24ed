"""Reads tracks from a CSV file, and checks its other columns against the positions."""

from jaxsim.logs.csv.data_sets import read_any_table
from jaxsim.logs.csv.reader import read_tracks
