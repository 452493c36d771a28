"""Frames of a video file by number, with seeks that are checked against the index."""

import ctypes
import os
from collections.abc import Collection, Iterator
from itertools import chain
from pathlib import Path
from typing import Any
from weakref import WeakSet

import av
import numpy as np

from vidrec.errors import BadFileError
from vidrec.io.container import named_errors, open_video, packets
from vidrec.io.index import VideoIndex, key_mark, read_index

Numbered = Iterator[tuple[int, av.VideoFrame]]
_STRETCH = 24, 1000  # least and most packets that are held to decode apart
_TAIL = 2  # packets
_SEEK_COST = 8  # frames that decode in the time of one seek


class VideoFile:
    """A video file as a source of frames. It keeps one decoder open between calls of ``read``."""

    def __init__(self, path: Path, threads: int = 0) -> None:
        self.path, self._threads = path, threads
        self._index = index = read_index(path, threads)
        self.times, self.duration = index.times, index.duration
        self.orientation, self.pixel_aspect = index.orientation, index.pixel_aspect
        self.size = index.orientation.turn(index.stored_size)
        self._idle: list[_Cursor] = []

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_idle": []}

    def read(self, numbers: Collection[int]) -> Numbered:
        """The frames with these rising numbers."""
        try:
            cursor = self._idle.pop()  # taken out, so that two threads never share one
        except IndexError:
            cursor = None
        if cursor is None or cursor.process != os.getpid():
            cursor = _Cursor(self.path, self._index, self._threads)
        for number in numbers:
            yield number, cursor.frame(number)
        self._idle = [cursor]

    def skim(self, wanted: Collection[int]) -> Numbered:
        """One pass that gives the ``wanted`` frames, and all others that cannot be skipped."""
        return _Cursor(self.path, self._index, self._threads).skim(wanted)

    def rough_stretches(self) -> Iterator[Numbered]:
        """The video in consecutive stretches, which separate threads may decode at once.

        That keeps cores busier than one threaded decoder does. Frames are not deblocked, and those
        that no other refers to are left out: the rest are good enough for histograms.
        """
        index = self._index
        container, stream = open_video(self.path, threads=1)
        with container, named_errors(self.path, "the video is damaged"):
            codec, extradata = stream.codec_context.name, stream.codec_context.extradata
            longest = np.diff(index.keys, prepend=0, append=len(index.times)).max()
            splits = codec in ("h264", "hevc") and longest <= _STRETCH[1]
            if index.key_by_mark is not None or not splits:
                yield self.skim([0, len(index.times) - 1])
                return
            stretch: list[av.Packet] = []
            for packet in packets(container, stream):
                if packet.is_keyframe and len(stretch) >= _STRETCH[0]:
                    yield self._decode_roughly(codec, extradata, stretch)
                    stretch = []
                stretch.append(packet)
            yield self._decode_roughly(codec, extradata, stretch)

    def _decode_roughly(
        self, codec: str, extradata: bytes | None, stretch: list[av.Packet]
    ) -> Numbered:
        decoder: Any = av.CodecContext.create(codec, "r")
        decoder.extradata, decoder.thread_count = extradata, 1
        decoder.options = {"skip_loop_filter": "all"}
        with named_errors(self.path, "the video is damaged"):
            for place, packet in enumerate([*stretch, None]):
                # Encoders put keys at cuts, so the frames just before one are worth having.
                decoder.skip_frame = "NONREF" if place < len(stretch) - _TAIL else "DEFAULT"
                for frame in decoder.decode(packet):
                    yield _number_by_stamp(self.path, self._index, frame), frame


class _Cursor:
    _next: int  # the number of the frame that `_frames` gives next

    def __init__(self, path: Path, index: VideoIndex, threads: int) -> None:
        self.process = os.getpid()
        self._path, self._index, self._threads = path, index, threads
        self._rewind()
        _LIVE.add(self)

    def frame(self, number: int) -> av.VideoFrame:
        keys = self._index.keys
        key = int(np.searchsorted(keys, number, "right")) - 1
        if number < self._next or (key >= 0 and keys[key] > self._next + _SEEK_COST):
            self._seek(key, number)
        for found, frame in self._frames:
            self._next = found + 1
            if found == number:
                return frame
            if found > number:
                break
        raise self._missing(number)

    def skim(self, wanted: Collection[int]) -> Numbered:
        codec = self._stream.codec_context
        skips = self._index.key_by_mark is None and codec.name == "h264"
        needed = set(self._index.stamps[list(wanted)].tolist()) if skips else None
        missing = set(wanted)
        for number, frame in _decode(self._path, self._index, self._stream, 0, needed):
            missing.discard(number)
            yield number, frame
        if missing:
            raise self._missing(min(missing))

    def _missing(self, number: int) -> BadFileError:
        return BadFileError(self._path, f"the video is damaged: frame {number} does not decode")

    def _rewind(self) -> None:
        self._container, self._stream = open_video(self._path, self._threads)
        self._frames = _decode(self._path, self._index, self._stream, 0)
        self._next = 0

    def _seek(self, key: int, number: int) -> None:
        # Some containers land late, so step back ever further until the frame lies ahead.
        step = 1
        while key >= 0 and self._index.keys[key] > 0:
            try:
                target = int(self._index.stamps[self._index.keys[key]])
                self._container.seek(target, stream=self._stream)
                frames = _decode(self._path, self._index, self._stream, None)
                landing = next(frames, None)
            except (av.FFmpegError, BadFileError):
                break
            if landing is not None and landing[0] <= number:
                self._frames, self._next = chain([landing], frames), landing[0]
                return
            key, step = key - step, step * 2
        self._rewind()


def _decode(
    path: Path,
    index: VideoIndex,
    stream: av.VideoStream,
    number: int | None,
    needed: set[int] | None = None,
) -> Numbered:
    """Frames from the stream's position on. After a seek, ``number`` is unknown until a key."""
    assert isinstance(stream.container, av.container.InputContainer)
    started = False
    with named_errors(path, "the video is damaged"):
        for packet in chain(packets(stream.container, stream), [None]):
            if needed is not None and packet is not None:
                stream.codec_context.skip_frame = "DEFAULT" if packet.pts in needed else "NONREF"
            try:
                frames = stream.decode(packet)
            except av.InvalidDataError:
                if started:
                    raise
                continue  # packets before the first key
            for frame in frames:
                if number is None and not frame.key_frame:
                    continue
                if index.key_by_mark is None:
                    number = _number_by_stamp(path, index, frame)
                elif number is None:
                    number = index.key_by_mark.get(key_mark(frame))
                if number is not None:
                    started = True
                    yield number, frame
                    number += 1


def _number_by_stamp(path: Path, index: VideoIndex, frame: av.VideoFrame) -> int:
    number = min(int(index.stamps.searchsorted(frame.pts or 0)), len(index.stamps) - 1)
    if index.stamps[number] != frame.pts:
        raise BadFileError(path, "the video is damaged: its frames and its index disagree")
    return number


def _keep_inherited_decoders() -> None:
    # Freeing a decoder waits for its threads, which a forked child does not have.
    for cursor in list(_LIVE):
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(cursor))


_LIVE: WeakSet[_Cursor] = WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_keep_inherited_decoders)
