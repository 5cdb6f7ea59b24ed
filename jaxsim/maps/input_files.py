"""Opens an input file, plain or gzipped, and names it in errors."""

import gzip
import os
import stat
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from jaxsim.errors import InputError
from jaxsim.files import FileName
from jaxsim.maps.limits import MAX_FILE_BYTES

GZIP_MAGIC = b"\x1f\x8b"
CHUNK = 1 << 20  # bytes; one read of the whole limit would reserve all of it
LONGEST_MESSAGE = 800  # characters


class FileError(InputError):
    """An `InputError` that already names the file at fault."""

    @classmethod
    def about(cls, file: FileName, cause: object) -> "FileError":
        """One short line, whatever the cause quotes from the file."""
        line, half = " ".join(f"{file}: {cause}".splitlines()), LONGEST_MESSAGE // 2
        return cls(line if len(line) <= LONGEST_MESSAGE else f"{line[:half]} … {line[-half:]}")


@contextmanager
def blaming(file: FileName | None) -> Iterator[None]:
    """Put the file's name before any `InputError` that names no file yet."""
    try:
        yield
    except InputError as error:
        if file is None or isinstance(error, FileError):
            raise
        raise FileError.about(file, error) from None


def as_path(name: FileName) -> Path:
    if not isinstance(name, str | os.PathLike):
        raise InputError(f"a file is given by its path, not by a {type(name).__name__}")
    if name == "":
        raise InputError("the name of a file is empty")
    try:
        return Path(name).expanduser()
    except (RuntimeError, ValueError):  # "~name" is no user's home, so it is a file's name
        return Path(name)


def as_paths(names: FileName | Sequence[FileName]) -> list[Path]:
    """The paths of a list of files. A single path counts as a list of one."""
    if isinstance(names, str) or not isinstance(names, Sequence):
        return [as_path(names)]
    return [as_path(name) for name in names]


def read_bytes(path: Path) -> bytes:
    """All of a file, unzipped."""
    chunks = []
    for chunk in read_chunks(path):
        chunks.append(chunk)
        if len(chunks) * CHUNK > MAX_FILE_BYTES:
            raise InputError(f"holds more than the limit of {MAX_FILE_BYTES >> 20} MB")
    return b"".join(chunks)


def read_chunks(path: Path) -> Iterator[bytes]:
    try:
        # A pipe or a device may never end, or never begin.
        if stat.S_ISREG(mode := path.stat().st_mode):
            with path.open("rb") as file:
                stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == GZIP_MAGIC else file
                yield from iter(lambda: stream.read(CHUNK), b"")
            return
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"broken gzip data ({error})") from None
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror})") from None
    except ValueError as error:  # a name that the file system cannot spell
        raise InputError(f"cannot be read ({error})") from None
    raise InputError(f"is a {'folder' if stat.S_ISDIR(mode) else 'pipe or a device'}, not a file")
