"""Reads TFRecord files, in which each record is a length and its bytes, each with a checksum."""

import struct
from pathlib import Path

from jaxsim.errors import InputError, PastLimit, needing_extra
from jaxsim.files import open_file
from jaxsim.reading.limits import MAX_FILE_BYTES

HEADER, FOOTER = struct.Struct("<QI"), struct.Struct("<I")


def compute_checksum(content: bytes) -> int:
    """Returns the masked CRC-32C that the format stores."""
    with needing_extra("logs"):
        import google_crc32c

    crc = google_crc32c.value(content)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def list_offsets(path: Path) -> list[int]:
    """Returns where each record starts. A damaged header is the last, since it hides the next."""
    offsets, offset, size = [], 0, path.stat().st_size
    with open_file(path) as file:
        while offset < size or not offsets:
            offsets.append(offset)
            file.seek(offset)
            if (length := _read_length(file.read(HEADER.size))) is None:
                break
            offset += HEADER.size + length + FOOTER.size
    return offsets


def read_record(path: Path, offset: int) -> bytes:
    """Returns the record that starts at `offset`, if it is whole."""
    with open_file(path) as file:
        file.seek(offset)
        if not (header := file.read(HEADER.size)):
            raise InputError("the file is empty")
        if (length := _read_length(header)) is None:
            if offset:
                raise InputError(f"the file is cut or damaged at byte {offset:,}, and ends there")
            raise InputError("it is no TFRecord file, or is a compressed one")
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
