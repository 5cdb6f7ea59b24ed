"""A run's metrics, as JSON Lines, TensorBoard events and a picture."""

import json
import os
import struct
import time
from pathlib import Path
from typing import Any

from jaxsim.errors import InputError
from jaxsim.files import replacing, writing
from jaxsim.policies.run_layout import BOARD, LINES, PICTURE
from jaxsim.sim.episodes import Row

DRAWN = ("mean_return", "success_rate", "collision_rate", "off_road_rate", "speed_ratio", "loss")
EVENTS = "events.out.tfevents.{}.jaxsim"


class MetricsLog:
    """Writes a run's metrics, starting over from `rows` so that no repeated step is there twice."""

    def __init__(self, folder: Path, rows: list[Row]) -> None:
        self._folder, self._rows = folder, list(rows)
        with replacing(folder / LINES) as draft:
            draft.write_bytes(b"".join(map(_encode_line, rows)))
        # TensorBoard follows a file from where it left off, so a new start needs a new name.
        self._events = folder / BOARD / EVENTS.format(int(time.time()))
        with replacing(self._events) as draft:
            draft.write_bytes(
                _encode_record(file_version="brain.Event:2") + b"".join(map(_encode_event, rows))
            )
            for older in (folder / BOARD).glob(EVENTS.format("*")):
                older.unlink()

    def add(self, row: Row) -> None:
        """Appends a row to the JSON Lines and to the TensorBoard events."""
        self._rows.append(row)
        _append(self._folder / LINES, _encode_line(row))
        _append(self._events, _encode_event(row))

    def draw(self) -> None:
        """Draws the learning curves into the folder's picture."""
        from jaxsim.viz.curves import save_curves

        if self._rows:
            with replacing(self._folder / PICTURE) as draft:
                save_curves(self._rows, "agent_steps", DRAWN, draft)


def read_rows(folder: Path) -> list[Row]:
    """Reads a run's rows. A last line that was cut short is dropped: no checkpoint is that late."""
    path = folder / LINES
    lines = path.read_bytes().split(b"\n")[:-1] if path.is_file() else []
    try:
        rows = [json.loads(line) for line in lines if line.strip()]
        counts = (row[key] for row in rows for key in ("updates", "agent_steps"))
        values = (x for row in rows for x in row.values() if x is not None)
        if all(type(x) is int for x in counts) and all(type(x) in (int, float) for x in values):
            return rows
    except (ValueError, LookupError, TypeError, RecursionError):
        pass
    raise InputError(f"{path} is damaged; mend it or delete it")


def _append(path: Path, data: bytes) -> None:
    """Appends and syncs, so that a row is on the disk before the checkpoint that follows it."""
    with writing(path), path.open("ab") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _encode_line(row: Row) -> bytes:
    return f"{json.dumps(row)}\n".encode()


def _encode_event(row: Row) -> bytes:
    values = [{"tag": name, "simple_value": x} for name, x in row.items() if x is not None]
    return _encode_record(step=row["agent_steps"], summary={"value": values})


def _encode_record(**fields: Any) -> bytes:
    """Encodes an event. tensorboardX's own writer would hang once a full disk ends its thread."""
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.record_writer import masked_crc32c

    event = Event(wall_time=time.time(), **fields).SerializeToString()
    parts = (struct.pack("<Q", len(event)), event)
    return b"".join(part + struct.pack("<I", masked_crc32c(part)) for part in parts)
