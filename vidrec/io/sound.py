"""Carrying a video's sound over to a result, without encoding it again."""

from collections.abc import Iterator
from fractions import Fraction
from heapq import merge
from pathlib import Path
from typing import Any

import av

from vidrec.errors import BadFileError
from vidrec.io.container import named_errors, open_video
from vidrec.io.files import atomic

_PLAY_IN_MP4 = ("aac", "ac3", "alac", "eac3", "flac", "mp2", "mp3", "opus")


def copy_sound(source: Path, video: Path) -> None:
    """Add the sound of ``source``, if it has any, to an MP4 file that starts at its first frame.

    Raises:
        BadFileError: The sound cannot be copied. ``video`` is then left as it was.
    """
    original, first = open_video(source)
    with original:
        tracks = list(original.streams.audio)
        if not tracks:
            return
        for track in tracks:
            name = track.codec_context.codec.canonical_name if track.codec_context else "unknown"
            if name not in _PLAY_IN_MP4:
                raise BadFileError(source, f"its {name} sound does not play in an MP4 file")
        start = (first.start_time or 0) * (first.time_base or Fraction(0))
        silent, pictures = open_video(video)
        with (
            named_errors(source, "its sound cannot be copied"),
            atomic(video) as partial,
            silent,
            av.open(f"file:{partial}", "w") as joined,
        ):
            streams: list[Any] = [pictures, *tracks]
            copies = {stream: joined.add_stream_from_template(stream) for stream in streams}
            both = _from(silent.demux(pictures), Fraction(0)), _from(original.demux(*tracks), start)
            for packet in merge(*both, key=lambda packet: packet.dts * packet.time_base):
                packet.stream = copies[packet.stream]
                joined.mux(packet)


def _from(packets: Iterator[Any], start: Fraction) -> Iterator[Any]:
    """The packets that have a time, counted from ``start`` seconds."""
    for packet in packets:
        if packet.size and packet.dts is not None and packet.pts is not None:
            shift = round(start / packet.time_base)
            packet.pts, packet.dts = packet.pts - shift, packet.dts - shift
            yield packet
