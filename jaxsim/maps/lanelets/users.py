"""The errors for a vehicle class that a map of lanelets cannot serve."""

from jaxsim.errors import InputError, unknown_name
from jaxsim.maps.sumo.permissions import VEHICLE_CLASSES


def check_class(vehicle_class: str) -> None:
    if vehicle_class not in VEHICLE_CLASSES:
        raise unknown_name("vehicle class", vehicle_class, VEHICLE_CLASSES)


def no_lanelets(count: int, vehicle_class: str) -> InputError:
    if not count:
        return InputError("the map has no lanelets")
    return InputError(
        f"none of its {count} lanelets allows the class {vehicle_class!r}; change vehicle_class"
    )
