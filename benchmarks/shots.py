"""Shot detection, file to list of cuts, against PySceneDetect. Both decode on the CPU."""

from collections.abc import Iterator
from functools import partial
from itertools import accumulate
from pathlib import Path
from random import Random

import scenedetect

import vidrec
from benchmarks import footage
from benchmarks.timing import Options, Row, row, take_turns
from vidrec.data.layouts.actions import read_hmdb
from vidrec.data.samples import DataSettings
from vidrec.io.writer import write_video

# The first is the one that its documentation starts with; the second is its fastest.
_DETECTORS = ("ContentDetector", "HistogramDetector")


def run(options: Options) -> Iterator[Row]:
    for case, path, truth, is_target in _cases(options):
        sides = [partial(vidrec.find_cuts, path), *(partial(_peer, path, d) for d in _DETECTORS)]
        ours, *peers = take_turns(sides, 1 if options.quick else 5)
        for detector, peer in zip(_DETECTORS, peers, strict=True):
            yield row(
                case,
                f"PySceneDetect {detector}",
                ours.warm,
                peer.warm,
                not is_target,
                ours_first_s=ours.first,
                peer_first_s=peer.first,
                **_quality("ours", ours.result, truth),
                **_quality("peer", peer.result, truth),
            )


def _cases(options: Options) -> Iterator[tuple[str, Path, list[int] | None, bool]]:
    if options.input:
        yield options.input.name, options.input, None, True
        return
    count = 2 if options.quick else 10
    cuts = [footage.SHOT_FRAMES * shot for shot in range(1, count)]
    yield f"{6 * count} s of generated 720p", footage.shots(count), cuts, True
    if bikes := options.real_data("clips/bikes.mp4"):
        yield "bikes.mp4, 640x272", bikes, [30, 76, 137, 187, 242], True
    if root := options.real_data("jhmdb"):
        paths = [s.path for s in read_hmdb(root, DataSettings(layout="hmdb")) if s.split == "test"]
        clips = [vidrec.VideoReader(p, (240, 320)) for p in Random(0).sample(paths, len(paths))]
        joined = options.scratch / "joined.mp4"
        write_video(joined, (frame for clip in clips for frame in clip[:]), 30, {"crf": "23"})
        cuts = list(accumulate(map(len, clips)))[:-1]
        yield "J-HMDB test clips joined, 320x240", joined, cuts, False


def _peer(path: Path, detector: str) -> list[int]:
    scenes = scenedetect.detect(str(path), getattr(scenedetect, detector)())
    return [start.frame_num for start, _ in scenes[1:]]


def _quality(side: str, found: list[int], truth: list[int] | None) -> dict[str, float]:
    if truth is None:
        return {f"{side}_cuts": len(found)}
    return {f"{side}_f1": 2 * len(set(found) & set(truth)) / (len(found) + len(truth))}
