import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from sklearn import cluster, decomposition, mixture
from torch import distributed

from tests.helpers import CHECKOUT, python
from vidrec.encoding import PCA, Encoding, Fisher, GaussianMixture, KMeans
from vidrec.errors import InputError


def blobs(count=3000, dim=6, clusters=5, seed=0, apart=6):
    random = torch.Generator().manual_seed(seed)
    means = apart * torch.randn(clusters, dim, generator=random)
    spreads = 0.5 + torch.rand(clusters, dim, generator=random)
    owners = torch.randint(clusters, (count,), generator=random)
    return means[owners] + spreads[owners] * torch.randn(count, dim, generator=random)


def test_pca_is_scikit_learns(device):
    rows = blobs() + 100
    pca = PCA(6, 4).to(device).fit(rows.split(700))
    theirs = decomposition.PCA(4).fit(rows.double().numpy())
    np.testing.assert_allclose(
        pca(rows.to(device)).cpu(), theirs.transform(rows.numpy()), atol=2e-3
    )
    np.testing.assert_allclose(pca.variances.cpu(), theirs.explained_variance_, rtol=1e-4)


def test_kmeans_reaches_scikit_learns_error(device):
    rows = blobs(apart=2)
    kmeans = KMeans(6, 24).to(device).fit(rows.split(700), tolerance=1e-4, iterations=100).cpu()
    distances = torch.cdist(rows, kmeans.centres)
    assert torch.equal(kmeans(rows), distances.argmin(1))
    theirs = cluster.KMeans(24, random_state=0).fit(rows.numpy())
    assert distances.amin(1).square().sum() < 1.02 * theirs.inertia_


def test_a_step_of_em_is_scikit_learns_and_the_likelihood_never_falls(device):
    rows = blobs(apart=1.5).double()
    start, after = (
        GaussianMixture(6, 7)
        .to(device)
        .double()
        .fit(rows.split(700), iterations=n, tolerance=0)
        .cpu()
        for n in (0, 12)
    )
    theirs = mixture.GaussianMixture(
        7,
        covariance_type="diag",
        reg_covar=0,
        max_iter=12,
        tol=0,
        weights_init=start.weights,
        means_init=start.means,
        precisions_init=1 / start.variances,
    )
    with pytest.warns(match="did not converge"):
        theirs.fit(rows.numpy())
    np.testing.assert_allclose(after.means, theirs.means_, atol=1e-8)
    np.testing.assert_allclose(after.variances, theirs.covariances_, atol=1e-8)
    np.testing.assert_allclose(after(rows), theirs.predict_proba(rows.numpy()), atol=1e-8)
    np.testing.assert_allclose(after.log_likelihood(rows), theirs.score_samples(rows.numpy()))
    assert all(b >= a for a, b in itertools.pairwise(after.likelihoods))
    assert len(after.likelihoods) == 12


@pytest.mark.parametrize(
    "rows",
    [
        blobs(3).repeat(100, 1),
        torch.zeros(50, 6),
        torch.full((50, 6), 1e4),
        blobs(8),
        blobs(400).index_fill(1, torch.tensor([2]), 7),
    ],
    ids=["duplicates", "zeros", "constant", "one each", "constant column"],
)
def test_nothing_collapses(rows):
    fisher = Fisher(6, 8).fit(rows)
    assert (fisher.mixture.variances > 0).all()
    assert (fisher.mixture.weights > 0).all()
    assert fisher.mixture.weights.sum() == pytest.approx(1)
    for vectors in (rows, blobs(20, seed=1)):
        assert fisher(vectors).norm() == pytest.approx(1, abs=1e-4)
    assert PCA(6, 6).fit(rows)(rows).isfinite().all()


def test_an_empty_cluster_is_refilled():
    rows = torch.cat([torch.zeros(20_000, 2), torch.tensor([[5.0, 0]]).repeat(3000, 1)])
    rows = torch.cat([rows, blobs(2000, 2)])
    kmeans = KMeans(2, 16).fit(rows)
    assert len(kmeans(rows).unique()) == 16


def test_data_far_from_the_origin_keeps_its_variance():
    rows = 10_000 + torch.randn(20_000, 3, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(
        GaussianMixture(3, 1).fit(rows).variances, torch.ones(1, 3), atol=0.05, rtol=0
    )
    torch.testing.assert_close(PCA(3, 3).fit(rows).variances, torch.ones(3), atol=0.05, rtol=0)


def test_a_far_descriptor_has_posteriors_that_sum_to_one():
    assert GaussianMixture(6, 5).fit(blobs())(torch.full((1, 6), 3000.0)).sum() == pytest.approx(1)


def test_bad_input_is_refused():
    with pytest.raises(InputError, match="needs 8 descriptors or more, but got 7"):
        GaussianMixture(6, 8).fit(blobs(7))
    with pytest.raises(InputError, match="not finite"):
        KMeans(6, 2).fit(blobs(9).fill_diagonal_(torch.nan))
    with pytest.raises(ValueError, match="several passes"):
        PCA(6, 2).fit(iter([blobs()]))
    with pytest.raises(ValueError, match=r"must be \(N, 5\), got \(3000, 6\)"):
        PCA(5, 2).fit(blobs())


def fit_all(rank, ranks):
    batches = blobs(9000, apart=2).split(1000)
    modules = [PCA(6, 3), KMeans(6, 9), GaussianMixture(6, 9)]
    fitted = [module.fit(batches[rank::ranks], distributed=True) for module in modules]
    fitted.append(
        GaussianMixture(6, 3).fit(batches[:1][rank::ranks], distributed=True)
    )  # one idles
    rows = torch.cat([*batches])
    fitted.append(Encoding(4, {"part": "fisher", "words": 5}, 3).fit(rows, distributed=True))
    return [module.state_dict() for module in fitted]


def in_process(rank, folder):
    distributed.init_process_group("gloo", f"file://{folder}/group", rank=rank, world_size=2)
    torch.save(fit_all(rank, 2), folder / f"{rank}.pt")
    distributed.destroy_process_group()


def test_two_processes_fit_what_one_does(tmp_path):
    code = (
        "import sys, pathlib; from tests.encoding.test_fitting import in_process; "
        "in_process(int(sys.argv[1]), pathlib.Path(sys.argv[2]))"
    )
    with ThreadPoolExecutor(2) as pool:
        ends = list(pool.map(lambda rank: python("-c", code, rank, tmp_path, cwd=CHECKOUT), "01"))
    assert [end.returncode for end in ends] == [0, 0], ends[0].stderr
    for rank in range(2):
        torch.testing.assert_close(torch.load(tmp_path / f"{rank}.pt"), fit_all(0, 1))
