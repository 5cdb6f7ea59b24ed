"""Opens SUMO's additional and route files, which may include one another."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from jaxsim.errors import InputError, PastLimit, blaming
from jaxsim.reading.input_files import read_bytes
from jaxsim.reading.limits import MAX_FILE_BYTES
from jaxsim.reading.xml_file import parse_xml
from jaxsim.reading.xml_values import get_attr

# SUMO takes any root element, so only those of its other kinds of file are refused.
OTHER_ROOTS = ("net", "configuration", "sumoConfiguration", "osm", "OpenDRIVE")
MAX_FILES = 1000  # that one file includes, directly or not

Additional = list[tuple[Path, Element]]  # top-level elements, each with its file


def read_elements(
    path: Path, parents: tuple[Path, ...] = (), sizes: list[int] | None = None
) -> Iterator[tuple[Path, Element]]:
    """Yields each top-level element and the file that it is in, following every `<include>`."""
    sizes = sizes or []  # of every file that has been opened on the way here
    with blaming(path):
        sizes.append(len(content := read_bytes(path)))
        if sum(sizes) > MAX_FILE_BYTES:
            raise PastLimit(
                f"the files that include it pass the limit of {MAX_FILE_BYTES >> 20} MB"
            )
        root = parse_xml(content)
        if root.tag in OTHER_ROOTS:
            raise InputError(f"not a route or additional file: the root element is <{root.tag}>")
        if path.resolve() in parents:
            raise InputError("the file includes itself")
        if len(sizes) > MAX_FILES or len(parents) > 20:
            raise InputError("too many files include one another")
    # An included file may hold a single element, with nothing around it.
    for element in [root] if "id" in root.attrib else root:
        if element.tag == "include":
            with blaming(path):
                included = path.parent / get_attr(element, "href")
            yield from read_elements(included, (*parents, path.resolve()), sizes)
        else:
            yield path, element
