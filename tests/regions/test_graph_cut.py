import itertools
import runpy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numba.core.caching import CacheImpl
from scipy import sparse

from vidrec.regions import GraphCut, graph_cut


def score(labels, gains, edges, weights):
    return (
        labels.double() @ gains
        - (labels[..., edges[0]] != labels[..., edges[1]]).double() @ weights
    )


@given(st.integers(1, 9), st.integers(0, 20), st.integers(0, 10**6))
def test_every_cut_is_the_best_of_all_labellings(nodes, count, seed):
    torch.manual_seed(seed)
    edges, weights = torch.randint(nodes, (2, count)), torch.randint(5, (count,)).double() / 4
    every = torch.tensor(list(itertools.product([False, True], repeat=nodes)))
    cut = GraphCut(nodes, edges, weights)
    for gains in torch.randint(-6, 7, (3, nodes)).double() / 4:  # each starts from the last flow
        best = score(every, gains, edges, weights).max()
        assert score(cut(gains), gains, edges, weights) == best


@pytest.mark.parametrize("strength", [3, 8, 40])
def test_a_large_grid_has_scipys_maximum_flow(strength, device):
    torch.manual_seed(0)
    grid = torch.arange(8 * 30 * 40).view(8, 30, 40)
    pairs = (grid.unfold(axis, 2, 1).reshape(-1, 2) for axis in range(3))
    edges, count = torch.cat(list(pairs)).T, grid.numel()
    weights = torch.randint(strength, (edges.shape[1],)).double()
    cut = GraphCut(count, edges.to(device), weights.to(device))
    for bias in (0, 1):
        gains = torch.randint(-20, 21, (count,)).double() + bias * (grid.flatten() % 40 - 20)
        tails = torch.cat([*edges, torch.where(gains > 0, count, grid.flatten())])
        heads = torch.cat([*edges.flip(0), torch.where(gains > 0, grid.flatten(), count + 1)])
        capacities = torch.cat([weights, weights, gains.abs()]).int().numpy()
        graph = sparse.csr_array((capacities, (tails.int(), heads.int())), (count + 2,) * 2)
        flow = sparse.csgraph.maximum_flow(graph, count, count + 1).flow_value
        labels = cut(gains.to(device)).cpu()
        assert score(labels, gains, edges, weights) == gains.clamp(min=0).sum() - flow


def test_infinite_gains_fix_labels_and_ties_stay_false():
    cut = GraphCut(4, torch.tensor([[0, 1], [1, 2]]), torch.tensor([2.0, 1.0]))
    assert cut(torch.tensor([torch.inf, 0, -torch.inf, 0])).tolist() == [True, True, False, False]


def test_a_graph_that_cannot_be_cut_is_refused():
    with pytest.raises(ValueError, match="not negative"):
        GraphCut(2, torch.tensor([[0], [1]]), torch.tensor([-1.0]))
    with pytest.raises(ValueError, match="nodes below 2"):
        GraphCut(2, torch.tensor([[0], [2]]), torch.tensor([1.0]))


def test_the_module_loads_with_nowhere_to_cache(monkeypatch):
    monkeypatch.setattr(CacheImpl, "_locator_classes", [])
    assert runpy.run_path(graph_cut.__file__)["sequential"](lambda n: n + 1)(1) == 2


def test_a_nan_gain_is_named():
    with pytest.raises(ValueError, match="NaN"):
        GraphCut(2, torch.tensor([[0], [1]]), torch.ones(1))(torch.tensor([0, torch.nan]))
