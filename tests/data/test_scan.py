import threading
from dataclasses import replace

import numpy as np
import pytest
import torch

import vidrec
from tests.helpers import number_of, numbered_frame, table
from vidrec.data.generated import generated_scenes, write_scenes
from vidrec.data.prefetch import prefetch
from vidrec.data.scan import Sampling, Scan
from vidrec.data.scenes import Scene, Thing, random_scene
from vidrec.features import Preprocessing
from vidrec.io.writer import write_video

FRAMES = Preprocessing((24, 32), (0, 0, 0), (1, 1, 1))
BIKES = [30, 76, 137, 187, 242]


def test_sampling():
    assert Sampling(2, 4).moments(75, 3).tolist() == [0.25, 0.75, 1.25, 1.75, 2.25, 2.75]
    assert Sampling(2, 4).moments(16, 0.8).tolist() == pytest.approx([0.1, 0.3, 0.5, 0.7])
    assert Sampling(2, 4).moments(1, 0.04).tolist() == [0.02]


def test_one_pass_serves_networks_of_frames_and_of_clips(tmp_path):
    write_video(tmp_path / "v.mp4", map(numbered_frame, range(40)), 20, {"bf": "3"})
    clips = replace(FRAMES, size=(12, 64), clip_length=8, clip_rate=10)
    found = [
        [[number_of(frame) for frame in clip] for clip in sample]
        for sample in Scan(tmp_path / "v.mp4", [FRAMES, clips], Sampling())
    ]
    assert found == [
        [[middle], [min(max(middle + 2 * step, 0), 39) for step in range(-4, 4)]]
        for middle in (5, 15, 25, 35)
    ]


def test_cuts_between_skipped_frames_are_placed_exactly(tmp_path):
    scenes = [
        replace(random_scene((), 0, size=(48, 64)), background=b) for b in ("rocket", "grass")
    ]
    lengths = [21, 13, 17, 14, 19, 20]
    frames = [
        scenes[shot % 2].render(n).frame
        for shot, length in enumerate(lengths)
        for n in range(length)
    ]
    options = {"x264-params": "scenecut=0:b-adapt=0:bframes=3:b-pyramid=none"}
    write_video(tmp_path / "v.mp4", frames, 25, options)
    assert vidrec.find_cuts(tmp_path / "v.mp4") == np.cumsum(lengths)[:-1].tolist()


@pytest.mark.parametrize(("name", "cuts"), [("bikes", BIKES), ("carphone", []), ("baby", [])])
def test_cuts_of_real_clips(real, name, cuts):
    path = real / f"clips/{name}.mp4"
    assert vidrec.find_cuts(path) == cuts
    scan = Scan(path, [FRAMES], Sampling())
    list(scan)
    assert scan.timeline.cuts.tolist() == vidrec.VideoReader(path).times[cuts].tolist()


def test_prefetch_keeps_order_passes_errors_on_and_leaves_no_thread():
    def failing():
        yield 1
        raise KeyError("inside")

    before = threading.active_count()
    assert list(prefetch((iter(range(n)) for n in range(6)), 3, 2)) == [
        item for n in range(6) for item in range(n)
    ]
    with pytest.raises(KeyError, match="inside"):
        list(prefetch([failing(), iter(range(1000))], 2, 2))
    assert threading.active_count() == before


def test_generated_flow_carries_each_frame_to_the_next():
    cat = Thing("cat", 0, 9, 0.25, (0.5, 0.5), velocity=(3 / 16, -1 / 16))  # 16 pixels a frame is 1
    scene = Scene("grass", (0.2, 0.1), pan=(1 / 16, 2 / 16), things=(cat,), length=9)
    now, then = scene.render(3), scene.render(4)
    assert now.flow[:, 0, 0].tolist() == [-1, -2]
    assert now.flow[:, now.masks[0]].unique(dim=1).tolist() == [[3], [-1]]
    y, x = torch.meshgrid(torch.arange(5, 187), torch.arange(5, 251), indexing="ij")
    to_x, to_y = x + now.flow[0, y, x].long(), y + now.flow[1, y, x].long()
    visible = now.masks[0, y, x] == then.masks[0, to_y, to_x]
    assert visible.float().mean() > 0.98
    assert (now.frame[:, y, x].int() - then.frame[:, to_y, to_x])[:, visible].abs().max() <= 1


def test_generated_tables_agree_with_the_pixels(tmp_path):
    scene = generated_scenes(1)[0]
    write_scenes(tmp_path, [scene])
    (tag,), boxes = table(tmp_path / "labels.csv"), table(tmp_path / "boxes.csv")
    reader = vidrec.VideoReader(tmp_path / tag["path"])
    shown = (reader.times > float(tag["start"]) - 1e-3) & (reader.times < float(tag["end"]) - 1e-3)
    assert [int(box["frame"]) for box in boxes] == shown.nonzero()[:, 0].tolist()
    number = int(boxes[0]["frame"])
    without = replace(scene, things=scene.things[:1]).render(number).frame
    rows, columns = (scene.render(number).frame != without).any(0).nonzero().T
    box = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    assert [int(boxes[0][key]) for key in ("x1", "y1", "x2", "y2")] == box
    assert vidrec.find_cuts(reader.path) == []
