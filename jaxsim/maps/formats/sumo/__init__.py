"""Reads SUMO networks (`.net.xml`), their additional files and configurations."""

from jaxsim.maps.formats.sumo.config import SumoConfig, is_sumocfg, read_sumocfg
from jaxsim.maps.formats.sumo.network import read_sumo
from jaxsim.maps.formats.sumo.permissions import VEHICLE_CLASSES
