"""Reads the drone data sets that share one format: inD, rounD, exiD and uniD."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from jaxtyping import Float

from jaxsim.errors import InputError, blaming
from jaxsim.logs.csv.data_sets import choose_map, list_maps
from jaxsim.logs.csv.meta_files import (
    TracksMeta,
    check_is_tracks,
    get_number,
    read_drone_recording,
    read_recording_meta,
)
from jaxsim.logs.csv.motion import Rows
from jaxsim.logs.csv.rows import find_gaps, sort_rows
from jaxsim.logs.csv.scales import METRES
from jaxsim.logs.scene import MapFile, Scene
from jaxsim.logs.tracks import USUAL_SIZES, Recording, Track
from jaxsim.reading.columns import Column, Table
from jaxsim.reading.input_files import read_bytes
from jaxsim.reading.report import Report
from jaxsim.reading.xml_file import parse_xml

COLUMNS = {
    "id": Column(("trackid",)),
    "frame": Column(("frame",), {}),
    **{axis: Column((f"{axis}center",), METRES) for axis in "xy"},
    "heading": Column(("heading",), {"deg": 1.0}),
}
TRACKS_META = {"id": Column(("trackid",))} | {x: Column((x,), METRES) for x in ("length", "width")}
RECORDING_META = {
    **{f"{x}Id": Column((f"{x}id",), {}) for x in ("recording", "location")},
    **{f"{axis}UtmOrigin": Column((f"{axis}utmorigin",), METRES) for axis in "xy"},
}
DATA_SETS = {name.lower(): name for name in ("inD", "rounD", "exiD", "uniD")}
MAP_FOLDERS = ("maps", "lanelets", "lanelet2")  # beside "data", as the releases differ
ROADWORKS = range(11, 18)  # the recordings of inD that have a map of their own
NEAR = 50.0  # metres beyond a map's nodes, within which the usual position must lie
NULL_ISLAND = 0.1  # degrees; a map so near to latitude and longitude 0 is of no real place
_DATA_SET = re.compile(rf"(?<![a-z])({'|'.join(DATA_SETS)})(?![a-z])")
_LOCATION = re.compile(r"location_?(\d+)|(\d+)_")


def list_parts(path: Path) -> list[int]:
    """Returns the one part that a tracks file has."""
    check_is_tracks(path)
    return [0]


def read_scenes(path: Path, part: int) -> Iterator[Scene | InputError]:
    """Yields the file's recording, on the Lanelet2 map of its location."""
    meta = {key: x[0] for key, x in read_recording_meta(path, RECORDING_META).numbers.items()}
    path = Path(os.path.normpath(path.absolute()))
    file = _find_map(path, meta["locationId"], meta["recordingId"] in ROADWORKS)
    recording = read_recording(path)
    shift = _find_shift(file, np.array([meta["xUtmOrigin"], meta["yUtmOrigin"]]), recording)
    # The files do not say which data set they are from.
    named = _DATA_SET.search(" ".join([*(x.name for x in path.parents[:2]), file.name]).lower())
    data_set = DATA_SETS[named[1]] if named else "levelX"
    yield Scene(f"{data_set}/{get_number(path)}", MapFile(file, shift), recording)


def read_recording(path: Path) -> Recording:
    """Reads the tracks of a file, in its own coordinates: UTM, less the recording's origin."""
    return read_drone_recording(path, COLUMNS, TRACKS_META, _build_track)


def _build_track(
    table: Table, id: str, rows: Rows, rate: float, meta: TracksMeta, report: Report
) -> Track:
    rows = sort_rows(table, id, rows, ("frame", "x", "y"))
    own, kind = {key: x[rows] for key, x in table.numbers.items()}, meta.find_kind(id, report)
    length, width = (float(meta.table.numbers[x][meta.rows[id]]) for x in ("length", "width"))
    if length == 0 or width == 0:
        length, width, _ = USUAL_SIZES[kind]
        report.derived["tracks of no size, which have the usual size of their kind"].add(id)
    return Track(
        id=id,
        time=own["frame"] / rate,
        x=own["x"],
        y=own["y"],
        heading=np.radians((own["heading"] + 180) % 360 - 180),
        length=length,
        width=width,
        kind=kind,
        gaps=find_gaps(own["frame"] / rate, 1 / rate),
    )


def _find_map(path: Path, location: float, has_roadworks: bool) -> Path:
    """Returns the map whose name is "location3.osm", or starts with "3_", for location 3."""
    root = path.parent.parent
    files = list_maps(path.parent) + [x for y in MAP_FOLDERS for x in list_maps(root / y, "**/*")]
    named = [(file, _LOCATION.match(file.name.lower())) for file in files]
    own = [file for file, match in named if match and int(match[1] or match[2]) == location]
    own.sort(key=lambda file: ("construction" in file.name.lower()) != has_roadworks)
    return choose_map(path, own, root / "maps" / "**" / f"location{location:g}.osm")


def _find_shift(
    file: Path, origin: Float[np.ndarray, "2"], recording: Recording
) -> tuple[float, float]:
    """Returns what moves a map onto the tracks. A map may have been made local already."""
    usual = np.median([(np.median(x.x), np.median(x.y)) for x in recording.tracks], axis=0)
    with blaming(file):
        nodes = _place_nodes(file)
    for shift in (-origin, np.zeros(2)):
        if np.all(
            (nodes.min(axis=0) - NEAR < usual - shift) & (usual - shift < nodes.max(axis=0) + NEAR)
        ):
            return float(shift[0]), float(shift[1])
    distance = np.hypot(*(np.median(nodes, axis=0) - origin - usual))
    raise InputError(
        f"its tracks are {distance:,.0f} m from the map {file}, "
        "so that is of another location, or the UTM origin in its recordingMeta file is wrong"
    )


def _place_nodes(file: Path) -> Float[np.ndarray, "nodes 2"]:
    """Returns a map's nodes in metres, by the rules of the Lanelet2 reader."""
    from pyproj import Proj

    degrees: list[tuple[float, ...]] = []
    local: list[tuple[float, ...]] = []
    for node in parse_xml(read_bytes(file)).iterfind("node"):
        given = {tag.get("k"): tag.get("v", "") for tag in node.iterfind("tag")} | node.attrib
        for found, keys in ((degrees, ("lon", "lat")), (local, ("local_x", "local_y"))):
            with suppress(KeyError, ValueError):  # the map's reader reports faulty nodes
                found.append(tuple(float(given[key]) for key in keys))
    if local and len(local) >= len(set(degrees)):
        return np.array(local)
    if not (degrees := [(x, y) for x, y in degrees if abs(x) <= 180 and abs(y) <= 90]):
        raise InputError("it has no node with a position, so it is no Lanelet2 map")
    lon, lat = np.transpose(degrees)
    if np.median(np.maximum(abs(lon), abs(lat))) < NULL_ISLAND:
        project = Proj(proj="utm", zone=31, ellps="WGS84")
        return np.transpose(project(lon, lat)) - project(0, 0)
    zone, south = int((np.median(lon) + 180) // 6) % 60 + 1, bool(np.median(lat) < 0)
    return np.transpose(Proj(proj="utm", zone=zone, south=south, ellps="WGS84")(lon, lat))
