"""Learning curves."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

COLUMNS = 3


def save_curves(
    rows: Sequence[Mapping[str, Any]], along: str, names: Sequence[str], file: Path
) -> None:
    """Saves a PNG with a panel for each name, and a line for each key `name` or `group/name`."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    height = -(-len(names) // COLUMNS)
    figure = Figure(figsize=(4 * COLUMNS, 3 * height), layout="constrained")
    for place, name in enumerate(names, 1):
        panel = figure.add_subplot(height, COLUMNS, place)
        keys = [key for key in rows[-1] if key.rpartition("/")[2] == name]
        for key in keys:
            known = [row for row in rows if row.get(key) is not None]
            panel.plot([x[along] for x in known], [x[key] for x in known], ".-", ms=3, label=key)
        if len(keys) > 1:
            panel.legend()
        panel.set(title=name.replace("_", " "), xlabel=along.replace("_", " "))
        panel.set_xlim(0, max(rows[-1][along], 1))
        panel.xaxis.set_major_formatter(EngFormatter(sep=""))
        panel.grid(alpha=0.3)
    figure.savefig(file, format="png", dpi=90)
