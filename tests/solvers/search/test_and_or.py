import itertools

import numpy as np
import pytest

from minergy._finish import finish
from minergy.model.factor_graph.scopes import as_lists
from minergy.model.factor_graph.tables import FactorGraph, Lists, cost_of
from minergy.solvers.search import and_or, mini_buckets
from minergy.solvers.search.and_or import AndOr, make_tree
from minergy.solvers.search.mini_buckets import lay_out, pass_messages
from tests.solvers.search.tables import random_tables


def prepared(tables, bits, ceiling, slots=64, loss=0):
    tree = finish(make_tree(tables, np.random.default_rng(bits) if bits % 2 else None))
    layout = finish(lay_out(np.diff(tree.tables.unary.first), tree.tables.scopes, bits))
    bound, residuals = finish(pass_messages(layout, tree.tables, ceiling))
    return bound, AndOr(tree, residuals, slots, loss)


def test_mini_buckets_give_a_bound_that_is_exact_once_none_is_split():
    short = 0
    for seed in range(100):
        tables, costs = random_tables(seed)
        bounds = [prepared(tables, bits, 1000)[0] for bits in (1, 4, 20)]
        assert max(bounds) == bounds[-1] == costs.min()
        short += bounds[0] < costs.min()
        if costs.min() < np.inf:
            assert cost_of(tables, finish(prepared(tables, 20, 1000)[1].guess())) == costs.min()
    assert short > 30


@pytest.mark.parametrize(("slots", "widest"), [(1, 2.0**50), (8, 30), (1024, 2.0**50), (1024, 1)])
def test_every_budget_gives_the_optimum_or_a_true_bound(monkeypatch, slots, widest):
    monkeypatch.setattr(and_or, "WIDEST", widest)
    monkeypatch.setattr(and_or, "BUDGET", 2000)
    monkeypatch.setattr(mini_buckets, "BUDGET", 2000)
    for seed in range(100):
        tables, costs = random_tables(seed)
        bound, search = prepared(tables, 1 + seed % 4, min(costs.min() + seed % 5, 1000), slots)
        for budget in itertools.count(1, 3) if costs.min() < np.inf else ():
            if (least := finish(search.least(budget))) < budget:
                assert bound + least == cost_of(tables, finish(search.choices(budget))) == costs.min()
                break
            assert bound + least <= costs.min()
        else:
            assert bound + finish(search.least(1001)) > 1000


@pytest.mark.parametrize("seed", [3, 5, 27, 28])
def test_labels_are_recalled_only_under_their_own_context(seed):
    sites = np.arange(144).reshape(12, 12)
    pairs = np.r_[np.c_[sites[:, :-1].ravel(), sites[:, 1:].ravel()], np.c_[sites[:-1].ravel(), sites[1:].ravel()]]
    entries = Lists(4 * np.arange(len(pairs) + 1), 1.0 * np.random.default_rng(seed).integers(0, 50, 4 * len(pairs)))
    tables = FactorGraph(Lists(2 * np.arange(145), np.zeros(288)), as_lists(pairs.tolist()), entries)
    (bound, search), budget = prepared(tables, 3, 1e6, 2**16), 1
    while (least := finish(search.least(budget))) >= budget:
        budget += 20
    assert cost_of(tables, finish(search.choices(least + 1))) == bound + least == prepared(tables, 20, 1e6)[0]


def test_huge_costs_are_summed_exactly_and_near_ties_lose_no_more_than_allowed():
    for seed, loss in itertools.product(range(0, 150, 3), (0, 40)):
        tables, costs = random_tables(seed, unit=2**45)
        bound, search = prepared(tables, 3, costs.min(), loss=loss)
        least = finish(search.least(costs.min() - bound + loss + 1))
        assert costs.min() <= bound + least <= costs.min() + loss
        assert cost_of(tables, finish(search.choices(least + loss + 1))) <= costs.min() + loss
