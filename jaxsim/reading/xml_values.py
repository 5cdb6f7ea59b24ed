"""The attributes of XML elements, checked, with errors that name the element."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from xml.etree.ElementTree import Element

from jaxsim.errors import InputError
from jaxsim.reading.limits import TINY
from jaxsim.reading.report import Report

LARGEST = 1e30  # a cubic over a tiny range has huge coefficients, but these cannot overflow


def describe(element: Element) -> str:
    """Returns how an error names an element: by its tag, and its id if it has one."""
    name = element.get("id")
    return f"a <{element.tag}>" if name is None else f"{element.tag} {name!r}"


@contextmanager
def naming(element: Element) -> Iterator[None]:
    """Names `element` in any `InputError`, since its parts have no names of their own."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{describe(element)}: {error}") from None


def get_attr(element: Element, name: str) -> str:
    """Returns an attribute that the element must have."""
    if (value := element.get(name)) is None:
        raise InputError(f"{describe(element)} has no {name!r} attribute")
    return value


def get_number(
    element: Element, name: str, default: float | None = None, limit: float = LARGEST
) -> float:
    """Returns a numeric attribute within ±`limit`, which is required unless it has a default."""
    if default is not None and name not in element.attrib:
        return default
    return parse_number(get_attr(element, name), element, name, limit)


def parse_number(given: str, owner: Element, name: str, limit: float = LARGEST) -> float:
    """Returns the number in `given`, within ±`limit`. An error calls it the `name` of `owner`."""
    try:
        if abs(value := float(given)) <= limit:
            return value * (abs(value) > TINY)
        wanted = f"a finite number within ±{limit:g}"
    except ValueError:
        wanted = "a number"
    raise InputError(f"{describe(owner)}: {name}={given!r} is not {wanted}")


def get_word(element: Element, path: str, default: str = "") -> str:
    """Returns the stripped text of the first child at `path`, or `default` if there is none."""
    return (element.findtext(path) or "").strip() or default


def get_words(element: Element, path: str) -> set[str]:
    """Returns the stripped texts of all the children at `path`."""
    return {(child.text or "").strip() for child in element.findall(path)}


def index_by_id(elements: Iterable[Element], kind: str, report: Report) -> dict[str, Element]:
    """Returns the first element with each id. `kind` names them in the report, in the plural."""
    found: dict[str, Element] = {}
    for number, element in enumerate(elements, 1):
        if not (name := element.get("id", "").strip()):
            report.drop(kind, f"number {number}", f"a <{element.tag}> has no 'id' attribute")
        elif (first := found.setdefault(name, element)) is not element:
            # Extracts that were joined repeat what they share, which loses nothing.
            tally = report.ignored if _flatten(first) == _flatten(element) else report.warnings
            tally[f"{kind} given more than once, of which the first counts"].add(name)
    return found


def _flatten(element: Element) -> list[tuple[str, dict[str, str], str]]:
    return [(part.tag, part.attrib, (part.text or "").strip()) for part in element.iter()]
