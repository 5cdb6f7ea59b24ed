"""Writes a file whole, or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from jaxsim.errors import InputError

FileName = str | os.PathLike[str]


@contextmanager
def replacing(path: FileName) -> Iterator[Path]:
    """Gives a draft to write, with the same ending. A reader sees all of it, or the file before."""
    target = Path(path).expanduser()
    draft = target.parent / f".{target.stem}.part{target.suffix}"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror or error})") from None
    finally:
        with suppress(OSError):
            draft.unlink()
