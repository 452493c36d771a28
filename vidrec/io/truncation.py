"""Tells a cut-off file from a short one, by the sizes that its container declares.

FFmpeg plays whatever is left of such a file without complaint. Frame counts and durations in
headers are too often wrong to judge by; byte counts are exact.
"""

import re
import struct
from pathlib import Path
from typing import BinaryIO

_PACKET_START = re.compile(rb"\0\0\x01[\xbb-\xef](..)", re.DOTALL)
_ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_EBML_PARENTS = (0x18538067, 0x1F43B675)  # segment and cluster: the elements that may be unsized


def is_truncated(path: Path, container_format: str) -> bool:
    check = _CHECKS.get(container_format.partition(",")[0])
    with path.open("rb") as file:
        return check is not None and check(file, path.stat().st_size)


def _mp4(file: BinaryIO, size: int) -> bool:
    offset = 0
    while offset + 16 <= size:
        file.seek(offset)
        length, kind, long_length = struct.unpack(">I4sQ", file.read(16))
        length = long_length if length == 1 else length
        if length < 8:  # 0 means "to the end"
            return False
        offset += length
        if offset > size or (offset == size and kind == b"moof"):
            return kind in (b"mdat", b"moof", b"moov")  # phones append trailers of their own
    return False


def _avi(file: BinaryIO, size: int) -> bool:
    offset = 0
    while offset + 8 <= size:
        file.seek(offset)
        kind, length = struct.unpack("<4sI", file.read(8))
        if kind != b"RIFF" or length == 0xFFFFFFFF:  # written to a pipe
            return False
        if offset + length > size:  # some writers count the 8 bytes of the header too
            return True
        offset += 8 + length + length % 2
    return False


def _matroska(file: BinaryIO, size: int) -> bool:
    def number() -> tuple[int, int]:
        first = file.read(1)
        width = 9 - first[0].bit_length() if first else 1
        return int.from_bytes(first + file.read(width - 1)), width

    while file.tell() < size:
        element, element_width = number()
        length, width = number()
        if element_width > 4 or width > 8:  # padding, not an element
            return False
        length &= (1 << 7 * width) - 1
        if element in _EBML_PARENTS and length == (1 << 7 * width) - 1:
            continue  # a live recording: walk the children
        if file.seek(length, 1) > size:
            return True
        if element == _EBML_PARENTS[0]:
            return False
    return False


def _gif(file: BinaryIO, size: int) -> bool:
    file.seek(max(size - 64, 0))
    return not file.read().rstrip(b"\0\r\n").endswith(b"\0;")


def _transport_stream(file: BinaryIO, size: int) -> bool:
    file.seek(max(size - 204, 0))
    tail = file.read()
    return b"G" not in (tail[-188:-187], tail[:1])  # the last packet starts with the sync byte


def _program_stream(file: BinaryIO, size: int) -> bool:
    file.seek(max(size - (1 << 17), 0))
    _, found, last_pack = file.read().rpartition(b"\0\0\1\xba")
    offset = 0
    while found and (packet := _PACKET_START.search(last_pack, offset)):
        offset = packet.end() + int.from_bytes(packet[1])
    return offset > len(last_pack)


def _flash(file: BinaryIO, size: int) -> bool:
    file.seek(size - 4)
    length = int.from_bytes(file.read(4))  # each tag is followed by its own length
    file.seek(max(size - 4 - length + 1, 0))
    return int.from_bytes(file.read(3)) + 11 != length


def _windows_media(file: BinaryIO, size: int) -> bool:
    _, found, properties = file.read(1 << 20).partition(_ASF_PROPERTIES)
    is_broadcast = not found or properties[72] & 1  # then the size is not filled in
    return not is_broadcast and int.from_bytes(properties[24:32], "little") > size


def _ogg(file: BinaryIO, size: int) -> bool:
    file.seek(max(size - (1 << 16), 0))
    page = file.read().rpartition(b"OggS\0")[2]
    pieces = page[21] if len(page) > 21 else 0
    return 22 + pieces + sum(page[22 : 22 + pieces]) > len(page)


_CHECKS = {
    "flv": _flash,
    "asf": _windows_media,
    "ogg": _ogg,
    "mpeg": _program_stream,
    "mov": _mp4,
    "avi": _avi,
    "matroska": _matroska,
    "gif": _gif,
    "mpegts": _transport_stream,
}
