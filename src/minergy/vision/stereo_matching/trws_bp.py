"""`stereo`'s default: four passes of messages over a picture, and then moves of whole patches.

1. A forward and a backward pass of TRW-S (`wavefront.py`) give the lower bound.
2. Two passes of belief propagation, from those messages, give labels. They settle far sooner than more of TRW-S would.
3. Where there is no texture the labels now lie in blotches, which `patches.py` dissolves.
4. Under strong smoothing four passes do not reach far enough. If the gap is then wide, TRW-S takes over.

Kolmogorov, "Convergent tree-reweighted message passing for energy minimization", PAMI 2006.
"""

from collections.abc import Generator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from minergy._arrays import Array
from minergy.model import Linear, Model
from minergy.model.blocks import has_float_type
from minergy.model.costs import read
from minergy.solvers.base import Job, Solver, Step, Steps
from minergy.solvers.common import overflow_obstacle
from minergy.solvers.messages.trws import Trws
from minergy.solvers.result import relative_gap
from minergy.solvers.stages import if_memory_allows, plain_grid_obstacle
from minergy.topology import Grid
from minergy.vision.stereo_matching.patches import move_patches
from minergy.vision.stereo_matching.wavefront import Wavefront, lane_type

_WIDEST_GAP = 0.08  # at 11% whole surfaces were wrong
_STRONG = 0.5  # a weight, as a share of the range of unary costs; below it a wide gap is the bound's fault
_MORE_ITERATIONS = 100


@dataclass(frozen=True)
class TrwsBp(Solver):
    """For `Linear` costs between the 4 neighbours of a whole 2-D grid, in integers."""

    name: ClassVar[str] = "passes"

    def obstacle(self, model: Model) -> str | None:
        if reason := plain_grid_obstacle(model):
            return reason
        assert isinstance(model.topology, Grid)
        if sorted(model.topology.offsets.tolist()) != [[0, 1], [1, 0]]:
            return "its grid is not 2-D with 4 neighbours"
        if has_float_type(model) or not model.integral:
            return "its costs are not integers"
        if not isinstance(model.pairs.distance, Linear) or model.weights_extent.low < 0:
            return "its pairs do not pay for a linear distance"
        return overflow_obstacle(model, 31) or Trws().obstacle(model)

    def steps(self, model: Model, job: Job) -> Steps:
        assert model.pairs.distance is not None
        cap = int(model.pairs.distance.largest(model.n_labels))
        yield Step(solver=self.name)
        if lane_type(model, cap) is None:
            yield from Trws(iterations=_MORE_ITERATIONS).steps(model, job)
            return
        labels, bound = yield from _four_passes(model, cap, job)
        yield Step(labels, energy := model.score(labels), scored=True)
        is_strong = model.weights_extent.high > _STRONG * (model.unary_extent.high - model.unary_extent.low)
        if is_strong and relative_gap(energy, bound) > _WIDEST_GAP:
            yield from if_memory_allows(Trws(iterations=_MORE_ITERATIONS), model, job._replace(init=labels))


def _four_passes(model: Model, cap: int, job: Job) -> Generator[Step | None, None, tuple[Array, float]]:
    """The labels once the patches have moved, and the bound."""
    grid = model.topology
    assert isinstance(grid, Grid)
    given = np.broadcast_to(read(model.weights), grid.edge_shape)[:: 1 if grid.offsets[0, 0] else -1]
    weights = np.zeros(grid.edge_shape, np.int16)
    weights[0, :-1], weights[1, :, :-1] = given[0, :-1], given[1, :, :-1]
    messages = Wavefront(model, weights, cap, job.run)
    yield from messages.load()
    yield from messages.sweep(1)
    yield from messages.sweep(-1)
    yield Step(bound=messages.bound)
    yield from messages.sweep(1, bp=True)
    yield from messages.sweep(-1, bp=True, reads_labels=True)
    messages.forget_messages()
    yield Step(labels := messages.labels(), np.inf)  # the driver scores them should the run end here
    return (yield from move_patches(labels, messages, weights, cap, job)), messages.bound
