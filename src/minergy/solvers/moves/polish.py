"""Better labels from those that message passing reads off."""

from collections.abc import Callable

from minergy._arrays import Array
from minergy.model import Model
from minergy.solvers.base import Solver, Steps
from minergy.solvers.incumbent import Incumbent
from minergy.solvers.moves.expansion import Expansion
from minergy.solvers.moves.fusion import Fusion


def polish_and_fuse(model: Model, labels: Array | None, best: Array | None, run: Callable[..., Steps]) -> Steps:
    """Local optima from different starts are right in different places, and fusion takes the better of each.

    `run(solver, start=None)` gives a solver's steps from some labels, by default the best by then.
    """
    expansion: Solver = Expansion(cycles=2)
    if labels is None or model.terms or expansion.obstacle(model):
        return
    polished = Incumbent(model)
    yield from polished.follow(run(expansion, start=labels))
    proposal = labels if polished.labels is None else polished.labels
    yield from run(Fusion(proposals=[proposal] if best is None else [best, proposal]))
