import math

import pytest
import torch

from vidrec import report


def wheel_colour(u, v):
    """The colour code of Baker et al., for one vector in units of the scale."""
    hues, colour = [], [1.0, 0.0, 0.0]
    for steps, channel, sign in (
        (15, 1, 1),
        (6, 0, -1),
        (4, 2, 1),
        (11, 1, -1),
        (13, 0, 1),
        (6, 2, -1),
    ):
        for _ in range(steps):
            hues.append(list(colour))
            colour[channel] += sign / steps
    place, speed = 54 * (math.atan2(-v, -u) / math.pi + 1) / 2, math.hypot(u, v)
    low, part = int(place), place % 1
    hue = [a + part * (b - a) for a, b in zip(hues[low], hues[(low + 1) % 55], strict=True)]
    return [255 * (1 - speed * (1 - h) if speed <= 1 else 0.75 * h) for h in hue]


def test_colours_match_a_naive_wheel(device):
    flow = 2 * torch.randn(2, 2, 9, 20, generator=torch.Generator().manual_seed(0))
    expected = [wheel_colour(u / 3, v / 3) for u, v in flow.movedim(1, -1).reshape(-1, 2).tolist()]
    actual = report.colour_flow(flow.to(device), 3).movedim(1, -1).reshape(-1, 3)
    torch.testing.assert_close(actual.float().cpu(), torch.tensor(expected), atol=1, rtol=0)


def test_rest_is_white_noise_stays_pale_and_unknown_is_black():
    assert (report.colour_flow(torch.zeros(2, 3, 4)) == 255).all()
    noise = 0.05 * torch.randn(2, 30, 40, generator=torch.Generator().manual_seed(0))
    assert report.colour_flow(noise).min() > 220
    assert not report.colour_flow(torch.full((2, 3, 4), torch.nan)).any()


def test_a_few_wild_vectors_do_not_set_the_scale():
    flow = torch.tensor([3.0, 4.0]).view(2, 1, 1).repeat(1, 40, 50)
    flow[:, 0, :3], flow[:, 1] = 900, torch.nan
    assert report.flow_scale(flow) == 5


def test_the_legend_shows_each_direction_in_its_colour_and_states_the_scale():
    legend = report.flow_legend(5, 100)  # a wheel of 75 pixels, 12 from the left
    for dx, dy in ((30, 2), (0, 30), (-20, -20)):
        colour = legend[:, 37 + dy, 12 + 37 + dx].tolist()
        assert colour == pytest.approx(wheel_colour(dx / 37, dy / 37), abs=2)
    assert not torch.equal(legend[:, 75:], report.flow_legend(12, 100)[:, 75:])
    for size in ((1, 1), (7, 300), (480, 270)):
        picture = torch.zeros(3, *size, dtype=torch.uint8)
        assert report.with_legend(picture, 5)[:, -1, -1].any()
        assert not picture.any()


def test_arrows_point_along_the_flow():
    frame, flow = torch.zeros(3, 60, 60, dtype=torch.uint8), torch.zeros(2, 60, 60)
    flow[0], flow[1] = 10, -5
    rows, columns = report.draw_arrows(frame, flow, across=1, gain=2)[0].nonzero().T
    assert (int(columns.min()), int(rows.max())) == pytest.approx((30, 30), abs=3)
    assert (int(columns.max()), int(rows.min())) == pytest.approx((50, 20), abs=3)
    assert not report.draw_arrows(frame, flow * torch.nan).any()


def test_the_overlay_touches_only_the_mask_the_box_and_the_outline(device):
    frame = torch.full((3, 20, 30), 100, dtype=torch.uint8, device=device)
    mask, truth = torch.zeros(2, 20, 30, dtype=torch.bool, device=device)
    mask[3:9, 4:12], truth[10:19, 15:25] = True, True
    picture = report.draw_mask(frame, mask, (4, 3, 12, 9), truth)
    expected = mask | truth
    expected[12:17, 17:23] = False
    assert torch.equal((picture != 100).any(0), expected)
    colours = [picture[:, y, x].tolist() for y, x in ((5, 6), (8, 11), (10, 20))]
    assert colours == [[177, 50, 98], [255, 230, 0], [0, 255, 255]]
    assert (frame == 100).all()
