import itertools

import numpy as np
import pytest

import minergy as mg
from minergy._finish import finish
from minergy._run import Run
from minergy.model.factor_graph.tables import FactorGraph, Lists, cost_of, starts
from minergy.solvers.messages import faces
from minergy.solvers.messages.faces import Faces, find_faces


def tables_on(rng, sizes, pairs, unit=2.0**20, bans=0.0):
    """Asymmetric tables with ties, over sites with different numbers of labels, and the cost of every labelling."""
    unary = [unit * rng.integers(0, 3, size) for size in sizes]
    entries = [unit * rng.integers(0, 6, (sizes[p], sizes[q])) for p, q in pairs]
    entries = [np.where(rng.random(table.shape) < bans, np.inf, table) for table in entries]
    labels = np.indices(sizes, sparse=True)
    costs = sum(row[x] for row, x in zip(unary, labels, strict=True))
    costs = costs + sum(table[labels[p], labels[q]] for table, (p, q) in zip(entries, pairs, strict=True))
    lists = (
        Lists(starts([np.size(x) for x in part]), np.concatenate([np.ravel(x) for x in part]))
        for part in (unary, pairs, entries)
    )
    return FactorGraph(*lists), costs


def loaded(tables, ceiling):
    relaxation = Faces(tables, finish(find_faces(len(tables.unary.first) - 1, tables.scopes)), Run(1))
    finish(relaxation.load(ceiling))
    return relaxation


@pytest.mark.parametrize(("limit", "unit"), [(faces.LIMIT, 2.0**20), (faces.LIMIT, 2.0**44), (64, 1.0)])
def test_bounds_and_beliefs_are_true_after_every_iteration(monkeypatch, limit, unit):
    monkeypatch.setattr(faces, "LIMIT", limit)
    monkeypatch.setattr(faces, "HEADROOM", 16 if limit > 64 else 1)
    monkeypatch.setattr(faces, "SLICE", 1000)
    for seed in range(25):
        rng = np.random.default_rng(seed)
        sizes = rng.choice([2, 2, 3, 5, 9], 6)
        pairs = rng.permutation(list(itertools.combinations(range(6), 2)))[[*range(9), 0]]  # one edge is double
        tables, costs = tables_on(rng, sizes, pairs, unit, bans=0.1 * (seed % 2))
        relaxation = loaded(tables, min(costs.min(), 100 * unit) + 1)
        marginals = np.concatenate([np.moveaxis(costs, p, 0).reshape(n, -1).min(axis=1) for p, n in enumerate(sizes)])
        for _ in range(30):
            finish(relaxation.iterate())
            assert relaxation.bound <= costs.min()
            assert (relaxation.beliefs() <= marginals).all()
        assert (finish(relaxation.choose()) < sizes).all()


@pytest.mark.parametrize("length", [3, 4])
def test_one_face_is_solved_exactly_in_any_order_of_its_sites(length):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        ring = rng.permutation(length)
        tables, costs = tables_on(rng, rng.integers(2, 11, length), np.sort([ring, np.roll(ring, 1)], axis=0).T)
        tables.unary.items[:] += rng.integers(0, 2**17, len(tables.unary.items))  # this breaks ties
        best = min(cost_of(tables, choices) for choices in np.argwhere(costs == costs.min()))
        relaxation = loaded(tables, best + 1)
        for _ in range(100):
            finish(relaxation.iterate())
        assert best - 100 <= relaxation.bound <= best
        assert cost_of(tables, finish(relaxation.choose())) == best


def test_dense_graphs_and_factors_have_no_faces():
    pairs = np.array(list(itertools.combinations(range(12), 2)))
    assert finish(find_faces(12, Lists(2 * np.arange(len(pairs) + 1), pairs.ravel()))) is None
    assert finish(find_faces(3, Lists(np.array([0, 3]), np.arange(3)))) is None
    _, *ends = mg.Grid((4, 5)).edge_list()
    squares = finish(find_faces(20, Lists(2 * np.arange(32), np.sort(ends, axis=0).T.ravel())))
    assert np.diff(squares.first).tolist() == [4] * 12
