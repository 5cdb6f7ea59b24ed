"""Runs SUMO's netconvert, from the optional `eclipse-sumo` package."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.etree.ElementTree import Element, ElementTree

from jaxsim.errors import InputError
from jaxsim.reading.input_files import read_bytes
from jaxsim.reading.xml_file import parse_xml

TIME_LIMIT = 600.0  # seconds
# Validation would fetch schemas, as PROJ would fetch grids.
OFFLINE = ("--xml-validation=never", "--xml-validation.net=never")


def convert(osm: Element, options: Sequence[str]) -> tuple[Element, list[str]]:
    """Returns the SUMO network for an OpenStreetMap document, and netconvert's warnings.

    netconvert would open the file that an `<include>` names, so `osm` must not be a user's own.
    """
    program, environment = _find_program()
    files = ("--osm-files=map.osm", "--output-file=map.net.xml")
    with TemporaryDirectory(prefix="jaxsim-") as folder:
        ElementTree(osm).write(Path(folder, "map.osm"), encoding="utf-8", xml_declaration=True)
        try:
            done = subprocess.run(
                [program, *files, *OFFLINE, "--aggregate-warnings=-1", *options],
                cwd=folder,
                env=os.environ | environment | {"PROJ_NETWORK": "OFF"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=TIME_LIMIT,
            )
        except subprocess.TimeoutExpired:
            raise InputError(
                f"netconvert took over {TIME_LIMIT:g} s; cut out a smaller area"
            ) from None
        except OSError as error:
            raise InputError(f"netconvert cannot be run ({error.strerror}): {program}") from None
        said = done.stderr.splitlines()
        if done.returncode:
            raise InputError(f"netconvert failed: {_explain(said, done.returncode)}")
        warned = [line.removeprefix("Warning: ") for line in said if line.startswith("Warning: ")]
        return parse_xml(read_bytes(Path(folder, "map.net.xml"))), warned


def group_edges(net: Element) -> dict[str, set[str]]:
    """Returns the edges that each way became. A way inside a joined junction has none."""
    edges: dict[str, set[str]] = {}
    for edge in net.iterfind("edge"):
        for source in edge.iterfind("lane/param[@key='origId']"):
            for way in source.get("value", "").split():
                edges.setdefault(way, set()).add(edge.attrib["id"])
    return edges


def _find_program() -> tuple[str, dict[str, str]]:
    """Returns netconvert's path, and the environment variables by which it finds its data."""
    # Importing the package would change this process's environment, and with it pyproj's data.
    spec = find_spec("sumo")
    for home in map(Path, (spec and spec.submodule_search_locations) or ()):
        if program := shutil.which("netconvert", path=home / "bin"):
            proj = str(home / "data" / "proj")
            return program, {"SUMO_HOME": str(home), "PROJ_DATA": proj, "PROJ_LIB": proj}
    if program := shutil.which("netconvert"):
        return str(Path(program).absolute()), {}
    raise InputError(
        "plain OpenStreetMap needs netconvert; install it with: pip install 'jaxsim-drive[osm]'"
    )


def _explain(said: Sequence[str], status: int) -> str:
    errors = [line.removeprefix("Error: ") for line in said if line.startswith("Error: ")]
    others = [line for line in said if line.strip() and not line.startswith("Warning: ")]
    reason = (errors or others or [f"exit status {status}"])[0].strip()
    return reason + "; it needs libGL and libX11, even headless" * ("shared libraries" in reason)
