"""Lists each country's codes for the signs that govern driving, and its general speed limits."""

import re
from typing import Literal
from xml.etree.ElementTree import Element

Meaning = Literal[
    "light",
    "stop",
    "give way",
    "priority",
    "no priority",
    "speed limit",
    "end of limit",
    "zone",
    "walking zone",
    "end of zone",
    "town",
    "end of town",
    "motorway",
    "closed",
    "turn",
]

# Each code follows its country, as "DE:206". Germany's numbers come with OpenDRIVE's own, and tools
# write them for any country.
CODES: dict[Meaning, str] = {
    "light": "DE:1000001 DE:1000009 DE:1000010 DE:1000011 DE:1000012 DE:1000020",
    "stop": (
        "DE:206 US:R1-1 AT:52/24 AU:R1-1 BE:B5 CA:Ra-1 CH:3.01 CN:1010200100001914 CZ:P6 DK:B13 "
        "ES:R-2 FR:AB4 GB:601.1 IT:II.37 JP:330 JP:330-A JP:330-B KR:227 NL:B7 NO:204 PL:B-20 "
        "SE:B2"
    ),
    "give way": (
        "DE:205 US:R1-2 AT:52/23 AU:R1-2 BE:B1 CA:Ra-2 CH:3.02 CZ:P4 DK:B11 ES:R-1 FR:AB3a GB:602 "
        "IT:II.36 KR:228 NL:B6 NO:202 PL:A-7 SE:B1"
    ),
    "priority": (
        "DE:301 DE:306 BE:B9 BE:B15 CH:3.03 CZ:P1 CZ:P2 DK:B16 ES:R-3 FR:AB2 FR:AB6 IT:II.44 "
        "NL:B1 NL:B3 NO:206 PL:D-1 SE:B4"
    ),
    "no priority": "DE:102 FR:AB1",
    "speed limit": (
        "DE:274 US:R2-1 US:R2-2 AT:52/10a AU:R4-1 BE:C43 CA:Rb-1 CH:2.30 CN:1010203800001413 "
        "CN:jin CZ:B20a DK:C55 ES:R-301 FR:B14 GB:670 IT:II.50 JP:323 KR:224 NL:A1 NO:362 PL:B-33 "
        "SE:C31"
    ),
    "end of limit": (
        "DE:278 DE:282 AT:52/10b AT:52/11 BE:C45 BE:C46 CH:2.53 CH:2.58 CN:1010203900001613 "
        "CZ:B20b CZ:B26 DK:C56 DK:C59 ES:R-500 ES:R-501 FR:B31 FR:B33 GB:671 IT:II.70 IT:II.71 "
        "NL:A2 NL:F8 NO:364 PL:B-34 PL:B-42"
    ),
    "zone": "DE:274.1 AT:52/11a BE:F4a CH:2.59.1 FR:B30 GB:674 NO:366 PL:B-43",
    "walking zone": "DE:325 DE:325.1",
    "end of zone": (
        "DE:274.2 DE:325.2 DE:326 AT:52/11b BE:F4b CH:2.59.2 FR:B51 GB:675 NO:368 PL:B-44"
    ),
    "town": (
        "DE:310 AT:53/17a BE:F1 BE:F1a BE:F1b CH:2.30.1 CZ:IZ4a DK:E55 ES:S-500 FR:EB10 IT:II.273 "
        "NL:H1 PL:D-42"
    ),
    "end of town": (
        "DE:311 DE:330.2 DE:334 AT:53/17b BE:F3 BE:F3a BE:F3b CH:2.53.1 CZ:IZ4b DK:E56 ES:S-510 "
        "FR:EB20 IT:II.274 NL:H2 PL:D-43"
    ),
    "motorway": "DE:330 DE:330.1",
}
OWN_NUMBERS = ("CH", "GB", "JP", "KR", "NO")  # their codes could be taken for German ones
IN_MILES = ("US", "GB")
OTHER_NAMES = {
    **{"DEU": "DE", "GERMANY": "DE", "USA": "US", "AUT": "AT", "AUSTRIA": "AT", "AUS": "AU"},
    **{"BEL": "BE", "CAN": "CA", "CHE": "CH", "SWITZERLAND": "CH", "CHN": "CN", "CHINA": "CN"},
    **{"CZE": "CZ", "DNK": "DK", "ESP": "ES", "FRA": "FR", "FRANCE": "FR", "GBR": "GB"},
    **{"UK": "GB", "ITA": "IT", "ITALY": "IT", "JPN": "JP", "KOR": "KR", "NLD": "NL"},
    **{"NOR": "NO", "POL": "PL", "SWE": "SE", "OPENDRIVE": ""},
}

# The limit for cars on each type of road, in km/h.
LIMITS = {"motorway": 120, "rural": 80, "townExpressway": 80, "lowSpeed": 30, "townLocal": 30}
LIMITS |= {"townPrivate": 30, "bicycle": 25, "townPlayStreet": 10, "pedestrian": 10}
OTHER_LIMIT = 50
MILE = 1.609344
NATIONAL_LIMITS: dict[str, dict[str, float]] = {
    **{country: {"rural": 100, "motorway": 130} for country in ("DE", "AT")},
    **{country: {"rural": 90, "motorway": 130} for country in ("IT", "CZ")},
    **{country: {"motorway": 130} for country in ("FR", "DK", "NL")},
    "ES": {"rural": 90},
    "PL": {"rural": 90, "motorway": 140},
    "SE": {"rural": 70, "motorway": 110},
    "JP": {"rural": 60, "motorway": 100},
    "GB": {"town": 30 * MILE, "rural": 60 * MILE, "motorway": 70 * MILE},
}


def read_country(element: Element) -> str:
    """Returns the two letters of the country that an element names, or "" for none."""
    name = element.get("country", "").strip().upper()
    return OTHER_NAMES.get(name, name)


def get_limit(road_type: str, country: str = "") -> float:
    """Returns the limit in m/s on a type of road where nothing is posted."""
    national = NATIONAL_LIMITS.get(country, {})
    return national.get(road_type, LIMITS.get(road_type, OTHER_LIMIT)) / 3.6


def to_key(code: str) -> str:
    """Returns a code in capitals and without punctuation, since files differ in both."""
    return re.sub(r"[\W_]", "", code).upper()
