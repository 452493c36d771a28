import pytest
import torch

from vidrec import motion
from vidrec.metrics import end_point_error


def error_from_rest(flow):
    return end_point_error(flow, torch.zeros_like(flow))


@pytest.mark.parametrize(
    "measure",
    [motion.motion_boundaries, motion.flow_gradient, motion.independent_motion, error_from_rest],
)
def test_flat_flow_measures_zero_and_has_finite_gradients(measure):
    flow = torch.zeros(1, 2, 24, 40)
    assert not measure(flow).any()
    flow[:, 0, 4:12, 4:12], flow[:, 0, 4:12, 12:20], flow[:, 1, 16:, 30:] = 1, -1, 0.25
    measure(flow.requires_grad_()).sum().backward()
    assert flow.grad.isfinite().all()
    assert flow.grad.any()
