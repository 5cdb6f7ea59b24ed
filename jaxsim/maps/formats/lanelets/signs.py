"""What traffic signs mean, by the national codes that CommonRoad and Lanelet2 give them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from jaxsim.maps.formats.lanelets.lanelet import Light, Rule
from jaxsim.maps.formats.lanelets.speeds import KMH, PLAY_STREET, URBAN
from jaxsim.reading.polyline import Points
from jaxsim.reading.report import Report

# The kind of road user that each vehicle class is, in CommonRoad's words. Any other is a car.
_USERS = {
    **dict.fromkeys(("bus", "coach"), "bus"),
    **dict.fromkeys(("truck", "trailer"), "truck"),
    **dict.fromkeys(("motorcycle", "moped"), "motorcycle"),
    **dict.fromkeys(("bicycle", "scooter"), "bicycle"),
    **dict.fromkeys(("emergency", "authority"), "priorityVehicle"),
    **dict.fromkeys(("tram", "subway"), "train"),
    **dict.fromkeys(("rail", "rail_urban", "rail_electric", "rail_fast"), "train"),
    "taxi": "taxi",
}
_MOTOR = ("car", "taxi", "bus", "truck", "motorcycle")

# Germany, the USA, Spain, Russia, Argentina, Belgium, France, Greece and Croatia, in that order.
SPEED_LIMIT = {"274", "R2-1", "r301", "3.24", "R15", "C43", "B14", "Ρ-32", "B31"}
STOP = {"206", "R1-1", "R1-3", "r2"}
GIVE_WAY = {"205", "R1-2", "r1"}
PRIORITY = {"301", "306"}
NO_ENTRY = {"267", "R5-1", "r101"}
KERB_SIDE_FIRST, TURN_ON_RED = "102", "720"
ZONES = {  # each one's limit unless it shows another, and the sign that ends it
    "274.1": (30 * KMH, "274.2"),
    "274.1-20": (20 * KMH, "274.2"),
    "244.1": (30 * KMH, "244.2"),
    "310": (URBAN, "311"),
    "325.1": (PLAY_STREET, "325.2"),
}
_BANS: dict[str, tuple[str, ...]] = {  # the users that each keeps out
    **dict.fromkeys(("250", "r100", "239", "242.1"), (*_MOTOR, "bicycle")),
    **dict.fromkeys(("260", "237", "240", "241", "244.1"), _MOTOR),
    **dict.fromkeys(("253", "r106"), ("truck",)),
    **dict.fromkeys(("254", "330.1", "331.1"), ("bicycle",)),
    "245": ("car", "truck", "motorcycle", "bicycle"),
    "251": ("car", "taxi", "bus", "truck"),
    "255": ("motorcycle",),
    "257-54": ("bus",),
}
# Plates that narrow the signs on their post.
_ONLY_FOR = dict.fromkeys(("1048-12", "1049-13", "1053-33"), ("truck",))
_NOT_FOR = {"1022-10": ("bicycle",), "1024-10": ("car", "taxi")}
_FURTHER_ON = "1004"
_AT_TIMES = ("1040", "1042", "1052", "1053-34", "1053-35")  # hours, loads, the shoulder, rain
_READ = {
    *(*SPEED_LIMIT, *STOP, *GIVE_WAY, *PRIORITY, *NO_ENTRY, *ZONES, *_BANS, *_ONLY_FOR, *_NOT_FOR),
    *(KERB_SIDE_FIRST, TURN_ON_RED, *(end for _, end in ZONES.values())),
}
# German signs from 208 to 299 command or forbid, as do the R series elsewhere, and 1002 bends a
# priority road. The rest warn or inform.
_BINDING = re.compile(r"2\d\d(?!\d)|308|1002|[Rr]\d")
# These end a rule, are about parking or walking, or say what the lanelets show anyway.
_HARMLESS = (
    *("215", "220", "222", "224", "242.2", "259", "270.2", "278", "280", "281", "282", "283"),
    *("286", "R4-7", "R6", "R7", "R8", "R10-7", "R10-11", "r307", "r308"),
)


def to_road_user(vehicle_class: str) -> str:
    """Returns CommonRoad's name for the kind of road user that a vehicle class is."""
    return _USERS.get(vehicle_class, "car")


@dataclass
class Signs:
    """The signs that hold for one kind of road user, with the speeds that any of them show."""

    user: str
    codes: set[str] = field(default_factory=set)
    limits: list[float] = field(default_factory=list)
    zones: dict[str, float] = field(default_factory=dict)  # limits, by the sign that ends each

    def add_post(self, name: str, shown: Mapping[str, float | None], report: Report) -> None:
        """Adds the signs and plates of one post, given by code with the speed that each shows."""
        if any(code.startswith(_AT_TIMES) for code in shown):
            report.warnings["traffic signs with a condition, which are not obeyed"].add(name)
            return
        if any(self._is_exempt_by(code) for code in shown):
            report.ignored["traffic signs for other vehicles, or for further on"].add(name)
            return
        for code, speed in shown.items():
            self.codes.add(code)
            if code in ZONES:
                usual, end = ZONES[code]
                self.zones[end] = speed or usual
            elif code in SPEED_LIMIT and speed:
                self.limits.append(speed)
            elif code in SPEED_LIMIT:
                report.warnings["speed signs whose limit is not known"].add(name)
            elif code not in _READ:
                note_unused(code, name, report)

    def _is_exempt_by(self, plate: str) -> bool:
        is_meant = self.user in _ONLY_FOR.get(plate, (self.user,))
        return not is_meant or self.user in _NOT_FOR.get(plate, ()) or plate.startswith(_FURTHER_ON)

    @property
    def closed(self) -> bool:
        return any(self.user in _BANS.get(code, ()) for code in self.codes)

    @property
    def no_entry(self) -> bool:
        return bool(self.codes & NO_ENTRY)

    def to_rule(self, lights: tuple[Light, ...], lines: tuple[Points, ...]) -> Rule | None:
        """Returns what these signs and `lights` ask at the next junction, if anything."""
        rule = Rule(
            lines=lines,
            lights=lights,
            stop=bool(self.codes & STOP),
            rank=-1 if self.codes & (GIVE_WAY | STOP) else int(bool(self.codes & PRIORITY)),
            kerb_side_first=KERB_SIDE_FIRST in self.codes,
            turn_on_red=TURN_ON_RED in self.codes,
        )
        return rule if rule.halts or rule.rank or rule.kerb_side_first else None


def note_unused(code: str, name: str, report: Report) -> None:
    """Reports a sign that is not read, with a warning if it would bind a driver."""
    if _BINDING.match(code) and not code.startswith(_HARMLESS):
        report.warnings[f"traffic signs {code!r}, which are not obeyed"].add(name)
    else:
        report.ignored[f"traffic signs {code!r}"].add(name)
