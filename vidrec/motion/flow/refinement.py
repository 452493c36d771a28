"""One warp of the variational method. Pictures are grey, from 0 to 255, ``(B, 1, H, W)``.

The energy is robust brightness and gradient constancy, each normalised by the picture's contrast,
plus the total variation of the flow, which costs less across the picture's edges. Its robust
weights are frozen at the present flow, which leaves a sparse linear system.
"""

import torch
from torch import Tensor

from vidrec.ops.compiling import fused
from vidrec.ops.sampling import Mode, coordinates, sample, stays_inside, warp
from vidrec.ops.stencils import X, Y, filtered, median5, neighbour

_BRIGHTNESS = 0.1  # against gradient constancy
_LEAST_CONTRAST = 0.7  # grey levels a pixel
_DATA_SOFTNESS, _FLOW_SOFTNESS = 0.1, 0.01  # pixels, below which the penalties turn quadratic
_EDGE, _ACROSS_EDGES = 20.0, 0.3  # grey levels; the smoothness that no edge takes away
_SWEEPS, _SPECTRAL_RADIUS = 8, 0.985
_METERED = 400  # pixels
_DERIVATIVE = (1 / 12, -2 / 3, 0, 2 / 3, -1 / 12)


def edge_steps(pictures: Tensor) -> Tensor:
    """The change of grey towards the right and the lower neighbour, ``(B, 2, H, W)``."""
    return torch.cat([(neighbour(pictures, 1, axis) - pictures).abs() for axis in (X, Y)], 1)


@fused
def stiffness(pictures: Tensor) -> Tensor:
    """How strongly each pixel is tied to its right and its lower neighbour."""
    return _ACROSS_EDGES + torch.exp(edge_steps(pictures) * (-1 / _EDGE))


def exposed_alike(a: Tensor, b: Tensor, flow: Tensor) -> Tensor:
    """``b`` at the exposure of ``a``, by the median ratio of some pixels that the flow pairs."""
    step = max(1, round((a.shape[2] * a.shape[3] / _METERED) ** 0.5))
    some = ..., slice(None, None, step), slice(None, None, step)
    paired = sample(b, flow[some] + step * coordinates(flow[some]))
    ratios = (a[some] + 1) / (paired + 1)
    return b * ratios.flatten(1).median(1).values.view(-1, 1, 1, 1)


def refine(a: Tensor, b: Tensor, flow: Tensor, ties: Tensor, trust: Tensor, mode: Mode) -> Tensor:
    """Improve the flow. ``trust``, ``(B, 1, H, W)``, weighs each pixel's data term."""
    return _relax(flow, *_linear_system(a, warp(b, flow, mode), flow, ties, trust))


@fused
def _linear_system(
    a: Tensor, warped: Tensor, flow: Tensor, ties: Tensor, trust: Tensor
) -> tuple[Tensor, ...]:
    """Each pixel's links to the right and down, its inverted 2 x 2 block, and its constants."""
    u, v = flow.unbind(1)
    mean, it = (a + warped)[:, 0] / 2, (warped - a)[:, 0]
    ix, iy, ixt, iyt = (filtered(p, _DERIVATIVE, axis) for p in (mean, it) for axis in (X, Y))
    ixx, ixy, iyy = (filtered(p, _DERIVATIVE, axis) for p, axis in ((ix, X), (ix, Y), (iy, Y)))
    constraints = (ix, iy, it), (ixx, ixy, ixt), (ixy, iyy, iyt)  # x du + y dv + t = 0
    scales = [1 / (x * x + y * y + _LEAST_CONTRAST**2) for x, y, _ in constraints]
    errors = [scale * t * t for scale, (_, _, t) in zip(scales, constraints, strict=True)]
    seen = torch.where(stays_inside(flow), trust[:, 0], 0)
    brightness = seen * _BRIGHTNESS * torch.rsqrt(errors[0] + _DATA_SOFTNESS**2)
    gradient = seen * torch.rsqrt(errors[1] + errors[2] + _DATA_SOFTNESS**2)
    weights = brightness * scales[0], gradient * scales[1], gradient * scales[2]

    def moment(i: int, j: int) -> Tensor:
        first, second, third = (w * c[i] * c[j] for w, c in zip(weights, constraints, strict=True))
        return first + second + third

    uu, uv, ut, vv, vt = (moment(i, j) for i in (0, 1) for j in range(i, 3))
    steps = [(neighbour(part, 1, axis) - part).square() for part in (u, v) for axis in (X, Y)]
    smooth = torch.rsqrt(steps[0] + steps[1] + steps[2] + steps[3] + _FLOW_SOFTNESS**2)
    right, down = ties[:, 0] * smooth, ties[:, 1] * smooth
    links = right + down + neighbour(right, -1, X) + neighbour(down, -1, Y)
    scale = 1 / ((uu * vv - uv * uv).clamp(min=0) + links * (uu + vv + links))
    inverse = (vv + links) * scale, -uv * scale, (uu + links) * scale
    return right, down, *inverse, uu * u + uv * v - ut, uv * u + vv * v - vt


@fused
def _relax(
    flow: Tensor,
    right: Tensor,
    down: Tensor,
    uu: Tensor,
    uv: Tensor,
    vv: Tensor,
    for_u: Tensor,
    for_v: Tensor,
) -> Tensor:
    """Jacobi sweeps with Chebyshev's momentum: as quick to converge as SOR, and fully parallel."""
    left, up = neighbour(right, -1, X), neighbour(down, -1, Y)

    def pull(part: Tensor) -> Tensor:
        across = right * neighbour(part, 1, X) + left * neighbour(part, -1, X)
        return across + down * neighbour(part, 1, Y) + up * neighbour(part, -1, Y)

    u, v = old_u, old_v = flow.unbind(1)
    for momentum in _MOMENTA:
        on_u, on_v = pull(u) + for_u, pull(v) + for_v
        new_u = old_u + momentum * (uu * on_u + uv * on_v - old_u)
        new_v = old_v + momentum * (uv * on_u + vv * on_v - old_v)
        u, v, old_u, old_v = new_u, new_v, u, v
    return torch.stack([u, v], 1)


@fused
def despeckle(flow: Tensor) -> Tensor:
    return median5(median5(flow, X), Y)


def _chebyshev(sweeps: int, radius: float) -> tuple[float, ...]:
    momenta = [1.0, 1 / (1 - radius**2 / 2)]
    while len(momenta) < sweeps:
        momenta.append(1 / (1 - radius**2 * momenta[-1] / 4))
    return tuple(momenta)


_MOMENTA = _chebyshev(_SWEEPS, _SPECTRAL_RADIUS)
