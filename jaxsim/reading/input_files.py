"""Opens an input file, plain or gzipped."""

import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path

from jaxsim.errors import InputError, PastLimit
from jaxsim.files import open_file
from jaxsim.reading.limits import MAX_FILE_BYTES

GZIP_MAGIC = b"\x1f\x8b"
CHUNK = 1 << 20  # bytes; one read of the whole limit would reserve all of it


def read_bytes(path: Path) -> bytes:
    """Returns the whole content of a file, unzipped, if it is within the size limit."""
    chunks = []
    for chunk in read_chunks(path):
        chunks.append(chunk)
        if len(chunks) * CHUNK > MAX_FILE_BYTES:
            raise PastLimit(f"holds more than the limit of {MAX_FILE_BYTES >> 20} MB")
    return b"".join(chunks)


def read_chunks(path: Path, size: int = CHUNK) -> Iterator[bytes]:
    """Yields the content of a file in chunks of `size` bytes, unzipped if it is gzipped."""
    try:
        with open_file(path) as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == GZIP_MAGIC else file
            yield from iter(lambda: stream.read(size), b"")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"broken gzip data ({error})") from None
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror})") from None
