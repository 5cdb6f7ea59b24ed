"""Writes a file whole, or not at all."""

import os
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from jaxsim.errors import InputError

FileName = str | os.PathLike[str]

DRAFT = re.compile(r"\..*\.[0-9a-f]{12}\.part(\.[^.]*)?")
ABANDONED = 24 * 3600.0  # seconds without a write, after which a draft's writer must be dead


@contextmanager
def replacing(path: FileName) -> Iterator[Path]:
    """Gives a draft to write, with the same ending. A reader sees all of it, or the file before.

    Each writer has a draft of its own, so of several at once, the last to finish wins.
    """
    target = expanded(path)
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
    """Gives a failure, such as a full disk, as one line that names `path`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror or error})") from None


def expanded(path: FileName) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 (it takes "~name" for a file's name too)


def remove_drafts(folder: Path, older_than: float | None = None) -> None:
    """Those that killed writers left. With no age, the caller must be the folder's only writer."""
    with suppress(OSError):
        for draft in (x for x in folder.iterdir() if DRAFT.fullmatch(x.name)):
            if older_than is None or time.time() - draft.stat().st_mtime > older_than:
                draft.unlink()


def _sync_names(folder: Path) -> None:
    """So that a power cut cannot undo the rename. Not every system can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
