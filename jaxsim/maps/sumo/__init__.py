"""The reader for SUMO networks (`.net.xml`), their additional files and configurations."""

from jaxsim.maps.sumo.config import SumoConfig, is_sumocfg, read_sumocfg
from jaxsim.maps.sumo.network import read_sumo
from jaxsim.maps.sumo.permissions import VEHICLE_CLASSES
