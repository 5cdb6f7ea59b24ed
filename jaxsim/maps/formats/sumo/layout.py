"""Reads a network's lanes and connections as the file has them, before any are left out."""

from dataclasses import dataclass
from xml.etree.ElementTree import Element

from jaxsim.errors import InputError
from jaxsim.reading.report import Report
from jaxsim.reading.xml_values import get_attr, get_number


@dataclass(frozen=True, eq=False)
class FileLane:
    """Holds a `<lane>` with the `<edge>` that it belongs to."""

    id: str
    edge: Element
    element: Element
    position: int  # on its edge; `index` will not do, as real files repeat it on internal edges

    @property
    def function(self) -> str:
        return self.edge.get("function", "normal")

    @property
    def is_road(self) -> bool:
        return self.function == "normal"

    @property
    def junction(self) -> str | None:
        # An edge inside a junction is named ":<junction>_<number>".
        return None if self.is_road else get_attr(self.edge, "id")[1:].rpartition("_")[0]


@dataclass(frozen=True, eq=False)
class Way:
    """Holds a `<connection>`, with the internal lanes that it runs through if it leaves a road."""

    element: Element
    source: FileLane
    target: FileLane
    via: tuple[FileLane, ...]

    @property
    def lanes(self) -> tuple[FileLane, ...]:
        return (self.source, *self.via, self.target)


def read_lanes(net: Element, report: Report) -> list[FileLane]:
    """Returns the lanes in the file's order, without those whose id is missing or repeated."""
    found: dict[str, FileLane] = {}
    for edge in net.findall("edge"):
        for position, element in enumerate(edge.findall("lane")):
            with report.dropping("lanes", element.get("id", edge.get("id", "?"))):
                get_attr(edge, "id")  # refuses the lanes of an edge that has none
                if (name := get_attr(element, "id")) in found:
                    raise InputError(f"two lanes have the id {name!r}")
                found[name] = FileLane(name, edge, element, position)
    return list(found.values())


def read_ways(net: Element, lanes: list[FileLane], report: Report) -> list[Way]:
    """Returns every connection, in the file's order. A missing end is a lane with no id."""
    by_id = {lane.id: lane for lane in lanes}
    by_place = {(get_attr(lane.edge, "id"), float(lane.position)): lane for lane in lanes}
    nowhere = FileLane("", Element("edge"), Element("lane"), 0)

    def end(connection: Element, side: str) -> FileLane:
        with report.dropping("connections", f"{connection.get('from')}>{connection.get('to')}"):
            edge, lane = get_attr(connection, side), get_number(connection, f"{side}Lane")
            if (edge, lane) not in by_place:
                raise InputError(f"one names lane {lane:g} of edge {edge!r}: no such lane")
            return by_place[edge, lane]
        return nowhere  # the connection still counts where a junction numbers its requests

    connections = [(c, end(c, "from"), end(c, "to")) for c in net.findall("connection")]
    # An internal lane's own connection only tells whether another `via` follows. Its `fromLane`
    # is wrong wherever the lane's index is, so the target always comes from the road's connection.
    onward = {(source.id, target.id): c.get("via") for c, source, target in connections}
    ways = []
    for connection, source, target in connections:
        chain, via = [source], connection.get("via") if source.is_road else None
        while via:
            if via not in by_id or by_id[via] in chain:
                report.warnings["internal lanes that are missing or repeat, bridged"].add(via)
                break
            chain.append(by_id[via])
            via = onward.get((via, target.id))
        ways.append(Way(connection, source, target, tuple(chain[1:])))
    return ways
