"""Better labels from those that message passing reads off."""

import math
from collections.abc import Callable

import numpy as np

from minergy._arrays import Array
from minergy.model import Model
from minergy.model.costs import read
from minergy.model.memo import once
from minergy.model.structure import ON_EDGES
from minergy.solvers.base import Solver, Steps
from minergy.solvers.incumbent import Incumbent
from minergy.solvers.moves.expansion import Expansion
from minergy.solvers.moves.fusion import Fusion

FEW_ENTRIES, MANY_REPEL = 2**19, 0.15
"""The searches replace moves where the edges' tables have at most so many entries, and this share of them repel."""


@once(*ON_EDGES)
def defeats_moves(model: Model) -> bool:
    """Whether it is small, and many edges prefer different labels. Moves must truncate those, and gain little."""
    if model.pairs.per_edge or not 0 < math.prod(model.topology.edge_shape) * model.n_labels**2 <= FEW_ENTRIES:
        return False
    table, weights = model.pairs.tables(), read(model.weights)
    repelling = weights > 0 if (table.diagonal() > np.roll(table, 1, axis=1).diagonal()).all() else weights < 0
    return bool(np.mean(repelling) >= MANY_REPEL)


def polish_and_fuse(model: Model, labels: Array | None, best: Array | None, run: Callable[..., Steps]) -> Steps:
    """Local optima from different starts are right in different places, and fusion takes the better of each.

    `run(solver, start=None)` gives a solver's steps from some labels, by default the best by then.
    """
    expansion: Solver = Expansion(cycles=2)
    if labels is None or model.terms or defeats_moves(model) or expansion.obstacle(model):
        return
    polished = Incumbent(model)
    yield from polished.follow(run(expansion, start=labels))
    proposal = labels if polished.labels is None else polished.labels
    yield from run(Fusion(proposals=[proposal] if best is None else [best, proposal]))
