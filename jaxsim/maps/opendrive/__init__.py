"""Reads ASAM OpenDRIVE."""

from jaxsim.maps.opendrive.reader import read
