"""Where a descent over many labels starts: at the labels of a few iterations of TRW-S.

Under noise the cheapest of many labels says little, and expansions freeze the chance regions that they begin with.
Messages weigh all labels at once over long distances. They end several percent lower there, and elsewhere save
about as much time as they take.
"""

from collections.abc import Generator

import numpy as np

from minergy._arrays import Array
from minergy._run import Run
from minergy.errors import TooLargeError
from minergy.model import Model
from minergy.model.costs import read, weigh
from minergy.solvers.duals.relaxation import Relaxation
from minergy.solvers.moves.cuts import allowance
from minergy.solvers.moves.units import MANY_LABELS, Costs
from minergy.topology import Grid

ON_GRIDS = 6  # iterations
ON_GRAPHS, WORK = (12, 48), 1 << 24  # there they carry less far: as many as WORK edges times labels allow
STEEPEST = 25**2  # the messages of squares with a higher cap would take five times as long as all the moves
LEEWAY = 1.1  # on the moves' allowance of memory, which messages in 32 bits just pass


def from_messages(costs: Costs, run: Run) -> Generator[None, None, Array | None]:
    """None where the labels are few, or messages would be slow or need more memory than the moves may take."""
    model = costs.model
    if model.n_labels < MANY_LABELS or costs.distance is None or costs.penalties or costs.infinite:
        return None
    if costs.distance.power == 2 and costs.distance.largest(model.n_labels) > STEEPEST:
        return None
    if model.pairwise is not costs.distance:
        model = model.replace(
            pairwise=costs.distance, weights=weigh(read(model.weights), np.array(costs.factor, float))
        )
    room = LEEWAY * allowance(model.topology, model.n_labels)
    limit = room if run.memory_limit is None else min(room, run.memory_limit)
    relaxation = Relaxation(model, Run(run.threads, memory_limit=limit))
    try:
        for _ in relaxation.steps(_iterations(model)):
            yield
    except TooLargeError:
        return None
    assert relaxation.labels is not None
    return costs.allowed(relaxation.labels)


def _iterations(model: Model) -> int:
    if isinstance(model.topology, Grid):
        return ON_GRIDS
    fewest, most = ON_GRAPHS
    return min(max(WORK // (model.topology.edge_shape[0] * model.n_labels + 1), fewest), most)
