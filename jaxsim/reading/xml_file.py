"""Turns an XML file into a tree of elements, in bounded memory and with no other file read.

lxml is given the bytes, since the standard library's parser knows only a few encodings.
"""

from contextlib import suppress
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder

from lxml import etree

from jaxsim.errors import InputError, PastLimit, blaming
from jaxsim.files import FileName, as_path
from jaxsim.reading.input_files import CHUNK, read_bytes, read_chunks
from jaxsim.reading.limits import MAX_DEPTH, MAX_ELEMENTS

DECLARATION = 45  # characters; a wrong encoding spoils the text that follows its name


def read_xml(path: Path) -> Element:
    """Returns the root element of an XML file. Any error names the file."""
    with blaming(path):
        return parse_xml(read_bytes(path))


def read_root_tag(file: FileName) -> str | None:
    """Returns the name of a file's root element, or None if it does not begin as readable XML."""
    path = as_path(file)
    with suppress(InputError):
        return _read_head(next(read_chunks(path), b""))[0]
    return None


def is_xml(content: bytes) -> bool:
    """Says whether `content` begins as XML does, whatever follows."""
    return any(_read_head(content))


def parse_xml(content: bytes) -> Element:
    """Returns the root element. Its namespace is taken off all names, and others stay on."""
    if not content or content.isspace():
        raise InputError("the file is empty")
    root, has_definitions = _read_head(content)
    if has_definitions:
        raise InputError("its <!DOCTYPE> defines entities or defaults, which are not read")
    if root is None and len(content) > CHUNK:
        raise InputError("not well-formed XML (no root element at its start)")
    # In the usual encodings, this saves the seconds that the builder takes to count so far.
    _check_count(content.count(b"<") - content.count(b"</") - content.count(b"<\0/"))
    parser = etree.XMLParser(target=_Builder(), resolve_entities="internal", huge_tree=True)
    try:
        return etree.fromstring(content, parser)
    except etree.XMLSyntaxError as error:
        doubt = "encoding" in error.msg or error.position <= (1, DECLARATION)
        hint = "; it must be text, in the encoding that its first line declares" * doubt
        raise InputError(f"not well-formed XML ({error.msg}){hint}") from None


def _read_head(content: bytes) -> tuple[str | None, bool]:
    """Returns the root's name, and whether a DOCTYPE defines what could expand without bound."""
    parser = etree.XMLParser(recover=True, resolve_entities=False, remove_comments=True)
    with suppress(etree.XMLSyntaxError):
        if (root := etree.fromstring(content[:CHUNK], parser)) is not None:
            name = root.tag.rpartition("}")[2]
            root.clear()
            prolog = etree.tostring(root.getroottree())
            return name, b"<!ENTITY" in prolog or b"<!ATTLIST" in prolog
    return None, any("entity" in fault.message.lower() for fault in parser.error_log)


def _check_count(elements: int) -> None:
    if elements > MAX_ELEMENTS:
        raise PastLimit(f"holds more than the limit of {MAX_ELEMENTS:,} XML elements")


class _Builder:
    """Builds the standard library's elements, and stops at the limits on number and depth."""

    def __init__(self) -> None:
        self._tree, self._namespace, self._count, self._depth = TreeBuilder(), "", 0, 0
        self.data, self.close = self._tree.data, self._tree.close

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        """Opens an element, with the root's namespace taken off its names."""
        if not self._count:
            self._namespace = tag[: tag.rfind("}") + 1]
        self._count += 1
        self._depth += 1
        _check_count(self._count)
        if self._depth > MAX_DEPTH:
            raise PastLimit(f"its elements are nested deeper than the limit of {MAX_DEPTH}")
        if own := self._namespace:
            attributes = {name.removeprefix(own): value for name, value in attributes.items()}
        self._tree.start(tag.removeprefix(own), attributes or {})

    def end(self, tag: str) -> None:
        """Closes the current element."""
        self._depth -= 1
        self._tree.end(tag)
