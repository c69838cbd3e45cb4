"""Which labels have an expansion that pays, from one cut of as many copies of the model as there are labels.

On a small model a move costs mostly its calls, and of many labels few gain. A distance depends only on the difference
of two labels, so the copy for alpha holds the labels less alpha, and all copies expand label 0.
"""

import math
from collections.abc import Generator
from typing import cast

import numpy as np

from minergy._arrays import Array
from minergy._jit.vector import LANES
from minergy._run import Run
from minergy.flow.engines import footprint
from minergy.solvers.moves.access import Distances, Sites
from minergy.solvers.moves.builder import EXPAND, Move
from minergy.solvers.moves.copies import side_by_side
from minergy.solvers.moves.cuts import Cutter, edge_rows, effort
from minergy.solvers.moves.units import MANY_LABELS, Units
from minergy.topology import Grid, Topology

SMALL = 1 << 14  # the most `effort` of one move; beyond it, the calls are the lesser part
LARGEST = 1 << 22  # and of all moves together


class Screen:
    """All expansions of the labelling in `sites`, as it is at each call. Their flows are kept between calls."""

    def __init__(self, topology: Topology, sites: Sites, pairs: Distances, units: Units, run: Run, used: int) -> None:
        self._sites, count, size = sites, sites.n_labels, sites.size
        stack, slots = side_by_side([topology] * count), math.prod(topology.edge_shape)
        labels, paid, unary = planes = np.zeros((3, count * size + LANES), units.lane)
        self._labels, self._paid, offered = (plane[:-LANES].reshape(count, size) for plane in planes)
        offered[...] = sites.unary.reshape(count, -1)[:, :size]
        rows = pairs.weights[:slots].reshape(-1, size) if isinstance(topology, Grid) else pairs.weights[:slots]
        weights = np.concatenate([np.tile(rows, count).ravel(), pairs.weights[slots:]])
        copies = Sites(labels, paid, unary, 0, count * size, count)
        self._cutter = Cutter(stack, edge_rows(stack), copies, pairs._replace(weights=weights), None, units, run, used)

    @staticmethod
    def pays(topology: Topology, count: int) -> bool:
        """Whether it is faster than trying the moves one by one."""
        return count >= MANY_LABELS and 0 < effort(topology) <= min(SMALL, LARGEST // count)

    @staticmethod
    def footprint(topology: Topology, count: int, units: Units) -> int:
        """The bytes that it takes."""
        arrays = (4 * units.lane.itemsize + 6) * effort(topology)
        return count * (arrays + footprint(topology, units.lane, False))

    def gaining(self) -> Generator[None, None, list[bool]]:
        """For each label, whether its expansion would change anything."""
        sites = self._sites
        np.subtract(
            sites.labels[: sites.size], np.arange(sites.n_labels, dtype=self._labels.dtype)[:, None], self._labels
        )
        self._paid[...] = sites.paid[: sites.size]
        side: Array = yield from self._cutter.cut(Move(EXPAND), recurs=True)
        return cast(list[bool], side.reshape(self._labels.shape).any(axis=1).tolist())
