"""Opening a video file with PyAV, and turning its failures into errors that name the file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.stream import Disposition

from vidrec.errors import BadFileError

# FFmpeg "plays" these too, by rendering text or by opening other files.
_NOT_VIDEO = {"tty", "bin", "xbin", "adf", "idf", "concat", "hls", "dash", "sdp"}
# Before version 19, PyAV refuses a file whose tags are not UTF-8.
_OPEN_OPTIONS: dict[str, Any] = (
    {"metadata_errors": "ignore"} if int(av.__version__.partition(".")[0]) < 19 else {}
)


@contextmanager
def named_errors(path: Path, doing: str) -> Iterator[None]:
    try:
        yield
    except av.FFmpegError as error:
        raise BadFileError(path, f"{doing} ({error.strerror})") from None


def open_video(path: Path, threads: int = 0) -> tuple[InputContainer, av.VideoStream]:
    """The container and its main video stream. ``threads=0`` uses every core."""
    if not path.is_file():
        raise BadFileError(path, "no such file")
    if path.stat().st_size == 0:
        raise BadFileError(path, "the file is empty")
    with named_errors(path, "not a video, or cut off before its index"):
        container = av.open(
            f"file:{path}", container_options={"protocol_whitelist": "file"}, **_OPEN_OPTIONS
        )
    streams = [
        stream
        for stream in container.streams.video
        if not stream.disposition & Disposition.attached_pic and stream.codec_context is not None
    ]
    if container.format.name in _NOT_VIDEO or not streams:
        container.close()
        raise BadFileError(path, "holds no video")
    stream = max(streams, key=lambda s: s.codec_context.width * s.codec_context.height)
    stream.codec_context.thread_type = "AUTO"
    stream.codec_context.thread_count = threads
    return container, stream


def packets(container: InputContainer, stream: av.VideoStream) -> Iterator[av.Packet]:
    # An empty packet in mid-stream would tell the decoder that the video has ended.
    return (packet for packet in container.demux(stream) if packet.size)
