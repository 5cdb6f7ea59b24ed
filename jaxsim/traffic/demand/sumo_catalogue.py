"""Keeps the definitions that demand files refer to by id, from any file and in any order."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Generic
from xml.etree.ElementTree import Element

from jaxsim.errors import FileError, InputError, blaming, unknown_name
from jaxsim.reading.xml_values import describe, get_attr
from jaxsim.traffic.demand.sumo_values import Choice, T, read_members, to_float

DEEPEST = 20  # distributions inside distributions


def locate_error(error: InputError, file: Path, name: str) -> InputError:
    """Returns the error with its file and its element in front, unless it has them already."""
    return error if isinstance(error, FileError) else FileError(f"{file}: {name}: {error}")


class Catalogue(Generic[T]):
    """Keeps types or routes by id. Each id stands for a choice, as it may name a distribution."""

    tag: str  # of one definition; a distribution's adds "Distribution", and lists them with an "s"

    def __init__(self) -> None:
        self.definitions: dict[str, tuple[Path, Element]] = {}
        self._choices: dict[str, Choice[T]] = {}
        self._open: list[Element] = []

    def define(self, file: Path, element: Element) -> None:
        """Records a definition and any named ones inside it, to be read when first needed."""
        with blaming(file):
            name = get_attr(element, "id")
            if name in self.definitions:
                raise InputError(
                    f"{describe(element)} is already defined in {self.definitions[name][0]}"
                )
        self.definitions[name] = (file, element)
        for member in element.findall(self.tag):
            if "id" in member.attrib and member.get("id") != member.get("refId"):
                self.define(file, member)

    def look_up(self, name: str) -> Choice[T]:
        """Returns the choice that an id stands for."""
        if name not in self._choices:
            if name in self.definitions:
                with self._reading(name) as element:
                    self._choices[name] = self.read(element)
            else:
                self._choices[name] = self._fall_back(name)
        return self._choices[name]

    def read(self, element: Element) -> Choice[T]:
        """Returns the choice that an element describes, whether or not it has an id."""
        if element.tag == self.tag:
            return self._read_one(element)
        members = [
            (self.look_up(name), self._get_weight(name) if weight is None else weight)
            for name, weight in read_members(element.attrib, f"{self.tag}s")
        ]
        for member in element.findall(self.tag):
            name = member.get("id", "")
            choice = self.look_up(name) if name else self._read_one(member)
            members.append((choice, _read_weight(member)))
        return Choice.mix(members)

    @contextmanager
    def _reading(self, name: str) -> Iterator[Element]:
        file, element = self.definitions[name]
        is_circular = element in self._open or len(self._open) > DEEPEST
        self._open.append(element)
        try:
            if is_circular:
                raise InputError("it refers to itself, or is nested too deeply")
            yield element
        except InputError as error:
            raise locate_error(error, file, describe(element)) from None
        finally:
            self._open.pop()

    def _get_weight(self, name: str) -> float:
        return _read_weight(self.definitions[name][1]) if name in self.definitions else 1.0

    def _read_one(self, element: Element) -> Choice[T]:
        raise NotImplementedError

    def _fall_back(self, name: str) -> Choice[T]:
        if not self.definitions:
            raise InputError(f"unknown {self.tag} {name!r}; the files define none")
        raise unknown_name(self.tag, name, self.definitions)


def _read_weight(element: Element) -> float:
    return to_float(element.get("probability", "1"), "probability")
