"""The index of a video file: which frames decode, when each shows, and where a seek may land."""

import zlib
from array import array
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import numpy as np

from vidrec.errors import BadFileError
from vidrec.io.container import named_errors, open_video, packets
from vidrec.io.files import stamp
from vidrec.io.scale import Orientation
from vidrec.io.truncation import is_truncated

# Here one packet is one frame and carries its time, so the index needs no decoding.
_TIMED_FORMATS = ("mov", "matroska", "mpegts", "flv")
_TIMED_CODECS = ("h264", "hevc", "vp9", "av1")
_INTRA_CODECS = ("mjpeg", "prores", "dnxhd", "dvvideo", "rawvideo", "huffyuv", "ffv1")
_NO_STAMP = np.iinfo(np.int64).min
_RESTART = 20  # frames: a stamp this far out of place is no B-frame, but a clock that restarted
_KEY_SPACING = 8  # frames between the checksummed keys of a decoded index
_CUT_OFF = "the file is cut off: it ends in the middle of its data"


@dataclass(frozen=True)
class VideoIndex:
    stamps: np.ndarray  # (T,) each frame's timestamp as the decoder gives it
    times: np.ndarray  # (T,) seconds from the first frame, rising
    duration: float
    keys: np.ndarray  # the frames that decoding can start from, rising
    # None where timestamps identify frames. Elsewhere frames are counted from a key, which a
    # seek recognises by its timestamp and checksum.
    key_by_mark: dict[tuple[int | None, int], int] | None
    stored_size: tuple[int, int]  # height, width
    orientation: Orientation
    pixel_aspect: Fraction  # width over height, upright


# A job opens each file more than once, and some indexes cost a whole pass of decoding.
_RECENT: OrderedDict[str, VideoIndex] = OrderedDict()
_MOST_RECENT = 1024


def read_index(path: Path, threads: int = 0) -> VideoIndex:
    key = stamp(path)
    index = _RECENT.pop(key, None)
    if index is None:
        with named_errors(path, "the video is damaged"):
            index = _from_packets(path) or _by_decoding(path, threads)
    _RECENT[key] = index
    if len(_RECENT) > _MOST_RECENT:
        _RECENT.popitem(last=False)
    return index


def key_mark(frame: av.VideoFrame) -> tuple[int | None, int]:
    return frame.pts, zlib.crc32(frame.to_ndarray(width=32, height=32, format="gray").tobytes())


def _from_packets(path: Path) -> VideoIndex | None:
    """The index from one pass over the packets, or None where they may not match the frames."""
    container, stream = open_video(path, threads=1)
    with container:
        if is_truncated(path, container.format.name):
            raise BadFileError(path, _CUT_OFF)
        codec = stream.codec_context.codec.canonical_name
        timed = container.format.name.startswith(_TIMED_FORMATS) and codec in _TIMED_CODECS
        if not timed and codec not in _INTRA_CODECS:
            return None
        listed, key_stamps, last_length = array("q"), array("q"), 0
        for packet in packets(container, stream):
            if packet.pts is None or packet.is_corrupt:
                return None
            if not packet.is_discard:  # a trimmed MP4 holds frames that are never shown
                listed.append(packet.pts)
                last_length = packet.duration or 0
                if packet.is_keyframe:
                    key_stamps.append(packet.pts)
        stamps, first = np.sort(listed), _first_frame(path)
        if first is None or first.interlaced_frame or not _is_reordering(np.array(listed)):
            return None  # an interlaced frame may come as two packets
        if stamps[0] != first.pts:  # leading frames that refer to a picture that was cut away
            return None
        keys = np.searchsorted(stamps, np.sort(key_stamps))
        return _index(stream, first, stamps, stamps, last_length, keys, None)


def _first_frame(path: Path) -> av.VideoFrame | None:
    container, stream = open_video(path, threads=1)
    with container, suppress(av.InvalidDataError):
        return next(container.decode(stream), None)
    return None


def _by_decoding(path: Path, threads: int) -> VideoIndex:
    container, stream = open_video(path, threads)
    listed, keys, first, last = array("q"), [-_KEY_SPACING], None, None
    key_by_mark: dict[tuple[int | None, int], int] = {}
    repeated, cut_off = set(), False
    with container:
        for packet in chain(packets(container, stream), [None]):
            cut_off = cut_off if packet is None else packet.is_corrupt
            try:
                frames = stream.decode(packet)
            except av.InvalidDataError:
                if listed:
                    raise
                continue  # a broadcast may be joined between two keys
            for last in frames:
                first = first or last
                if last.key_frame and last.pts is not None:
                    mark = key_mark(last)
                    if key_by_mark.setdefault(mark, len(listed)) != len(listed):
                        repeated.add(mark)
                    elif len(listed) - keys[-1] >= _KEY_SPACING:
                        keys.append(len(listed))
                listed.append(_NO_STAMP if last.pts is None else last.pts)
        if first is None or last is None:
            raise BadFileError(path, "no frame of the video decodes")
        if cut_off or last.is_corrupt:
            raise BadFileError(path, _CUT_OFF)
        stamps = np.array(listed)
        unique = {mark: key for mark, key in key_by_mark.items() if mark not in repeated}
        starts = np.intersect1d(keys, list(unique.values())).astype(np.int64)
        return _index(stream, first, stamps, _rising(stamps, stream), last.duration, starts, unique)


def _is_reordering(stamps: np.ndarray) -> bool:
    """Whether the timestamps are all there, distinct, and out of order only as B-frames are."""
    order = np.argsort(stamps)
    return bool(
        len(stamps)
        and stamps[order[0]] != _NO_STAMP
        and np.diff(stamps[order]).all()
        and np.abs(order - np.arange(len(order))).max() <= _RESTART
    )


def _rising(stamps: np.ndarray, stream: av.VideoStream) -> np.ndarray:
    """Display times in ticks. Frames leave the decoder in order even where their stamps do not."""
    if _is_reordering(stamps):
        return np.sort(stamps)
    step, offset = _nominal_step(stream), 0.0
    ticks: list[float] = []
    for given in stamps.tolist():
        expected = ticks[-1] + step if ticks else 0.0
        if given != _NO_STAMP and (not ticks or given + offset < expected - _RESTART * step):
            offset = expected - given
        ticks.append(expected if given == _NO_STAMP else given + offset)
    ticks.sort()
    for number in reversed(range(len(ticks) - 1)):
        if ticks[number] >= ticks[number + 1]:  # MPEG gives a frame the stamp of the next one
            ticks[number] = ticks[number + 1] - step
    return np.array(ticks)


def _nominal_step(stream: av.VideoStream) -> float:
    return 1 / (float(stream.guessed_rate or 25) * float(stream.time_base or 1))


def _index(
    stream: av.VideoStream,
    first: av.VideoFrame,
    stamps: np.ndarray,
    ticks: np.ndarray,
    last_length: int | None,
    keys: np.ndarray,
    key_by_mark: dict[tuple[int | None, int], int] | None,
) -> VideoIndex:
    tick = float(stream.time_base or 1)
    times = (ticks - ticks[0]) * tick
    last_step = last_length or (ticks[-1] - ticks[-2] if len(ticks) > 1 else _nominal_step(stream))
    duration = float(times[-1] + last_step * tick)
    size, orientation = (first.height, first.width), Orientation.of(first)
    stored = stream.sample_aspect_ratio or 1
    aspect = Fraction(stored.numerator, stored.denominator) ** (-1 if orientation.transpose else 1)
    return VideoIndex(stamps, times, duration, keys, key_by_mark, size, orientation, aspect)
