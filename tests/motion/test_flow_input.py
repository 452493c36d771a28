import pytest
import torch

from tests.helpers import textured_frames
from vidrec import motion
from vidrec.errors import InputError
from vidrec.motion.flow.base import flow_both_ways, resize_flow
from vidrec.ops.resize import resized


def test_raft_solves_large_frames_at_its_own_size_and_takes_any_batch():
    a, b = (textured_frames([(0, 0), (2, 0)], (128, 192)) / 255).split(1)
    raft = motion.Raft("raft_small", None, 1, pixels=64 * 96).requires_grad_(False)
    expected = resize_flow(raft(resized(a, (64, 96)), resized(b, (64, 96))), (128, 192))
    torch.testing.assert_close(raft(a.double(), b.double()), expected)
    assert raft(a[:0], b[:0]).shape == (0, 2, 128, 192)


def test_text_in_place_of_weights_is_an_input_error(tmp_path):
    (tmp_path / "raft.pth").write_text("hello\n")
    with pytest.raises(InputError, match="did not load"):
        motion.Raft("raft_small", str(tmp_path / "raft.pth"))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda flow: flow, "two tensors"),
        (lambda flow: (flow[:, :1], flow), "shape"),
        (lambda flow: (flow, flow / 0), "not finite"),
    ],
)
def test_a_flows_own_both_ways_is_checked(spoil, message):
    class Own:
        def both_ways(self, a, b):
            return spoil(a[:, :2])

    with pytest.raises(InputError, match=message):
        flow_both_ways(Own(), *torch.ones(2, 2, 3, 8, 8))
