import itertools

import pytest

from minergy.model.factor_graph.tables import cost_of
from minergy.solvers.search import depth_first
from minergy.solvers.search.depth_first import EXHAUSTED, FOUND, DepthFirst
from tests.solvers.search.tables import random_tables


def least_below(search, tables, budget):
    search.restart()
    while (outcome := search.advance(budget)) != EXHAUSTED:
        if outcome == FOUND:
            choices, cost = search.found()
            assert budget > cost == cost_of(tables, choices)
            budget = cost
    return budget


@pytest.mark.parametrize(("labels", "variables", "unit"), [(3, 10, 1), (14, 4, 1), (5, 7, 2**45)])
def test_every_budget_gives_the_optimum_or_nothing(monkeypatch, labels, variables, unit):
    monkeypatch.setattr(depth_first, "BUDGET", 500)
    for seed in range(150):
        tables, costs = random_tables(seed, unit, labels, variables, in_pairs=True)
        ceiling = int(min(costs.min() + 20 * unit, 120 * unit))
        search = DepthFirst(tables, ceiling)
        for budget in itertools.chain([ceiling, 1], (int(min(costs.min() + d, ceiling)) for d in (-1, 0, 1))):
            assert least_below(search, tables, budget) == min(costs.min(), budget)
