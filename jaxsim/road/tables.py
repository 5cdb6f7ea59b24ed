"""The tables that a map is compiled into. Compilers fill them with NumPy; a step only reads."""

from typing import Any

import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int, UInt8

from jaxsim.road.joining import points_to

# The lookup grid, and the other tables in this file.
CELL = 1.0  # metres along the side of a cell
TILE = 16  # cells along the side of a tile
ROW = 8  # items in a row of a cell's list: one SIMD vector
BINS_PER_METRE = 4
BIN_BITS = 8  # a bin is split into 2**8 steps, to place the vertex inside it
CLOCK = 1e-4  # seconds in the unit of signal times
ENDLESS = 1e9  # stands in for an infinite distance, so that arithmetic stays finite
# A point inside each cell whose side of the road edge is stored. It is off-centre so that the
# edges of tidy, axis-aligned maps never pass through it.
ANCHOR = (0.4871, 0.5139)

# The ground picture, which `road.painting` paints and `road.ground` reads. Its tiles hold texels,
# and have nothing to do with those of the lookup grid. A texel holds one of these codes. The lamp
# of link l of signal s is FIRST_LAMP + s * links + l, where `links` is the most that a signal has.
OFF_ROAD, ROAD, CROSSING, DIVIDER, LINE, FIRST_LAMP = range(6)
SURFACES = ("off_road", "road", "crossing", "divider", "line")  # the names of those codes
TEXELS_PER_PIXEL = 2
TILE_BITS = 6  # a tile of the picture is 2**6 texels square
TILE_SIDE = 1 << TILE_BITS
CELL_BITS = TILE_BITS // 2  # `road.pavement` cuts such a tile into cells of 2**3 texels square


class Lanes(struct.PyTreeNode):
    """The lanes of every map, and how they link to one another."""

    length: Float[Array, " lanes"]
    speed_limit: Float[Array, " lanes"]
    in_junction: Bool[Array, " lanes"]
    number: Int[Array, " lanes"]  # its place in `abreast`
    range: Float[Array, " lanes"]  # metres from its start that `turns` is sure to continue for
    entry_speed: Float[Array, " lanes"]  # fastest entry from which its own curves are comfortable
    safe_entry_speed: Float[Array, " lanes"]  # the same, whichever of `turns` follow
    backwards: Bool[Array, " lanes"]  # drawn against the traffic, where two junctions overlap
    reserved: Bool[Array, " lanes"]  # closed to the map's own vehicle class, or by roadworks
    leaves_map: Bool[Array, " lanes"]  # no lane of its road has a way on that a car can take
    wandering: Int[Array, "lanes 16"]  # the move of a car with no route, for each of `turns`
    past_line: Float[Array, " lanes"]  # metres to its start from the stop line of its `movement`
    section_span: Float[Array, "lanes 2"]  # the metres from and to which its `section` holds
    first_bin: Int[Array, " lanes"] = points_to("bins")
    successors: Int[Array, "lanes most"] = points_to("lanes")  # straightest first
    turns: Int[Array, "lanes 16"] = points_to("lanes")  # successors worth taking, repeated
    abreast: Int[Array, "lanes most"] = points_to("lanes")  # its road's lanes, from the kerb
    left: Int[Array, " lanes"] = points_to("lanes")
    right: Int[Array, " lanes"] = points_to("lanes")
    # A road is named by its first lane. A junction lane enters from one road and exits to another;
    # for any other lane both are its own road.
    entry_road: Int[Array, " lanes"] = points_to("lanes")
    exit_road: Int[Array, " lanes"] = points_to("lanes")
    exit_lane: Int[Array, " lanes"] = points_to("lanes")
    # A section is where oncoming cars cannot pass. It is named by one of its lanes; -1 is none.
    section: Int[Array, " lanes"] = points_to("lanes")
    oncoming_section: Int[Array, " lanes"] = points_to("lanes")
    movements: Int[Array, "lanes most"] = points_to("movements")  # by successor; -1 if no rules
    movement: Int[Array, " lanes"] = points_to("movements")  # the one that a junction lane is in


class Segments(struct.PyTreeNode):
    """The straight pieces of every centreline, in driving order."""

    x: Float[Array, " segments"]
    y: Float[Array, " segments"]
    dx: Float[Array, " segments"]  # unit vector
    dy: Float[Array, " segments"]
    length: Float[Array, " segments"]
    s: Float[Array, " segments"]  # where it starts along its lane
    heading: Float[Array, " segments"]  # of travel: (dx, dy), unless too short to be trusted
    cos: Float[Array, " segments"]
    sin: Float[Array, " segments"]
    width: Float[Array, " segments"]
    shift: Float[Array, "segments most"]  # add to `s` for the same place on each lane abreast
    lane: Int[Array, " segments"] = points_to("lanes")


class Bins(struct.PyTreeNode):
    """Each lane in even steps, so that a distance along it is found without a search."""

    curve_speed: Float[Array, " bins"]  # comfortable here and for the rest of the lane
    deck: Int[Array, " bins"]  # the level at an overpass; see `road.compiler.decks`
    aside: Float[Array, " bins"]  # metres to the left that traffic keeps, where lanes overlap
    no_change: UInt8[Array, " bins"]  # `moves` bits of the sides on which a lane change is unsafe
    # Add the position within the bin, and the carry into the high bits passes the bin's vertex.
    segment: Int[Array, " bins"] = points_to("segments", BIN_BITS)


class Maps(struct.PyTreeNode):
    """Where each map's rectangle of tiles lies."""

    x: Float[Array, " maps"]
    y: Float[Array, " maps"]
    columns: Int[Array, " maps"]
    rows: Int[Array, " maps"]
    reach: Float[Array, " maps"]  # `locate` is exact up to this far from a centreline
    crossings: Int[Array, " maps"]
    first_tile: Int[Array, " maps"] = points_to("tiles")
    first_lane: Int[Array, " maps"] = points_to("lanes")
    first_program: Int[Array, " maps"] = points_to("programs")
    first_crossing: Int[Array, " maps"] = points_to("movements")  # two each, one for each way


class Tiles(struct.PyTreeNode):
    """The squares of `TILE` × `TILE` cells that the lookup grid is stored in."""

    first_cell: Int[Array, " tiles"] = points_to("cells")  # empty tiles share one blank block


class Cells(struct.PyTreeNode):
    """The first row of each cell's three lists. Neighbours mostly share lists, stored only once."""

    nearest: Int[Array, " cells"] = points_to("nearest")
    covering: Int[Array, " cells"] = points_to("covering")
    surface: Int[Array, " cells"] = points_to("surface")


# The next three hold a ready block of each field for each list. Reading a block vectorises, and
# costs a tenth of gathering the same numbers through a list of indices. A list that is longer than
# a row goes on in the rows that its `more` names, so no list is padded to the length of another.
# -1 reads row 0, which is empty.


class Nearest(struct.PyTreeNode):
    """Every segment that is the nearest one somewhere in the cell."""

    x: Float[Array, "rows row"]
    y: Float[Array, "rows row"]
    dx: Float[Array, "rows row"]
    dy: Float[Array, "rows row"]
    length: Float[Array, "rows row"]
    segment: Int[Array, "rows row"] = points_to("segments")
    more: Int[Array, "rows most"] = points_to("nearest")


class Covering(struct.PyTreeNode):
    """Each lane that covers the cell, or else the nearest, as if it were straight throughout."""

    x: Float[Array, "rows row"]  # where that straight lane would start
    y: Float[Array, "rows row"]
    cos: Float[Array, "rows row"]
    sin: Float[Array, "rows row"]
    length: Float[Array, "rows row"]
    width: Float[Array, "rows row"]  # negated in a junction, which saves reading another block
    entry_road: Int[Array, "rows row"] = points_to("lanes")
    segment: Int[Array, "rows row"] = points_to("segments")
    more: Int[Array, "rows most"] = points_to("covering")


class Surface(struct.PyTreeNode):
    """The road edges that pass through the cell, each with the cell's anchor on its left."""

    anchor_on_road: Bool[Array, " rows"]
    x0: Float[Array, "rows row"]  # padding is an edge of no length, which nothing crosses
    y0: Float[Array, "rows row"]
    x1: Float[Array, "rows row"]
    y1: Float[Array, "rows row"]
    more: Int[Array, "rows most"] = points_to("surface")


class Destinations(struct.PyTreeNode):
    """Where a route can lead. Row n is the road of lane n; a demand file's routes follow those.

    The move of a lane towards a destination is `moves[blocks[first + lane − first_lane] + column]`.
    Destinations that lie together share a block, and equal blocks are stored once.
    """

    column: Int[Array, " destinations"]
    first: Int[Array, " destinations"] = points_to("blocks")
    first_lane: Int[Array, " destinations"] = points_to("lanes")
    road: Int[Array, " destinations"] = points_to("lanes")  # where it ends
    then: Int[Array, " destinations"] = points_to("destinations")  # the rest of a longer route


class Blocks(struct.PyTreeNode):
    """Where a lane's moves start, for one block of destinations. See `Destinations`."""

    first_move: Int[Array, " blocks"] = points_to("moves")


class Moves(struct.PyTreeNode):
    """The route tables' entries: what to do on a lane to reach a destination."""

    move: UInt8[Array, " moves"]  # see `road.moves`


class Movements(struct.PyTreeNode):
    """Each way through a junction that has a sign, a signal or a conflict, and over a crossing."""

    length: Float[Array, " movements"]  # from the stop line
    speed: Float[Array, " movements"]  # the most that its curves and limits allow
    speed_limit: Float[Array, " movements"]
    gives_way: Bool[Array, " movements"]  # to some other movement
    # Metres past the line at which a car, or a long vehicle, waits for oncoming traffic; or 0.
    waiting_place: Float[Array, "movements 2"]
    # How far before the line to wait, clear of what turning vehicles sweep: cars, or long ones too.
    setback: Float[Array, "movements 2"]
    sign: Int[Array, " movements"]  # an index into `conflicts.SIGNS`
    keep_clear: Bool[Array, " movements"]  # standing in it would block another stream
    signal: Int[Array, " movements"]  # among its own map's, or -1
    link: Int[Array, " movements"]
    number: Int[Array, " movements"]  # its place in its junction
    rivals: Int[Array, " movements"]  # bit n is set if it meets one whose number is n, modulo 32
    unit: Float[Array, " movements"]  # metres in a step of its junction's zones
    x: Float[Array, " movements"]  # where it starts, and which way it faces there
    y: Float[Array, " movements"]
    heading: Float[Array, " movements"]
    width: Float[Array, " movements"]
    junction: Int[Array, " movements"] = points_to("movements")  # named by its first movement
    first_conflict: Int[Array, " movements"] = points_to("conflicts")


class Conflicts(struct.PyTreeNode):
    """How each pair of a junction's movements meet, for each pair of vehicle sizes."""

    packed: Int[Array, " conflicts"]  # see `road.conflicts`


class Programs(struct.PyTreeNode):
    """The signals. Times are whole numbers of `CLOCK`, so they cannot drift."""

    cycle: Int[Array, " programs"]
    ends: Int[Array, "programs most"]  # of each phase, within the cycle
    first_phase: Int[Array, " programs"] = points_to("phases")


class Phases(struct.PyTreeNode):
    """The phases of every program, with durations in `CLOCK`."""

    duration: Int[Array, " phases"]
    next: Int[Array, " phases"]  # within its program
    first_light: Int[Array, " phases"] = points_to("lights")


class Lights(struct.PyTreeNode):
    """What each link shows in each phase."""

    letter: Int[Array, " lights"]  # an index into `maps.rules.LETTERS`
    then_open: Float[Array, " lights"]  # seconds from the end of the phase until red


class Tables(struct.PyTreeNode):
    """All the tables of one or more compiled maps."""

    lanes: Lanes
    segments: Segments
    bins: Bins
    maps: Maps
    tiles: Tiles
    cells: Cells
    nearest: Nearest
    covering: Covering
    surface: Surface
    destinations: Destinations
    blocks: Blocks
    moves: Moves
    movements: Movements
    conflicts: Conflicts
    programs: Programs
    phases: Phases
    lights: Lights


def make_table(kind: type, /, **columns: Any) -> Any:
    """Builds a table of type `kind` from NumPy columns, narrowed to the types that devices use."""
    narrow = {"f": np.float32, "i": np.int32, "u": np.uint8, "b": np.bool_}
    arrays = {name: np.asarray(column) for name, column in columns.items()}
    return kind(**{name: np.asarray(x, narrow[x.dtype.kind], "C") for name, x in arrays.items()})
