"""Reads Lanelet2 maps, the Autoware dialect included."""

from jaxsim.maps.formats.lanelet2.elements import is_lanelet2
from jaxsim.maps.formats.lanelet2.network import read
