"""Collects what a reader has to say, as one counted line for each kind of thing."""

from collections import defaultdict
from collections.abc import Mapping

NAMED = 5  # ids in a warning


class Report:
    """Each part maps a kind of thing, in the plural, to the ids of those that were met."""

    def __init__(self) -> None:
        self.ignored: defaultdict[str, set[str]] = defaultdict(set)
        self.derived: defaultdict[str, set[str]] = defaultdict(set)
        self.warnings: defaultdict[str, set[str]] = defaultdict(set)


def lines(part: Mapping[str, set[str]], *, named: bool = False) -> tuple[str, ...]:
    def examples(ids: set[str]) -> str:
        return f" ({', '.join(sorted(ids)[:NAMED])}{', …' * (len(ids) > NAMED)})" if named else ""

    return tuple(f"{kind}: {len(ids)}{examples(ids)}" for kind, ids in sorted(part.items()) if ids)
