"""Checks the paths that users give, and writes a file whole or not at all."""

import csv
import errno
import io
import os
import re
import secrets
import stat
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from jaxsim.errors import InputError

FileName = str | os.PathLike[str]

DRAFT = re.compile(r"\..*\.[0-9a-f]{12}\.part(\.[^.]*)?")
FORMULAS = ("=", "+", "-", "@", "\t", "\r")  # a spreadsheet runs a cell that starts with one
ABANDONED = 24 * 3600.0  # seconds without a write, after which a draft's writer must be dead


def as_path(name: FileName, folder: Path | None = None) -> Path:
    """Returns a user's path, taken from `folder` if it is relative.

    It need not exist, but asking whether it does will not raise.
    """
    if not isinstance(name, str | os.PathLike):
        raise InputError(f"a file is given by its path, not by {name!r:.40}")
    if name == "":
        raise InputError("the name of a file is empty")
    try:
        path = Path(folder or "", os.path.expanduser(name))  # noqa: PTH111 ("~x" may name a file)
        with suppress(FileNotFoundError, NotADirectoryError):
            path.stat()
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise InputError(f"{os.fspath(name)!r:.200} cannot be used as a path ({cause})") from None
    return path


def as_paths(names: FileName | Sequence[FileName]) -> list[Path]:
    """Checks a list of paths as `as_path` does. A single path counts as a list of one."""
    if isinstance(names, str) or not isinstance(names, Sequence):
        return [as_path(names)]
    return [as_path(name) for name in names]


def open_file(path: Path) -> io.BufferedReader:
    """Opens a regular file to read. All else is an `OSError`, since a pipe may never end."""
    if not stat.S_ISREG(mode := path.stat().st_mode):
        kind = "folder" if stat.S_ISDIR(mode) else "pipe or a device"
        raise OSError(errno.EINVAL, f"it is a {kind}, not a file")
    return path.open("rb")


@contextmanager
def replacing(path: FileName) -> Iterator[Path]:
    """Yields a draft with the same suffix, which then replaces `path` in one atomic step.

    Each writer has a draft of its own, so of several at once, the last to finish wins.
    """
    target = as_path(path)
    draft = target.parent / f".{target.stem[:40]}.{secrets.token_hex(6)}.part{target.suffix}"
    try:
        with writing(path):
            target.parent.mkdir(parents=True, exist_ok=True)
            remove_drafts(target.parent, older_than=ABANDONED)
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            draft.replace(target)
            _sync_names(target.parent)
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def writing(path: FileName) -> Iterator[None]:
    """Turns a failure to write, such as a full disk, into an `InputError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror or error})") from None


def write_table(path: FileName, rows: Sequence[Mapping[str, object]]) -> None:
    """Writes rows with the same keys as a CSV file. Text that looks like a formula stays text."""

    def format_cell(value: object) -> object:
        is_formula = isinstance(value, str) and value.startswith(FORMULAS)
        return f"'{value}" if is_formula else "" if value != value else value

    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerows([rows[0] if rows else (), *(map(format_cell, x.values()) for x in rows)])


def remove_drafts(folder: Path, older_than: float | None = None) -> None:
    """Deletes drafts that killed writers left. With no age, the caller must be the only writer."""
    with suppress(OSError):
        for draft in (x for x in folder.iterdir() if DRAFT.fullmatch(x.name)):
            if older_than is None or time.time() - draft.stat().st_mtime > older_than:
                draft.unlink()


def _sync_names(folder: Path) -> None:
    """Flushes a folder where the system can, so that a power cut cannot undo a rename."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
