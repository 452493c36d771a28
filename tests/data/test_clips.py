import shutil

import pytest
import torch
from PIL import Image

from tests.helpers import sliding_frames, write_pictures
from vidrec import InputError
from vidrec.data.clip_sets import read_clips
from vidrec.data.samples import DataSettings
from vidrec.io.cache import Cache
from vidrec.io.flo import write_flo

FRAMES = sliding_frames(11, size=(12, 16))
LEFT = (torch.arange(16) == torch.arange(11)[:, None, None]).expand(11, 12, 16)  # column n at n
RIGHT = (torch.arange(16) == 15).expand(11, 12, 16)


def clips(layout, root=None, truth="masks", **settings):
    found = read_clips(DataSettings(layout=layout, root=root, **settings), truth, Cache())
    return {clip.name: clip for clip in found}


def truth_of(clip):
    return torch.stack(list(clip.read_truth()))


@pytest.fixture
def davis(tmp_path):
    root = tmp_path / "DAVIS"
    (root / "ImageSets/480p").mkdir(parents=True)
    for name, part in (("bear", "train"), ("cow", "val")):
        write_pictures(root / "JPEGImages/480p" / name, FRAMES, "{:05}.jpg")
        write_pictures(root / "Annotations/480p" / name, LEFT)
        line = "/JPEGImages/480p/{0}/{1:05}.jpg /Annotations/480p/{0}/{1:05}.png \r\n"
        lines = "".join(line.format(name, number) for number in range(11))
        (root / f"ImageSets/480p/{part}.txt").write_text(lines)
    return root


def test_davis_2016(davis):
    assert list(clips("davis", davis.parent)) == ["cow"]
    assert list(clips("davis", davis, subset="trainval")) == ["bear", "cow"]
    (bear,) = clips("davis", davis, subset="all", sequences="bear").values()
    assert bear.check() == (12, 16)
    assert torch.equal(truth_of(bear), LEFT)
    with pytest.raises(InputError, match="Did you mean 'cow'"):
        clips("davis", davis, sequences=["cows"])
    (davis / "ImageSets/480p/val.txt").unlink()
    with pytest.raises(InputError, match=r"no val\.txt.*data\.subset=train"):
        clips("davis", davis)


def test_davis_2017_merges_objects(davis):
    shutil.rmtree(davis / "ImageSets/480p")
    (davis / "ImageSets/2017").mkdir()
    (davis / "ImageSets/2017/val.txt").write_text("cow\nghost\n\n")
    for number, labels in enumerate(LEFT.byte() + 2 * RIGHT.byte()):
        picture = Image.fromarray(labels.numpy())
        picture.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
        picture.save(davis / f"Annotations/480p/cow/{number:05}.png")
    found = clips("davis", davis)
    assert torch.equal(truth_of(found["cow"]), LEFT | RIGHT)
    with pytest.raises(InputError, match="ghost: no frames"):
        found["ghost"].check()


def test_missing_and_wrongly_sized_masks_are_named(davis):
    (davis / "Annotations/480p/cow/00004.png").unlink()
    write_pictures(davis / "Annotations/480p/bear", LEFT[:1, :6])
    found = clips("davis", davis, subset="all")
    with pytest.raises(InputError, match=r"missing: .*cow/00004\.png"):
        found["cow"].check()
    with pytest.raises(InputError, match=r"bear/00000\.png: 16x6, but the first frame is 16x12"):
        found["bear"].check()


def test_segtrack_1_pairs_differently_named_masks_in_order(tmp_path):
    root = tmp_path / "SegTrack"
    write_pictures(root / "girl", FRAMES, "5117-8_701{:02}.bmp")
    write_pictures(root / "girl/ground-truth", LEFT, "{}.bmp")
    write_pictures(root / "penguin", FRAMES, "penguin_{:05}.bmp")
    write_pictures(root / "penguin/ground_truth", LEFT, "penguin_{:05}.png")
    write_pictures(root / "unmarked", FRAMES)
    found = clips("segtrack", tmp_path)
    for name in ("girl", "penguin"):
        assert torch.equal(torch.stack(list(found[name].read_frames())), FRAMES)
        assert torch.equal(truth_of(found[name]), LEFT)
    (root / "girl/ground-truth/3.bmp").unlink()
    for name in ("girl", "unmarked"):
        with pytest.raises(InputError, match=f"missing: .*{name}/ground-truth"):
            clips("segtrack", root)[name].check()


def test_segtrack_2_merges_objects(tmp_path):
    for name in ("cheetah", "frog"):
        write_pictures(tmp_path / "JPEGImages" / name, FRAMES, "f_{:04}.bmp")
    write_pictures(tmp_path / "GroundTruth/frog", LEFT, "f_{:04}.png")
    write_pictures(tmp_path / "GroundTruth/cheetah/1", LEFT, "f_{:04}.bmp")
    write_pictures(tmp_path / "GroundTruth/cheetah/2", RIGHT, "f_{:04}.png")
    found = clips("segtrack", tmp_path)
    assert torch.equal(truth_of(found["frog"]), LEFT)
    assert torch.equal(truth_of(found["cheetah"]), LEFT | RIGHT)


def test_middlebury_tells_unpublished_flow_from_missing_flow(tmp_path, caplog):
    for name in ("Venus", "Urban3", "Beanbags"):
        write_pictures(tmp_path / "other-data" / name, FRAMES[:2], "frame1{}.png")
    write_flo(tmp_path / "other-gt-flow/Venus/flow10.flo", torch.ones(2, 12, 16))
    found = clips("middlebury", tmp_path, "flow")
    assert list(found) == ["Urban3", "Venus"]
    assert "Beanbags" in caplog.text
    assert found["Venus"].check() == (12, 16)
    with pytest.raises(InputError, match=r"missing: .*Urban3/flow10\.flo"):
        found["Urban3"].check()


def test_generated_flow_carries_one_frame_onto_the_next():
    for clip in clips("generated", truth="flow", videos=3).values():
        first, second = (frame.float() for frame in clip.read_frames())
        (flow,) = clip.read_truth()
        grid = torch.stack(torch.meshgrid(torch.arange(256), torch.arange(192), indexing="xy"))
        grid = (grid + flow + 0.5).permute(1, 2, 0) / torch.tensor([128, 96]) - 1
        back = torch.nn.functional.grid_sample(second[None], grid[None], align_corners=False)[0]
        assert (back - first).abs().median() < 0.5 * (second - first).abs().median()


def test_a_generated_thing_is_always_there_and_moving(davis):
    for clip in clips("generated", videos=2).values():
        masks = truth_of(clip)
        assert masks.sum((1, 2)).min() > 2000
        assert (masks[1:] ^ masks[:-1]).sum((1, 2)).min() > 150
    with pytest.raises(InputError, match="say how they are laid out: data=davis, segtrack"):
        clips("generated", davis)


def test_the_real_data_sets(real):
    pairs = clips("middlebury", real / "middlebury", "flow")
    assert [clip.check() for clip in pairs.values()] == [
        (480, 640),
        (388, 584),
        (388, 584),
        (480, 640),
    ]
    shots = clips("davis", real / "davis", subset="train")
    assert (len(shots), sum(len(clip.frames) for clip in shots.values())) == (30, 2079)
    assert truth_of(shots["bear"]).float().mean((1, 2)).max() < 0.2  # one mask has an alpha channel
