"""Turns a file into a recording."""

import warnings
from functools import lru_cache
from pathlib import Path

from jaxsim.errors import InputError, blaming
from jaxsim.files import FileName, as_path
from jaxsim.logs.tracks import Recording
from jaxsim.reading.input_files import read_bytes, read_chunks
from jaxsim.reading.xml_file import is_xml, parse_xml, read_root_tag


def has_tracks(source: object) -> bool:
    """Says whether a map is a CommonRoad file with obstacles or planning problems."""
    if not isinstance(source, str | Path) or read_root_tag(path := as_path(source)) != "commonRoad":
        return False
    return _has_tracks(path.resolve(), path.stat().st_mtime_ns)


@lru_cache(maxsize=1 << 16)
def _has_tracks(path: Path, modified: int) -> bool:
    from jaxsim.logs.commonroad.recording import OBSTACLES

    with blaming(path):
        return any(x.tag in (*OBSTACLES, "planningProblem") for x in parse_xml(read_bytes(path)))


def read_recording(source: FileName | Recording) -> Recording:
    """Reads the recorded road users of a CommonRoad scenario, or of a CSV file of tracks.

    One warning names all that was mended or left out.
    """
    if isinstance(source, Recording):
        return source
    path = as_path(source)
    with blaming(source):
        found = _parse(path)
    if found.warnings:
        warnings.warn(f"{source}: {'; '.join(found.warnings)}", stacklevel=2)
    return found


def _parse(path: Path) -> Recording:
    if not is_xml(next(read_chunks(path), b"")):
        from jaxsim.logs.csv import read_any_table

        return read_any_table(path)
    if (root := parse_xml(read_bytes(path))).tag != "commonRoad":
        raise InputError(f"tracks come from CSV or CommonRoad, not from XML with a <{root.tag}>")
    from jaxsim.logs.commonroad import recording

    return recording.read_recording(root)
