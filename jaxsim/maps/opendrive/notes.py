"""What the reader has to say about a file: a counted line for each kind of thing."""

from dataclasses import dataclass, field

EXAMPLES = 3


class Tally:
    def __init__(self) -> None:
        self._places: dict[str, list[str]] = {}

    def add(self, what: str, where: str) -> None:
        self._places.setdefault(what, []).append(where)

    def lines(self) -> tuple[str, ...]:
        return tuple(
            f"{what}: {len(places)} ({_examples(places)})" for what, places in self._places.items()
        )


def _examples(places: list[str]) -> str:
    distinct = list(dict.fromkeys(places))
    return ", ".join(distinct[:EXAMPLES]) + (", ..." if len(distinct) > EXAMPLES else "")


@dataclass(frozen=True)
class Notes:
    """See the fields of the same names in `LaneGraph`."""

    ignored: Tally = field(default_factory=Tally)
    derived: Tally = field(default_factory=Tally)
    warnings: Tally = field(default_factory=Tally)
