"""Descriptors, encodings and the localiser."""

import copy

import torch

from vidrec import encoding
from vidrec.features import DenseSift
from vidrec.localize import Localizer, LocalizerSettings


def rows(n):
    return torch.randn(n, 4) + 9 * (torch.arange(n)[:, None] % 3)


def boxes(n):
    return (20 * torch.rand(n, 2, 2)).sort(1).values.flatten(1)


def call(module, *arguments):
    return module(*arguments)


def fitted(encoder, **settings):
    spec = {"part": encoder, "words": 3, "power": 1}
    return encoding.Encoding(4, spec, 3, **settings).fit(
        torch.cat([rows(99), torch.rand(99, 2)], 1)
    )


def encode_case(encoder):
    def case(n):
        module = fitted(encoder, coordinates=1)
        return call, module, rows(2 * n).view(2, n, 4), 20 * torch.rand(n, 2), (20, 20)

    return case


def flair(module, vectors, points, corners):
    prepared = module.flair(vectors, points, (20, 20))
    encoded = prepared.vectors(corners)
    return encoded, prepared.scores(corners, encoded[:1]), prepared.scores(corners, encoded[:3])


def localize(model, picture, proposals):
    return model(model.features(picture), picture.shape[1:], proposals).scores[:2]


def localizer_case(n):
    settings = LocalizerSettings(pca=4, regression=True)
    model = Localizer(3, {"part": "sift", "cells": [2]}, {"part": "average"}, settings)
    model.weight.normal_(0, 0.1)
    return localize, model, torch.rand(3, n, 30), boxes(n)


def fit(module, data):
    return copy.deepcopy(module).fit(data.split(len(data) // 3))(data).float()


CASES = {
    "sift": lambda n: (call, DenseSift("c"), torch.rand(2, 3, n, 40)),
    **{name: encode_case(name) for name in ("bow", "vlad", "fisher")},
    "flair": lambda n: (flair, fitted("fisher"), rows(n), 20 * torch.rand(n, 2), boxes(n)),
    "localizer": localizer_case,
}
FITS = {
    "pca": lambda n: (fit, encoding.PCA(4, 1), rows(n)),
    "k-means": lambda n: (fit, encoding.KMeans(4, 3), rows(n)),
    "mixture": lambda n: (fit, encoding.GaussianMixture(4, 3), rows(n)),
}
