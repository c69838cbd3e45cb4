from functools import partial

import numpy as np
import pytest

import minergy as mg
from minergy.solvers.search import elimination, forest
from tests.promises.test_calls import peak_bytes
from tests.solvers.test_promises import check_result


def random_forest(rng):
    """Integer values, so that ties are many and sums exact."""
    n, labels = rng.integers(2, 12), rng.choice([3, 33, 47, 64])
    edges = np.c_[1:n, rng.integers(np.arange(1, n))]
    graph = mg.Graph(n, rng.permutation(n)[rng.permuted(edges, axis=1)])
    topology = graph if rng.random() < 0.7 else mg.Grid((1, n), mask=rng.random((1, n)) < 0.9)
    unary = rng.integers(-20, rng.choice([0, 100, 3000]), (*topology.shape, labels)).astype(float)
    unary[..., 1:][rng.random(unary[..., 1:].shape) < rng.choice([0, 0.5, 0.95])] = np.inf
    tables = (rng.integers(-9, 30, (*shape, labels, labels)) for shape in ((), topology.edge_shape))
    pairwise = [mg.Potts(), mg.Linear(), mg.Linear(0), mg.Linear(4.5), mg.Quadratic(), mg.Quadratic(90), *tables]
    kind = rng.integers(len(pairwise))
    weights = rng.choice([0, 1, 2, 7, -1, np.inf if kind < 6 else 3], topology.edge_shape)
    fixed = np.where(rng.random(topology.shape) < 0.1, 0, -1)
    return mg.Model(topology, unary, pairwise[kind], weights, fixed=fixed)


def test_forests_agree_with_tables(monkeypatch):
    monkeypatch.setattr(forest, "BUDGET", 10_000)
    monkeypatch.setattr(forest, "BLOCK", 4)
    models = [random_forest(np.random.default_rng(seed)) for seed in range(400)]
    results = [mg.minimize(model, "elimination") for model in models]
    monkeypatch.setattr(elimination, "count_entries", lambda *_: np.inf)
    for model, result in zip(models, results, strict=True):
        assert result.bound == pytest.approx(result.energy) == mg.minimize(model, "elimination").energy


def test_a_chain_with_many_labels_needs_no_tables():
    rng = np.random.default_rng(0)
    model = mg.Model(mg.Grid(300), rng.integers(0, 999, (300, 256)), mg.Linear(), rng.integers(1, 9, (1, 300)))
    result = mg.minimize(model, mg.Elimination(10**6), memory_limit=10**7)
    assert np.array_equal(result.labels, mg.minimize(model, "layered").labels)


def test_a_cycle_beside_a_lone_site_is_no_forest():
    model = mg.Model(mg.Graph(4, [(0, 1), (1, 2), (2, 0)]), [[0, 1], [0, 3], [0, 2], [1, 0]], weights=-2)
    check_result(model, mg.minimize(model, "elimination"), exact=True)


@pytest.mark.parametrize("huge", [2.0**60, 2**60])
@pytest.mark.parametrize("is_fixed", [False, True])
def test_a_huge_cost_that_cannot_be_avoided_leaves_the_small_ones_their_say(huge, is_fixed):
    unary = np.random.default_rng(0).integers(0, 9, (30, 3)).astype(type(huge))
    unary[[0, -1]] = 0
    fixed = np.r_[2, np.full(28, -1), 1] if is_fixed else None
    plain = mg.Model(mg.Grid(30), unary.copy(), [[0, 2, np.inf], [3, 0, 1], [2, 4, 0]], fixed=fixed)
    unary[0], unary[-1] = huge, -huge
    result, best = mg.minimize(plain.replace(unary=unary), "elimination"), mg.minimize(plain, "elimination").energy
    assert result.bound <= best == plain.energy(result.labels)


def test_few_allowed_labels_fit_in_little_memory():
    unary = np.where(np.arange(500) < 3, np.random.default_rng(0).integers(0, 9, (2000, 500)), np.inf)
    model = mg.Model(mg.Grid(2000), unary, mg.Linear())
    best = mg.minimize(model.replace(unary=unary[:, :3]), "elimination").energy
    assert mg.minimize(model, "elimination", memory_limit=4e6).energy == best


def test_fixed_sites_keep_to_the_memory_limit():
    model = mg.Model(mg.Grid(4000), np.zeros((4000, 1000), np.int8), fixed=np.arange(4000) % 9 // 8 - 1)
    solve = partial(mg.minimize, model, "elimination", memory_limit=3.5e7)
    solve()
    assert peak_bytes(solve) < 3.5e7
