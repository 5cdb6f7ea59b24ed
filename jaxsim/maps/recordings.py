"""Turns a file into a recording."""

import warnings

from jaxsim.errors import InputError
from jaxsim.files import FileName
from jaxsim.maps.tracks import Recording
from jaxsim.maps.xml_file import as_path, blaming, read_bytes, read_xml, root_tag


def read_recording(source: FileName | Recording) -> Recording:
    """The recorded road users of a CommonRoad scenario, or of a CSV file of tracks."""
    if isinstance(source, Recording):
        return source
    path = as_path(source)
    with blaming(source):
        if (tag := root_tag(path)) is None:
            from jaxsim.maps.tracks_csv import read_tracks

            return read_tracks(read_bytes(path))
        if tag != "commonRoad":
            raise InputError(f"tracks come from CSV or CommonRoad, not from XML with a <{tag}>")
        from jaxsim.maps.commonroad import recording

        found = recording.read_recording(read_xml(path))
    for warning in found.warnings:
        warnings.warn(f"{source}: {warning}", stacklevel=2)
    return found
