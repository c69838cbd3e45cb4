import numpy as np

import minergy as mg
from minergy._finish import finish
from minergy._run import Run
from minergy.solvers.messages import links
from minergy.solvers.messages.clusters import Clusters


def test_rows_move_the_same_costs_as_maps(monkeypatch):
    rng = np.random.default_rng(0)
    sizes, terms = rng.integers(2, 11, 12), []
    for order in rng.integers(2, 5, 30):
        sites = rng.permutation(12)[:order]
        terms.append(mg.Factor(sites, np.where(rng.random(sizes[sites]) < 0.1, np.inf, rng.random(sizes[sites]))))
    model, ends = mg.Model(mg.Grid(12), rng.random((12, 10)), weights=0, terms=terms), []
    for shortest in (1, 10**6):
        monkeypatch.setattr(links, "LONG_ROW", shortest)
        clusters = Clusters(model, Run(1))
        finish(clusters.load())
        for _ in range(3):
            finish(clusters.iterate())
        assert set(np.sign(clusters.g.rows)) == ({-1, 0, 1} if shortest == 1 else {0})
        ends.append(np.append(clusters.g.entries, clusters.total))
    assert np.array_equal(*ends)
