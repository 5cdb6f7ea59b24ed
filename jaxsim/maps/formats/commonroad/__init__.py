"""Reads CommonRoad scenarios, in the 2018b and 2020a formats."""

from jaxsim.maps.formats.commonroad.network import read
