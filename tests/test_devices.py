"""Every public method on the device: no stray tensors, no growing waits, the CPU's result."""

import pytest
import torch
from torch.utils._pytree import tree_map_only

from tests.device_cases import boxes, encodings, lock, magnify, proposals, pulse, survey, svm
from tests.helpers import HostSyncs, textured_frames
from vidrec import learn, metrics, motion, regions
from vidrec.features import DenseFeatures
from vidrec.features.augment import DRAWS, augment
from vidrec.features.backbone import Network
from vidrec.learn.heads import HeadGrid
from vidrec.ops.sampling import coordinates


def bags(n):
    return torch.randn(3 * n, 4), torch.tensor([1, 5] * (n // 2))


def tags(n):
    return (torch.arange(n)[:, None] % 5 == torch.arange(4)).to(torch.int8)


def frames(n):
    shade = (torch.arange(n) // 12 % 2 * 150).byte().view(n, 1, 1, 1)
    return torch.randint(60, (n, 3, n, 9), dtype=torch.uint8) + shade


def spans(n):
    return torch.stack([torch.arange(n) % 3, torch.rand(n), 1 + torch.rand(n)], 1)


def cuts(video):
    detector = motion.ShotDetector()
    detector.update(video)
    return detector.cuts()


def calibrate(calibration, scores, targets):
    calibration.fit(scores, targets)
    return calibration(scores)


def call(module, *arguments):
    return module(*arguments)


def fusion_case(fusion):
    pool = learn.AttentionPooling()
    return lambda n: (fusion, torch.randn(3 * n, 4, 2), bags(n)[1], torch.tensor([0.3, 0.7]), pool)


def timeline(n):
    return regions.Timeline(torch.arange(n).double(), torch.arange(3.5, n, 7).double(), n)


def masks(n):
    return torch.rand(2, 3, n, n + 3) > 0.5


def sliding(n, length=2):
    """A patch that slides over a still texture."""
    video, patch = (textured_frames([(0, 0)], (n, n + 8), seed) for seed in (0, 1))
    video = video.repeat(length, 1, 1, 1)
    for t, frame in enumerate(video):
        frame[:, n // 3 : 2 * (n // 3), 8 + t : 8 + t + n // 3] = (
            patch[0, :, : n // 3, : n // 3] // 3
        )
    return video


def flow_case(flow):
    return lambda n: (call, flow, *sliding(n).split(1))


def pan(n):
    return 0.1 * torch.randn(2, 2, n, n + 3) + 2


def steady(video):
    stabiliser = motion.Stabiliser(motion.fast_flow(), motion.AffineCamera(), 2)
    return torch.stack(list(stabiliser.stream(video))) / 255


def segment(video):
    def features(frames):
        return torch.nn.functional.normalize(torch.nn.functional.avg_pool2d(frames / 255 - 0.3, 4))

    settings = regions.SegmenterSettings(cell=3, rounds=1, refine=True)
    found = regions.MotionSegmenter(motion.fast_flow(), settings, features)(video).float()
    assert found.mean() > 0.02
    # The mass and its middle: a few pixels at the outline may differ between devices.
    places = coordinates(found).flatten(1) / len(found[0])
    return found.mean(), places @ found.flatten(1).T / found.sum((1, 2))


def graph_cut(edges, weights, gains):
    return regions.GraphCut(len(gains), edges, weights)(gains)


TINY = {"part": "timm", "name": "test_resnet.r160_in1k", "weights": None, "size": 32}
CLIPS = {"part": "torchvision_video", "weights": None, "size": [16, 16], "clip_length": 2}
# Each case makes (function, *arguments) for a size.
CASES = {
    "mean": lambda n: (learn.MeanPooling(), *bags(n)),
    "max": lambda n: (learn.MaxPooling(), *bags(n)),
    "attention": lambda n: (learn.AttentionPooling(), *bags(n)),
    "frame fusion": fusion_case(learn.FrameFusion()),
    "video fusion": fusion_case(learn.VideoFusion()),
    "heads": lambda n: (call, HeadGrid(2, 3, 4, torch.rand(5)), torch.randn(n, 4)),
    "histograms": lambda n: (motion.colour_histograms, frames(n)),
    "cuts": lambda n: (cuts, frames(n)),
    "augment": lambda n: (augment, torch.rand(n, 2, 3, n, 9), torch.rand(n, DRAWS), (5, 7)),
    "timm": lambda n: (call, Network(TINY), torch.rand(n, 1, 3, 32, 32)),
    "video resnet": lambda n: (call, Network(CLIPS), torch.rand(n // 10, 2, 3, 16, 16)),
    "segments": lambda n: (
        regions.find_segments,
        torch.randn(n, 4),
        timeline(n),
        *torch.zeros(2, 4),
    ),
    "variational flow": flow_case(motion.VariationalFlow()),
    "lucas-kanade": flow_case(motion.LucasKanade()),
    "raft": lambda n: flow_case(motion.Raft("raft_small", None, 1))(n),
    "tracks": lambda n: (motion.track_points, *sliding(n).split(1), 8 * torch.rand(1, n, 2), 9, 2),
    "warp": lambda n: (motion.warp, pan(n), pan(n)),
    "resize flow": lambda n: (motion.resize_flow, pan(n), (11, 50)),
    "occlusions": lambda n: (motion.occlusions, pan(n), -pan(n)),
    "homography": lambda n: (motion.HomographyCamera(), pan(n), masks(n)[0, :2]),
    "affine": lambda n: (motion.AffineCamera(), pan(n)),
    "camera flow": lambda n: (motion.camera_flow, torch.eye(3)[None] + 0.01, (n, 9)),
    "independent motion": lambda n: (motion.independent_motion, pan(n)),
    "boundaries": lambda n: (motion.motion_boundaries, pan(n) + 9 * masks(n)[:, :2]),
    "stabiliser": lambda n: (steady, sliding(n, 4)),
    "inside": lambda n: (regions.inside_votes, masks(n)),
    "slic": lambda n: (regions.slic, torch.rand(1, 3, n, 20), 5, 0.5, 1),
    "graph cut": lambda n: (graph_cut, torch.randint(n, (2, n)), torch.rand(n), torch.randn(n)),
    "components": lambda n: (regions.components, masks(n)[0, 0]),
    "moving objects": lambda n: (segment, sliding(n + 30, 5)),
    "dense features": lambda n: (call, DenseFeatures(TINY), frames(n)[:2]),
    "epe": lambda n: (metrics.end_point_error, pan(n), pan(n)),
    "j": lambda n: (metrics.jaccard, *masks(n)),
    "f": lambda n: (metrics.boundary_f, *masks(n)),
    "wrong pixels": lambda n: (metrics.wrong_pixels, *masks(n)),
    "mask boxes": lambda n: (metrics.mask_boxes, masks(n)),
    "corloc": lambda n: (metrics.corloc, *torch.randint(9, (2, n, 4))),
    "thresholds": lambda n: (regions.choose_thresholds, *bags(n), tags(n)),
    "ap": lambda n: (metrics.average_precision, torch.randn(n, 4), tags(n)),
    "accuracy": lambda n: (metrics.accuracy, torch.randn(n, 4), tags(n), torch.rand(n, 4) > 0.5),
    "temporal ap": lambda n: (
        metrics.temporal_average_precision,
        spans(n),
        torch.rand(n),
        spans(n),
    ),
}
FITS = {
    "calibration": lambda n: (
        calibrate,
        learn.Calibration(4),
        torch.randn(n, 4) + tags(n),
        tags(n),
    ),
    "fusion weights": lambda n: (
        learn.fit_fusion_weights,
        torch.randn(n, 4, 2) + tags(n)[..., None],
        torch.ones(n, dtype=torch.int64),
        tags(n),
        learn.FrameFusion(),
        learn.MeanPooling(),
    ),
}
for cases in (boxes, encodings, lock, magnify, proposals, pulse, survey, svm):
    CASES |= cases.CASES
    FITS |= getattr(cases, "FITS", {})


def make(name, n):
    torch.manual_seed(0)
    return (CASES | FITS)[name](n)


def syncs(name, n):
    function, *arguments = make(name, n)
    with HostSyncs() as waits:
        function(*arguments)
    return waits.count


@pytest.mark.parametrize("name", CASES | FITS)
def test_no_tensor_is_made_on_the_default_device(name):
    if name == "raft":
        pytest.skip("torchvision makes its grids on the default device, and then moves them")
    function, *arguments = make(name, 30)
    expected = function(*arguments)
    with torch.device("meta"):
        actual = function(*arguments)
    torch.testing.assert_close(actual, expected, equal_nan=True)


@pytest.mark.parametrize("name", CASES)
def test_host_waits_do_not_grow_with_the_input(name):
    assert syncs(name, 200) <= syncs(name, 30)


@pytest.mark.parametrize("name", FITS)
def test_a_fit_waits_for_each_iteration_and_not_for_each_video(name):
    assert syncs(name, 3000) < 3 * syncs(name, 30)


def test_the_wait_counter_sees_a_wait():
    with HostSyncs() as waits:
        torch.ones(3).sum().item()
    assert waits.count == 1


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")
@pytest.mark.parametrize("name", CASES | FITS)
def test_the_gpu_gives_the_cpus_result(name):
    device = torch.device("cuda")
    function, *arguments = make(name, 30)
    expected = function(*arguments)
    moved = tree_map_only((torch.Tensor, torch.nn.Module), lambda x: x.to(device), arguments)
    expected = tree_map_only(torch.Tensor, lambda x: x.to(device), expected)
    torch.testing.assert_close(function(*moved), expected, atol=1e-2, rtol=1e-2, equal_nan=True)
