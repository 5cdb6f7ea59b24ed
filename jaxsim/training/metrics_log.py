"""A run's metrics, as JSON Lines, TensorBoard events and a picture."""

import json
from pathlib import Path
from typing import Any

from jaxsim.errors import InputError
from jaxsim.files import replacing

LINES, BOARD, PICTURE = "metrics.jsonl", "tensorboard", "curves.png"
DRAWN = ("mean_return", "success_rate", "collision_rate", "off_road_rate", "speed_ratio", "loss")

Row = dict[str, Any]


class MetricsLog:
    def __init__(self, folder: Path, rows: list[Row]) -> None:
        """It starts over with `rows`, so that steps which are run again are not there twice."""
        from tensorboardX import SummaryWriter

        self._folder, self._rows = folder, list(rows)
        with replacing(folder / LINES) as draft:
            draft.write_bytes("".join(f"{json.dumps(row)}\n" for row in rows).encode())
        for events in (folder / BOARD).glob("events.out.tfevents.*"):
            events.unlink()
        self._board = SummaryWriter(str(folder / BOARD), flush_secs=5)
        for row in rows:
            self._plot(row)

    def add(self, row: Row) -> None:
        self._rows.append(row)
        with (self._folder / LINES).open("a", encoding="utf-8") as file:
            print(json.dumps(row), file=file)
        self._plot(row)

    def draw(self) -> None:
        from jaxsim.viz.curves import save_curves

        with replacing(self._folder / PICTURE) as draft:
            save_curves(self._rows, "agent_steps", DRAWN, draft)

    def close(self) -> None:
        self._board.close()

    def _plot(self, row: Row) -> None:
        for name, value in row.items():
            if value is not None:
                self._board.add_scalar(name, value, row["agent_steps"])


def rows_until(folder: Path, updates: int) -> list[Row]:
    """A kill may have cut the last line short, but that one is later than any checkpoint."""
    path = folder / LINES
    lines = path.read_text(encoding="utf-8").split("\n")[:-1] if path.is_file() else []
    try:
        return [row for row in map(json.loads, filter(None, lines)) if row["updates"] <= updates]
    except (ValueError, LookupError, TypeError):
        raise InputError(f"{path} is damaged; mend it or delete it") from None
