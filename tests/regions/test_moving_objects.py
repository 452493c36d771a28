from dataclasses import replace

import pytest
import torch
import yaml

from tests.helpers import CHECKOUT, table
from vidrec import VideoReader, motion
from vidrec.data.scenes import BACKGROUNDS, Scene, Thing, moving_scene
from vidrec.features import DenseFeatures
from vidrec.io.masks import read_mask
from vidrec.io.writer import write_video
from vidrec.metrics import jaccard
from vidrec.motion.backdrop import within_bars
from vidrec.regions import MotionSegmenter, SegmenterSettings
from vidrec.regions.outline import enlarged, snapped_to_edges

SIZE = 96, 128


def segmenter(features=None, **settings):
    return MotionSegmenter(motion.VariationalFlow(), SegmenterSettings(**settings), features)


def rendered(scene, numbers=None):
    truths = [scene.render(number) for number in numbers or range(scene.length)]
    return torch.stack([t.frame for t in truths]), torch.stack([t.masks.any(0) for t in truths])


def noisy(video, deviation):
    noise = torch.randn(len(video), 1, *video.shape[2:], generator=torch.manual_seed(0))
    return (video + deviation * noise).clamp(0, 255).byte()


@pytest.mark.parametrize("length", [3, 8, 9, 17])
def test_a_thing_is_cut_out_of_a_pan_in_every_frame(length, device):
    video, truth = rendered(moving_scene(1, 17, SIZE), range(length))
    results = list(segmenter().stream(video.to(device)))
    assert torch.equal(torch.stack([result.frame for result in results]).cpu(), video)
    assert jaccard(torch.stack([result.mask for result in results]).cpu(), truth).min() > 0.8
    assert jaccard(results[1].inside.cpu(), truth[1]) > 0.6


def test_two_things_before_a_bare_wall():
    things = [Thing("cat", 0, 9, 0.15, (x, 0.5), (0, v)) for x, v in ((0.3, 0.2), (0.9, -0.2))]
    video, truth = rendered(Scene("grass", (0.3, 0.3), (0, 0), tuple(things), 10, size=SIZE))
    video = noisy(video.where(truth[:, None], 220), 2)
    assert jaccard(segmenter()(video), truth).min() > 0.8


@pytest.mark.parametrize("is_bare", [True, False])
def test_a_sitter_at_the_frames_edge_is_not_taken_for_the_camera(is_bare):
    sitter = Thing("astronaut", 0, 9, 0.45, (0.55, 0.75), (0.15, 0))
    video, truth = rendered(Scene("gravel", (0, 0), (0, 0), (sitter,), 10))
    assert (
        jaccard(
            segmenter()(noisy(video.where(truth[:, None] | (not is_bare), 120), 1)), truth
        ).min()
        > 0.8
    )


def test_a_thing_that_pauses_keeps_its_mask():
    video, truth = rendered(moving_scene(2, 17, SIZE), [*range(8), *[8] * 20, *range(9, 14)])
    assert jaccard(segmenter()(video), truth).min() > 0.8


@pytest.mark.parametrize("background", ["gravel", "rocket", "immunohistochemistry"])
@pytest.mark.parametrize("walks", [True, False])
def test_no_ghost_stays_before_a_thing_comes_or_after_it_goes(background, walks):
    crossing = Thing("cat", 0, 9, 0.2, (-0.7, 0.5), (0.75, 0))
    popping_up = Thing("cat", 1, 2.5, 0.2, (0.4, 0.5), (0.3, 0))
    things = (crossing if walks else popping_up,)
    video, truth = rendered(Scene(background, (0.3, 0.3), (0, 0), things, 48, size=SIZE))
    masks, sizes = segmenter()(noisy(video, 2)), truth.sum((1, 2))
    is_near = torch.nn.functional.max_pool1d(sizes[None].float(), 3, 1, 1)[0] > 0
    assert (~is_near).sum() > 12
    assert not masks[~is_near].any()
    assert jaccard(masks, truth)[sizes > 0.9 * sizes.max()].mean() > 0.8


def test_repeated_frames_get_the_masks_of_the_video_without_them():
    video, _ = rendered(moving_scene(1, 17, SIZE))
    order = torch.arange(42) * 2 // 5  # 24 frames a second shown at 60
    masks = segmenter()(video)
    assert masks.any(2).any(1).all()
    assert torch.equal(segmenter()(video[order]), masks[order])


@pytest.mark.parametrize("bars", [(0, 0, 20, 20), (70, 70, 0, 0), (24, 24, 24, 24)])
def test_black_bars_change_nothing(bars):
    video, _ = rendered(moving_scene(1, 17, SIZE), range(9))
    expected = torch.nn.functional.pad(segmenter()(video), bars)
    assert torch.equal(segmenter()(torch.nn.functional.pad(video, bars)), expected)


def test_darkness_is_not_taken_for_bars():
    cat = Thing("cat", 0, 9, 0.33, (0.64, 0.5), (0.1, 0))
    video, truth = rendered(Scene("grass", (0, 0), (0, 0), (cat,), 20, size=SIZE))
    assert jaccard(segmenter()(video * truth[:, None]), truth).min() > 0.85
    lit_late = torch.nn.functional.pad(video, (0, 0, 20, 20))
    lit_late[12:, :, :10] = 200
    areas = [(area[0], len(list(frames))) for area, frames in within_bars(lit_late)]
    assert areas == [(slice(20, 116), 12), (slice(0, 136), 8)]


def test_autocast_changes_nothing_and_stays_the_callers():
    video, _ = rendered(moving_scene(1, 17, SIZE), range(4))
    with torch.autocast("cpu"):
        results = [(r.mask, torch.is_autocast_enabled("cpu")) for r in segmenter().stream(video)]
    assert all(is_on for _, is_on in results)
    assert torch.equal(torch.stack([mask for mask, _ in results]), segmenter()(video))


@pytest.mark.parametrize("background", BACKGROUNDS)
def test_a_compressed_pan_over_nothing_is_empty(background, tmp_path):
    video, _ = rendered(Scene(background, (0.3, 0.3), (0.15, 0.05), (), 10))
    write_video(tmp_path / "pan.mp4", noisy(video, 2), 12, {"crf": "23", "threads": "1"})
    assert not segmenter()(VideoReader(tmp_path / "pan.mp4")[:]).any()


def test_still_noisy_fading_and_very_short_videos_are_empty():
    moving, _ = rendered(replace(moving_scene(1, 17, SIZE), background="rocket"), [0, 1])
    still = moving[:1].expand(10, -1, -1, -1)
    fading = noisy(still * torch.linspace(1, 0.6, 10).view(-1, 1, 1, 1), 1)
    for video in (
        still,
        noisy(still, 6),
        fading,
        0 * still,
        moving[:0],
        moving[:1],
        moving,
        still[..., :1, :2],
    ):
        masks = segmenter()(video)
        assert masks.shape == video[:, 0].shape
        assert not masks.any()


def test_a_long_shot_is_decided_in_windows():
    video, truth = rendered(moving_scene(1, 17, (64, 80)))
    order = [abs((k + 16) % 32 - 16) for k in range(101)]  # there and back
    frames, masks = iter(video[order]), []
    for result in segmenter(window=48).stream(frames):
        assert frames.__length_hint__() >= len(order) - len(masks) - 70
        masks.append(result.mask)
    assert jaccard(torch.stack(masks), truth[order]).min() > 0.8


def test_features_leave_out_what_moves_but_looks_like_the_surroundings():
    cat, twin = (Thing("cat", 0, 9, 0.17, (x, 0.4), (0, 0.2)) for x in (0.35, 0.95))
    scene = Scene("gravel", (0.3, 0.3), (0, 0), (cat, twin), 8, size=SIZE)
    video, both = rendered(scene)
    _, truth = rendered(replace(scene, things=(cat,)))
    video[..., 64:] = video[:, :1, :, 64:].clone()  # the twin turns as grey as the ground

    def colourfulness(frames):
        colour = ((frames[:, :1] - frames[:, 2:].float()).abs() / 20).clamp(max=1)
        maps = torch.nn.functional.avg_pool2d(torch.cat([colour, 1 - colour], 1), 4)
        return torch.nn.functional.normalize(maps)

    assert jaccard(segmenter()(video), both).min() > 0.7
    assert jaccard(segmenter(colourfulness)(video), truth).min() > 0.8


@pytest.mark.parametrize("size", [(120, 160), (181, 243)])
def test_refinement_moves_a_coarse_outline_to_the_edge(size):
    video, truth = rendered(moving_scene(1, 17, size), [0, 5])
    video = torch.where(truth[:, None], 230, video // 3).byte()
    coarse = (
        torch.nn.functional.interpolate(truth[:, None].float(), (30, 40), mode="area")[:, 0] > 0.5
    )
    plain, snapped = ((f(coarse, video) != truth).sum() for f in (enlarged, snapped_to_edges))
    assert snapped < plain / 3


def test_the_config_holds_the_python_defaults():
    config = yaml.safe_load((CHECKOUT / "configs/experiment/segment.yaml").read_text())
    assert config["model"] == SegmenterSettings().model_dump()


def davis(real, name, count):
    video = VideoReader(real / "davis/JPEGImages/480p" / name)[:count]
    masks = sorted((real / "davis/Annotations/480p" / name).iterdir())[:count]
    return video, torch.stack([read_mask(path) for path in masks])


def test_a_davis_sequence_is_cut_better_than_by_the_papers_code(real):
    video, truth = davis(real, "rollerblade", 35)
    published = {
        (row["method"], row["sequence"]): row["J_mean"]
        for row in table(real / "davis/published.csv")
    }
    assert jaccard(segmenter()(video), truth).mean() > max(
        0.8, float(published["FST", "rollerblade"])
    )


def test_dinov2_on_davis(real):
    video, truth = davis(real, "drift-turn", 8)
    features = DenseFeatures({"part": "timm", "name": "vit_small_patch14_dinov2.lvd142m"})
    assert jaccard(segmenter(features, refine=True)(video), truth).mean() > 0.7
    assert features(video[:1].mT).shape == (1, 384, 43, 24)
