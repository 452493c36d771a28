"""Temporal filters and magnifiers."""

import torch

from vidrec import eulerian


def magnify(method, band_pass):
    def case(n):
        magnifier = eulerian.Magnifier(method, band_pass, 2)
        return (
            lambda video, mask: magnifier(video, 30, mask),
            0.5 + 0.01 * torch.rand(12, 3, n, 9),
            torch.rand(n, 9),
        )

    return case


CASES = {
    "linear motion": magnify(eulerian.LinearMotion(), eulerian.BandPass(3, 6)),
    "linear colour": magnify(eulerian.LinearColour(), eulerian.Ideal(3, 6)),
    "phase": magnify(eulerian.PhaseMotion(), eulerian.Butterworth(3, 6)),
}
