import itertools

import numpy as np

from minergy.model.factor_graph.scopes import as_lists
from minergy.model.factor_graph.tables import FactorGraph, Lists, join, starts


def random_tables(seed, unit=1, labels=3, variables=10, in_pairs=False):
    """Tables over two or three variables, with ties and by turns inf, and the cost of every labelling."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(2, labels + 1, rng.integers(3, variables + 1))
    scopes = [sorted(rng.permutation(len(sizes))[: rng.integers(2, 4)]) for _ in range(rng.integers(3 * len(sizes)))]
    if in_pairs:
        scopes = [[*pair] for pair in itertools.combinations(range(len(sizes)), 2) if pair[1] < 2 or rng.random() < 0.7]
    own, joint, costs = [], [], np.zeros(sizes)
    for scope in [[v] for v in range(len(sizes))] + scopes:
        table = rng.integers(0, 6, sizes[scope]) * unit + rng.integers(0, 2, sizes[scope])
        table = np.where(rng.random(table.shape) < 0.08 * (seed % 3), np.inf, table)
        (own if len(scope) == 1 else joint).append(table.ravel())
        costs += table.reshape([size if v in scope else 1 for v, size in enumerate(sizes)])
    unary, entries = (Lists(starts(join([[len(x) for x in part]])), join(part, float)) for part in (own, joint))
    return FactorGraph(unary, as_lists(scopes), entries), costs
