"""Reads TFRecord files, in which each record is a length and its bytes, each with a checksum."""

import re
import struct
from pathlib import Path
from typing import BinaryIO

from jaxsim.errors import InputError, PastLimit, needing_extra
from jaxsim.files import open_file
from jaxsim.reading.limits import MAX_FILE_BYTES

HEADER, FOOTER = struct.Struct("<QI"), struct.Struct("<I")
# Where a header may start: a length that is above 0 and within the limit, then a checksum.
LIKE_HEADER = re.compile(rb"(?=(?!\0{4})...[\0-\x10]\0{4}(?!\0{4}))", re.DOTALL)
CHUNK = 1 << 16  # bytes
SEARCHED = 16 << 20  # bytes after a damaged header; a scene takes about one megabyte


def compute_checksum(content: bytes) -> int:
    """Returns the masked CRC-32C that the format stores."""
    with needing_extra("logs"):
        import google_crc32c

    crc = google_crc32c.value(content)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def list_offsets(path: Path) -> list[int]:
    """Returns where each record starts, whether it is whole or not."""
    offsets: list[int] = []
    try:
        with open_file(path) as file:
            offset, size = 0, path.stat().st_size
            while offset < size or not offsets:
                offsets.append(offset)
                file.seek(offset)
                if (length := _read_length(file.read(HEADER.size))) is None:
                    offset = _find_header(file, offset + 1) or size
                else:
                    offset += HEADER.size + length + FOOTER.size
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror})") from None
    return offsets


def read_record(path: Path, offset: int) -> bytes:
    """Returns the record that starts at `offset`, if it is whole."""
    with open_file(path) as file:
        file.seek(offset)
        if not (header := file.read(HEADER.size)):
            raise InputError("the file is empty")
        if (length := _read_length(header)) is None:
            if offset:
                raise InputError(f"the file is cut or damaged at byte {offset:,}")
            raise InputError("it is no TFRecord file, is a compressed one, or has a damaged start")
        if length > MAX_FILE_BYTES:
            raise PastLimit(f"a record holds more than the limit of {MAX_FILE_BYTES >> 20} MB")
        content, footer = file.read(length), file.read(FOOTER.size)
    if len(footer) < FOOTER.size:
        raise InputError(f"the file is cut short, inside the record at byte {offset:,}")
    if FOOTER.unpack(footer)[0] != compute_checksum(content):
        raise InputError(f"the record at byte {offset:,} is damaged: its checksum is wrong")
    return content


def _read_length(header: bytes) -> int | None:
    if len(header) < HEADER.size:
        return None
    length, checksum = HEADER.unpack(header)
    return length if checksum == compute_checksum(header[:8]) else None


def _find_header(file: BinaryIO, start: int) -> int | None:
    """Returns the offset of the next sound header, so that a damaged one hides no other record."""
    for offset in range(start, start + SEARCHED, CHUNK):
        file.seek(offset)
        content = file.read(CHUNK + HEADER.size)
        for match in LIKE_HEADER.finditer(content):
            if _read_length(content[match.start() : match.start() + HEADER.size]) is not None:
                return offset + match.start()
    return None
