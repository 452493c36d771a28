"""``vidrec predict experiment=magnify``, whole process, against pyeulervid with the same encoder.

pyeulervid only magnifies. vidrec also watches the camera, finds cuts, and measures the spectrum.
"""

from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from tempfile import mkdtemp

from benchmarks import footage
from benchmarks.timing import Options, Process, Row, row, run_module
from vidrec import VideoReader
from vidrec.io.writer import write_video

_LOW, _HIGH, _ALPHA = 0.4, 3.0, 10
# Its command line streams. Its `process` holds the clip, so it gets one that fits in memory.
_SIZES = {"stream": (544, 960), "whole": (192, 336)}
# It asks for Python 3.12, Streamlit and a second OpenCV, but magnifies without them.
_INSTALL = "pip install --no-deps --ignore-requires-python pyeulervid loguru"


def run(options: Options) -> Iterator[Row]:
    if find_spec("pyevm") is None:
        print(f"Skipped magnify_file, which needs its peer: {_INSTALL}")
        return
    for mode, size in _SIZES.items():
        clip = _minute(size, options)
        first = _ours(clip, options)  # compiles, unless torch's cache has the kernels
        arguments = clip, options.scratch / "peer.mp4", mode, options.device, _LOW, _HIGH, _ALPHA
        peer = run_module("benchmarks.peers.pyeulervid_file", *arguments)
        ours = _ours(clip, options)
        case = f"{VideoReader(clip).duration:.0f} s of {size[1]}x{size[0]}"
        yield row(
            case,
            "pyeulervid, streaming" if mode == "stream" else "pyeulervid, the whole clip at once",
            ours.seconds,
            peer.seconds,
            options.quick,
            ours_first_s=first.seconds,
            ours_peak_mb=ours.peak_mb,
            peer_peak_mb=peer.peak_mb,
            memory_ratio=peer.peak_mb / ours.peak_mb,
        )
        if mode == "stream":
            long = _ours(footage.repeat(clip, 10, options.scratch / "long.mp4"), options)
            yield row(
                f"ten times {case}",
                "vidrec on the short clip, ten times",
                long.seconds,
                10 * ours.seconds,
                options.quick,
                ours_peak_mb=long.peak_mb,
                ours_peak_mb_at_a_tenth=ours.peak_mb,
                memory_growth=long.peak_mb / ours.peak_mb - 1,
            )


def _minute(size: tuple[int, int], options: Options) -> Path:
    """A minute of one short clip played over and over, or a second of it for a quick run."""
    source = options.input or options.real_data("clips/baby.mp4") or footage.shots(1)
    reader, once = VideoReader(source, size), options.scratch / "once.mp4"
    count = min(len(reader), footage.FPS * (1 if options.quick else 10))
    write_video(once, reader.stream(range(count)), footage.FPS, {"preset": "veryfast"})
    times = 1 if options.quick else round(60 * footage.FPS / count)
    return footage.repeat(once, times, options.scratch / f"{size[0]}.mp4")


def _ours(clip: Path, options: Options) -> Process:
    settings = f"model.band=[{_LOW},{_HIGH}]", f"model.alpha={_ALPHA}", *options.overrides()
    paths = f"input={clip}", f"out={mkdtemp(dir=options.scratch)}"
    return run_module(
        "vidrec", "predict", "experiment=magnify", "magnifier=motion", *paths, *settings
    )
