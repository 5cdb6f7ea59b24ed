"""Lists what SUMO assumes about a vehicle of each class, as SUMO 1.28 reports it."""

import re
from typing import NamedTuple

from jaxsim.traffic.demand.records import Kind

KMH = 1 / 3.6


class Defaults(NamedTuple):
    """Holds the values that a type of one class has unless it states others."""

    kind: Kind
    length: float
    width: float
    min_gap: float
    acceleration: float
    braking: float
    max_braking: float
    max_speed: float
    speed_deviation: float
    imperfection: float = 0.5
    desired_speed: float | None = None  # what a rider keeps to, though the vehicle could go faster


_CAR = Defaults("car", 5.0, 1.8, 2.5, 2.6, 4.5, 9.0, 200 * KMH, 0.1)
_VAN = _CAR._replace(length=6.5, width=2.16)
_TRAIN = Defaults("bus", 200.0, 2.95, 5.0, 0.5, 1.3, 5.0, 220 * KMH, 0.0, 0.0)
DEFAULTS: dict[str, Defaults] = {
    **dict.fromkeys(("passenger", "private", "vip", "hov", "evehicle", "custom1", "custom2"), _CAR),
    **dict.fromkeys(("authority", "army", "ignoring"), _CAR._replace(speed_deviation=0.0)),
    "taxi": _CAR._replace(speed_deviation=0.05),
    "emergency": _VAN._replace(speed_deviation=0.0),
    "delivery": _VAN._replace(kind="truck", speed_deviation=0.05),
    "truck": Defaults("truck", 7.1, 2.4, 2.5, 1.3, 4.0, 7.0, 130 * KMH, 0.05),
    "trailer": Defaults("truck", 16.5, 2.55, 2.5, 1.1, 4.0, 7.0, 130 * KMH, 0.05),
    "bus": Defaults("bus", 12.0, 2.5, 2.5, 1.2, 4.0, 7.0, 100 * KMH, 0.0),
    "coach": Defaults("bus", 14.0, 2.6, 2.5, 2.0, 4.0, 7.0, 100 * KMH, 0.05),
    "motorcycle": Defaults("motorcycle", 2.2, 0.9, 2.5, 6.0, 10.0, 10.0, 200 * KMH, 0.1),
    "moped": Defaults("motorcycle", 2.1, 0.78, 2.5, 1.1, 7.0, 10.0, 60 * KMH, 0.1),
    "bicycle": Defaults("bicycle", 1.6, 0.65, 0.5, 1.2, 3.0, 7.0, 50 * KMH, 0.1, 0.5, 20 * KMH),
    "scooter": Defaults("bicycle", 1.2, 0.5, 0.5, 1.2, 3.0, 7.0, 25 * KMH, 0.1, 0.5, 20 * KMH),
    "tram": Defaults("bus", 22.0, 2.4, 2.5, 1.0, 3.0, 7.0, 80 * KMH, 0.0, 0.0),
    "rail_urban": Defaults("bus", 109.5, 3.0, 5.0, 1.0, 3.0, 7.0, 100 * KMH, 0.0, 0.0),
    "subway": Defaults("bus", 109.5, 3.0, 5.0, 2.6, 4.5, 9.0, 100 * KMH, 0.0),
    "rail": Defaults("bus", 135.0, 2.84, 5.0, 0.25, 1.3, 5.0, 160 * KMH, 0.0, 0.0),
    "rail_electric": _TRAIN,
    "rail_fast": _TRAIN._replace(max_speed=330 * KMH),
}
# These keep off roads and rails, so their vehicles are left out.
OFF_ROAD = ("pedestrian", "wheelchair", "ship", "container", "cable_car", "aircraft", "drone")

BUILTIN_TYPES = {
    "DEFAULT_VEHTYPE": "passenger",
    "DEFAULT_BIKETYPE": "bicycle",
    "DEFAULT_TAXITYPE": "taxi",
    "DEFAULT_RAILTYPE": "rail",
    "DEFAULT_PEDTYPE": "pedestrian",
    "DEFAULT_CONTAINERTYPE": "container",
}
_WORDS = {
    **{name: name for name in ("truck", "trailer", "bus", "coach", "tram", "taxi", "delivery")},
    **{name: name for name in ("motorcycle", "moped", "bicycle", "scooter", "emergency")},
    **dict.fromkeys(("lorry", "hgv"), "truck"),
    **dict.fromkeys(("bike", "cyclist"), "bicycle"),
    **dict.fromkeys(("motorbike", "moto"), "motorcycle"),
    "van": "delivery",
}


def guess_class(type_name: str) -> str:
    """Returns the class that a word in a type's name suggests, as in "veh_truck" or "cityBus2"."""
    words = map(str.lower, re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", type_name))
    return next((_WORDS[word] for word in words if word in _WORDS), "passenger")
