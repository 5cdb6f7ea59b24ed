"""Reads SUMO's vehicle types and their distributions."""

import re
from collections import Counter
from dataclasses import dataclass
from random import Random
from statistics import NormalDist
from xml.etree.ElementTree import Element

from jaxsim.errors import InputError, unknown_name
from jaxsim.maps.formats.sumo.permissions import OLD_NAMES
from jaxsim.reading.limits import MAX_TYPE_LENGTH, MAX_WIDTH
from jaxsim.traffic.demand.records import VehicleType
from jaxsim.traffic.demand.sumo_catalogue import Catalogue
from jaxsim.traffic.demand.sumo_classes import (
    BUILTIN_TYPES,
    DEFAULTS,
    OFF_ROAD,
    Defaults,
    guess_class,
)
from jaxsim.traffic.demand.sumo_values import LARGEST, Attributes, Choice, to_float

NORMAL = NormalDist()
FACTOR_RANGE = (0.2, 2.0)  # of a speedFactor that is written as a number
SPEED_FACTORS = (0.01, 100.0)  # the range of any speed factor
SMALLEST = 1e-6  # of a size or a rate, which float32 must be able to divide by
NESTED_MODEL = "carFollowing-"
DAWDLING_MODELS = ("Krauss", "SmartSK", "Daniel1", "PWagner2009", "EIDM")  # those with a sigma
# What is read, and what cannot change how a vehicle drives.
UNDERSTOOD = re.compile(
    "id|refId|vClass|length|width|minGap|accel|decel|emergencyDecel|(desiredM|m)axSpeed|tau|sigma"
    "|impatience|jmTimegapMinor|speedFactor|speedDev|probability|scale|carFollowModel|guiShape"
    "|color|height|mass|emissionClass|(img|osg)File|(person|container)Capacity"
    "|(boarding|loading)Duration|latAlignment|minGapLat|maxSpeedLat|parkingBadges|{.*"
)


class SpeedFactors:
    """Draws speed factors from a normal distribution that is cut off at both ends."""

    def __init__(self, mean: float, deviation: float, low: float, high: float) -> None:
        low, high = max(low, SPEED_FACTORS[0]), min(high, SPEED_FACTORS[1])
        if deviation and not (low <= high and low - 3 * deviation <= mean <= high + 3 * deviation):
            raise InputError(
                f"a speedFactor of {mean:g} is too far outside its range, {low:g} to {high:g}; "
                'write normc(mean,deviation,min,max), or set speedDev="0"'
            )
        self.mean, self.deviation = mean, deviation
        ends = (NORMAL.cdf((x - mean) / deviation) if deviation else 0.5 for x in (low, high))
        self._first, self._last = (min(max(end, 1e-12), 1 - 1e-12) for end in ends)

    def draw(self, random: Random) -> float:
        """Returns one driver's speed factor."""
        return self.mean + self.deviation * NORMAL.inv_cdf(random.uniform(self._first, self._last))


@dataclass(frozen=True, eq=False)
class FileType:
    """Holds a `<vType>`, with its drivers' speed factors and the scale of its demand."""

    type: VehicleType
    speed_factors: SpeedFactors
    scale: float


class Types(Catalogue[FileType | None]):
    """Keeps the files' vehicle types. None stands for a type that keeps off the roads."""

    tag = "vType"

    def __init__(self, speed_deviation: float | None) -> None:
        super().__init__()
        self._deviation = speed_deviation  # if given, it replaces that of every class
        self.unsimulated: Counter[str] = Counter()
        self.guessed: dict[str, str] = {}  # the class of each type that no file defines

    def _read_one(self, element: Element) -> Choice[FileType | None]:
        given = self._merge_attributes(element)
        if (kind := _read_type(given, self._deviation)) is not None:
            self.unsimulated.update(f"vType {x}" for x in given if not UNDERSTOOD.fullmatch(x))
            if (model := given.get("carFollowModel", "Krauss")) != "Krauss":
                self.unsimulated[f"carFollowModel={model}"] += 1
        return Choice([(kind, 1.0)])

    def _fall_back(self, name: str) -> Choice[FileType | None]:
        if name not in BUILTIN_TYPES:
            self.guessed[name] = guess_class(name)
        vehicle_class = BUILTIN_TYPES.get(name) or self.guessed[name]
        return Choice([(_read_type({"id": name, "vClass": vehicle_class}, self._deviation), 1.0)])

    def _merge_attributes(self, element: Element) -> Attributes:
        """Returns a type's attributes, over those that it copies and under a nested model's."""
        found: dict[str, str] = {}
        if (base := element.get("refId")) in self.definitions:
            with self._reading(base) as original:
                found |= self._merge_attributes(original)
        elif base in BUILTIN_TYPES:
            found = {"id": base, "vClass": BUILTIN_TYPES[base]}
        elif base:
            raise unknown_name(self.tag, base, [*self.definitions, *BUILTIN_TYPES])
        found |= element.attrib
        for child in element:
            if child.tag.startswith(NESTED_MODEL):
                found |= child.attrib | {"carFollowModel": child.tag.removeprefix(NESTED_MODEL)}
        return found


def _read_type(given: Attributes, deviation: float | None) -> FileType | None:
    if "id" not in given:
        raise InputError("a <vType> has no 'id' attribute")
    vehicle_class = given.get("vClass") or "passenger"
    vehicle_class = OLD_NAMES.get(vehicle_class, vehicle_class)
    if vehicle_class in OFF_ROAD:
        return None
    if vehicle_class not in DEFAULTS:
        raise unknown_name("vClass", vehicle_class, DEFAULTS)
    usual = DEFAULTS[vehicle_class]
    usual = usual if deviation is None else usual._replace(speed_deviation=deviation)

    def value(name: str, default: float, high: float = LARGEST, *, above: bool = True) -> float:
        if name not in given:
            return default
        return max(to_float(given[name], name, 0, high, above=above), SMALLEST * above)

    braking = value("decel", usual.braking)
    # A stated maxSpeed takes the place of a rider's usual pace.
    top_speed = value("maxSpeed", usual.max_speed)
    pace = top_speed if "maxSpeed" in given else usual.desired_speed or top_speed
    dawdles = given.get("carFollowModel", "Krauss").startswith(DAWDLING_MODELS)
    impatience = given.get("impatience", "off")
    # Files often make a bus by the length and the looks of a type, and leave its class alone.
    looks = DEFAULTS.get(given.get("guiShape", "").partition("/")[0], usual)
    vehicle_type = VehicleType(
        id=given["id"],
        vehicle_class=vehicle_class,
        kind=looks.kind if usual.kind == "car" else usual.kind,
        length=value("length", usual.length, MAX_TYPE_LENGTH),
        width=value("width", usual.width, MAX_WIDTH),
        min_gap=value("minGap", usual.min_gap, above=False),
        acceleration=value("accel", usual.acceleration),
        braking=braking,
        max_braking=max(braking, value("emergencyDecel", usual.max_braking)),
        max_speed=min(top_speed, value("desiredMaxSpeed", pace)),
        headway=value("tau", 1.0),
        imperfection=value("sigma", usual.imperfection if dawdles else 0.0, 1, above=False),
        impatience=0.0 if impatience == "off" else _parse_share(impatience, "impatience"),
        time_gap=value("jmTimegapMinor", 1.0, above=False),
    )
    return FileType(vehicle_type, _read_factors(given, usual), value("scale", 1, above=False))


def _parse_share(value: str, name: str) -> float:
    return min(max(to_float(value, name, -LARGEST), 0.0), 1.0)


def _read_factors(given: Attributes, usual: Defaults) -> SpeedFactors:
    written = given.get("speedFactor", "1")
    if call := re.fullmatch(r"\s*normc?\((.*)\)\s*", written):
        first, *rest = call[1].split(",")
        if not 1 <= len(rest) <= 3:
            raise InputError(f"speedFactor={written!r} is not normc(mean,deviation,min,max)")
        terms = [to_float(term, "speedFactor") for term in rest]
        deviation, low, high = (*terms, *(0.0, 0.0, LARGEST)[len(terms) :])
    else:
        first, deviation, (low, high) = written, usual.speed_deviation, FACTOR_RANGE
    if "speedDev" in given:
        deviation = to_float(given["speedDev"], "speedDev")
    return SpeedFactors(to_float(first, "speedFactor", *SPEED_FACTORS), deviation, low, high)
