"""The most that a map, demand or a recording may ask for. More is an `InputError`.

A few bytes can describe any amount of work, so these bound the work and not only the file.
"""

from typing import NamedTuple


class TableLimits(NamedTuple):
    """The most that a CSV file may hold."""

    lines: int
    cells: int
    size: int  # characters, after unzipping


# Files
MAX_FILE_BYTES = 256 << 20  # after unzipping, and with all that the file includes
MAX_ELEMENTS = 5_000_000  # of XML
MAX_DEPTH = 100  # of XML elements inside one another
MAX_TRACKS_TABLE = TableLimits(5_000_000, 50_000_000, 1 << 30)
# NGSIM's combined file is the largest, with 11.8 million lines of 25 cells in 2 GB.
MAX_LOG_TABLE = TableLimits(20_000_000, 1_000_000_000, 4 << 30)
MAX_LINE_LENGTH = 1 << 20  # characters, in a CSV file

# Numbers
MAX_COORDINATE = 1e9  # metres from the origin; float64 resolves 0.1 µm there
TINY = 1e-30  # a number nearer to 0 is read as 0, since dividing by it would overflow
MAX_HEIGHT = 100_000.0  # metres
MAX_SPEED = 1000.0  # m/s, of a lane's limit or a start
MAX_TIME = 1e12  # seconds; leaves room for clocks that count from 1970

# Maps, in metres
MAX_EXTENT = 100_000.0  # across; float32 resolves 4 mm at 50 km from the centre
MAX_LANE_LENGTH = 200_000.0
MAX_TOTAL_LENGTH = 5_000_000.0  # of all lanes, and of half of all junction outlines
MAX_WIDTH = 50.0
MAX_TURNING = 200.0  # radians in one arc or spiral; a car park's ramp has about 50
MAX_CROSSING = 500.0  # long or wide
MAX_LANES = 200_000
MAX_ABREAST = 100  # lanes of one road, and successors of one lane
MAX_PHASES = 10_000  # of one signal
MAX_WAYS = 1000  # through one junction; every pair of them is compared
MAX_JUNCTION_LENGTH = 30_000.0  # of all those ways
MAX_CROWDING = 500.0  # of lane in a square of 4 m; every pair of lanes there is compared too
MAX_OVERLAPS = 300  # lanelets that one lanelet crosses or touches
MAX_PAVED = 50e6  # m²
MAX_GROUND = 200e6  # m² of lookup grid, which covers the road and its verges

# Demand and recordings
MAX_VEHICLES = 1_000_000  # departures, or tracks
MAX_ROUTE = 1_000_000  # roads in one route
MAX_ROADS_DRIVEN = 100_000_000  # by all departures together
MAX_TYPE_LENGTH = 1000.0  # metres, of a vehicle type, which may be a train
MAX_TRACK_SIZE = 100.0  # metres long or wide
MAX_DURATION = 100_000.0  # seconds of a recording; the signals' clock would overflow beyond that
MAX_TRACK_POINTS = 1 << 25  # one for each track on each tick
