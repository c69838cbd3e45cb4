"""The messages of a pairwise model, and passes over them that can be interrupted and shared among threads."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from minergy._arrays import Array, aligned_zeros
from minergy._jit.vector import LANES
from minergy._run import Run
from minergy.model import Model
from minergy.solvers.base import Steps
from minergy.solvers.messages.distance_transform import Workspace, steps_per_message
from minergy.solvers.messages.rounded import Rounded
from minergy.solvers.messages.schedule import plan
from minergy.solvers.messages.sweep import HIGH, LOW

SLICE = 1 << 22
"""Vector operations between two looks at the clock."""
GRAIN = 1 << 9
"""Vector operations that are worth handing to a thread."""

NO_LABELS = np.empty(0, np.int32)


def copy_vectors(source: Array, target: Array) -> Steps:
    """Copy a flat array, with pauses."""
    for start in range(0, len(source), 8 * SLICE):
        yield None
        target[start : start + 8 * SLICE] = source[start : start + 8 * SLICE]


class Messages:
    """A vector for each edge of a model, at first zero. A method adds its own `iterate`, which must `load` first.

    Attributes
    ----------
    bits, copies : the narrowest lanes that a method can use, and the vectors per edge that it keeps.
    values : the messages, in the units of the `rounded` costs.
    total : the bound of the last pass, in those units.
    """

    bits, copies = 16, 1

    def __init__(self, model: Model, run: Run) -> None:
        self.model, self.run = model, run

    def load(self) -> Steps:
        """Round the model and plan the passes, if that is still to do."""
        if not hasattr(self, "values"):
            rounded = Rounded(self.model, self.run, self.bits, self.copies)
            yield from rounded.load()
            self.allocate(rounded)

    def allocate(self, rounded: Rounded) -> None:
        """Make messages of zeros, and a schedule, for these costs."""
        self.rounded, self.total = rounded, 0
        self.values = self.vectors(rounded.edges.size)
        sites, chunks = max(self.model.topology.size, 1), len(rounded.costs.layout.chunks)
        per_edge = 1 + steps_per_message(rounded.costs.pairs, self.model.n_labels)
        effort = (sites + rounded.edges.size * per_edge) * chunks * rounded.bits // 16  # vector operations in a pass
        per_site = effort // sites
        threads = self.run.threads if effort > 1024 * GRAIN else 1
        self._plan, threads = plan(rounded.edges, threads, GRAIN // per_site + 1, SLICE // 16 // per_site + 1)
        self._runs_per_slice = max(threads, len(self._plan.runs) * SLICE // effort)
        padded = (chunks + 4) * LANES  # so that no two threads share a cache line
        self._workspaces = [
            Workspace(np.zeros(padded, rounded.lane), np.zeros(padded, rounded.lane), np.zeros(padded, np.int64))
            for _ in range(threads)
        ]

    @property
    def bound(self) -> float:
        """The lower bound of the last pass."""
        return float(self.rounded.bound(self.total))

    @property
    def footprint(self) -> float:
        """About how many bytes it holds."""
        return self.rounded.memory.size

    def vectors(self, count: int) -> Array:
        """Zeros for so many sites or edges."""
        return aligned_zeros(count * self.rounded.width, self.rounded.lane)

    def visit_all(self, kernel: Callable[..., None], task: Any) -> Steps:
        """Make one pass over all sites, by a kernel that calls `sweep.visit_runs` with this task."""
        counters, runs = np.zeros(LOW + 1, np.int64), len(self._plan.runs)

        def take_part(workspace: Workspace) -> None:
            kernel(self.rounded.costs, self.values, task, workspace, self._plan, counters, stop)

        for start in range(0, runs, self._runs_per_slice):
            if start:
                yield None
            stop = min(start + self._runs_per_slice, runs)
            self.run.map(take_part, self._workspaces)
        self.total = (int(counters[HIGH]) << 32) + int(counters[LOW])

    def widen(self, bits: int, ceiling: float = math.inf) -> Steps:
        """Round the model again, in wider lanes or under a lower ceiling, and keep the messages."""
        values, earlier = self.values, self.rounded
        finer = Rounded(self.model, self.run, bits, ceiling=ceiling, edges=earlier.edges)
        yield from finer.load()
        self.allocate(finer)
        if ceiling < math.inf:  # scaling a dearer message could overflow
            np.minimum(values, int(finer.costs.top * (earlier.scale / finer.scale)), out=values)
        np.multiply(values, np.float64(finer.scale / earlier.scale), out=self.values, casting="unsafe")
        np.minimum(self.values, finer.costs.top, out=self.values)
