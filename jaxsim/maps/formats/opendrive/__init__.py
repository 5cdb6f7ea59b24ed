"""Reads ASAM OpenDRIVE."""

from jaxsim.maps.formats.opendrive.reader import read
