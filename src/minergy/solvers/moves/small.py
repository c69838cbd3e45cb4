"""A whole descent on a small model as one compiled call, since the Python around a move takes longer than the move.

The call checks the costs, loads them, makes the moves and writes the labels. Its steps are the kernels of any other
descent, so on whole numbers it ends at the same labels. It always works in 64 bits, on the graph of the edges and
with one table, so it is compiled once. Anything out of the ordinary, such as a bad value or inf, is left to `Descent`.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from minergy._arrays import INT64, Array, for_kernel, frozen
from minergy._jit import inline, inlined, kernel, signed, unsigned
from minergy._jit.vector import LANES
from minergy.flow.graph.embedded import EmbeddedEngine, connect, cut, embedded_bytes, has_excess, new_embedded
from minergy.flow.small import ORDINARY
from minergy.solvers.moves.accept import Proposal, propose, take_regions_that_gain
from minergy.solvers.moves.best_label import visit_sites
from minergy.solvers.moves.energy import MoveTables, Sites
from minergy.solvers.moves.move_graph import BATCH, EXPAND, Move, set_edges, set_terminals
from minergy.solvers.moves.penalties import NO_TALLIES, Tallies
from minergy.solvers.moves.quantise import PRECISION, SMALL, blank_sites, highest_unary, load_unary
from minergy.topology import Grid, Topology
from minergy.topology.accessors import AdjacencyLists, EdgeList, adjacency_lists

MOST_WORK = 1 << 20
"""The most sites and edges times moves in a cycle, which then takes about two hundredths of a second."""
MOST_LABELS = 512
"""With more, their table would take longer than the moves."""
CYCLES_AT_ONCE = 12
TINY = 2.0**-900
"""The scale for smaller pair costs could overflow."""

DECLINED, UNFINISHED, TOO_COARSE, CONVERGED = range(4)
"""Nothing was done; the cycles ran out; finer units may gain more; no move gains."""

OPENING = "expansion"
"""What the opening moves of a schedule are."""

_HIGHEST = highest_unary(INT64)
_NONE_FIXED = frozen(np.empty(0, np.int32))
_visit_sites, _set_edges, _take_regions = inlined(visit_sites), inlined(set_edges), inlined(take_regions_that_gain)


class Schedule(NamedTuple):
    """A method as a list: sweeps of ICM, then the `opening` moves once, then the `cycle` again and again.

    Each row of the two arrays is a `Move`.
    """

    sweeps: int
    opening: Array
    cycle: Array

    @staticmethod
    def of(sweeps: int, opening: Sequence[Move], cycle: Sequence[Move]) -> "Schedule":
        """The same from lists of moves."""
        return Schedule(
            sweeps, *(frozen(np.array(moves, np.int64).reshape(-1, 3).copy()) for moves in (opening, cycle))
        )

    def resumed(self) -> "Schedule":
        """What is left for labels that need no opening."""
        return Schedule(0, self.opening[:0], self.cycle)


class _Workspace(NamedTuple):
    """All arrays of a descent. `flows` keeps a row per label, and `is_connected` says whether the engine is set up."""

    sites: Sites
    weights: Array
    cheapest: Array
    neighbours: AdjacencyLists
    engine: EmbeddedEngine
    is_connected: Array
    flows: Array
    shares: Array
    proposal: Proposal
    active: Array
    costs: Array
    tallies: Tallies
    degree: int


@inline
def _survey(values: Array) -> tuple[float, float, bool, bool]:
    """The least and the largest value, and whether all are ordinary and whole."""
    low, high, ordinary, whole = math.inf, -math.inf, True, True
    for i in range(values.size):
        low, high = min(low, values[i]), max(high, values[i])
        ordinary &= abs(values[i]) < ORDINARY
        whole &= np.floor(values[i]) == values[i]
    return low, high, ordinary, whole


@inline
def _make(work: _Workspace, pairs: MoveTables, rounding_error: int, move: Move) -> bool:
    """As `Descent.make`."""
    sites, engine, count = work.sites, work.engine, pairs.last_slot + 1
    for edge in range(count):
        engine.flow[edge] = work.flows[unsigned(move.alpha), edge]
    set_terminals(sites, move, engine.excess)
    arrays = engine.capacity, engine.reverse, engine.flow, engine.excess, work.shares[0], work.shares[1]
    edges = EdgeList(signed(0), engine.tails, engine.heads)
    _set_edges(sites, move, pairs, signed(pairs.top), edges, arrays, signed(0), count, False)
    is_expansion = move.kind == EXPAND and move.alpha == move.beta
    may_gain = (has_excess(engine, sites.size) or not is_expansion) and cut(engine, sites.size, count) >= is_expansion
    for edge in range(count):
        work.flows[unsigned(move.alpha), edge] = engine.flow[edge]
    if not may_gain:
        return False
    propose(sites, move, engine.side, work.proposal)
    return _take_regions(sites, pairs, work.neighbours, work.proposal, rounding_error, signed(0), sites.size)[1] > 0


@inline
def _follow(work: _Workspace, pairs: MoveTables, rounding_error: int, schedule: Schedule, cycles: int) -> int:
    """Make the sweeps and moves of a schedule. Returns the cycle in which it converged, from 1; 0 if it did not."""
    sites, failures = work.sites, 0
    work.active[:] = True
    for _ in range(schedule.sweeps):
        energy = sites, pairs, work.neighbours, work.tallies
        _visit_sites(*energy, work.active, work.costs, rounding_error, signed(0), sites.size)
    for cycle in range(-1, cycles):
        moves = schedule.opening if cycle < 0 else schedule.cycle
        if cycle < 0 or (cycle == 0 and len(schedule.opening)):
            work.flows[:] = 0
        for i in range(len(moves)):
            lowered = _make(work, pairs, rounding_error, Move(moves[i, 0], moves[i, 1], moves[i, 2]))
            failures = 0 if lowered or cycle < 0 else failures + 1
            if failures == len(moves):
                return cycle + 1
    return 0


@inline
def _slack(work: _Workspace, unary: Array, pairs: MoveTables) -> float:
    """As `Quantiser.slack`."""
    labels, count, total = work.sites.labels, pairs.n_labels, 0.0
    for p in range(work.sites.size):
        least = math.inf
        for label in range(count):
            least = min(least, unary[p * count + label])
        total += unary[p * count + labels[p]] - least
    for edge in range(pairs.last_slot + 1):
        entry = pairs.entries[labels[work.engine.tails[edge]] * count + labels[work.engine.heads[edge]]]
        total += pairs.weights[edge] * (entry - pairs.cheapest[edge])
    return total


@kernel
def _descend(
    work: _Workspace, unary: Array, table: Array, weights: Array, labels: Array, plan: Schedule, cycles: int
) -> tuple[int, int]:
    sites, count = work.sites, len(weights)
    ordinary, whole, low, high, heaviest = True, True, 0.0, 0.0, 0.0
    for values in (unary, weights, table):
        heaviest = max(-low, high)  # in the end, that of the weights
        low, high, are_ordinary, are_whole = _survey(values)
        ordinary, whole = ordinary & are_ordinary, whole & are_whole
    span, limit = heaviest * (high - low), _HIGHEST // max(work.degree, 4)
    if not ordinary or span > limit or 0 < span < TINY:
        return DECLINED, 0

    scale, rounding_error = (1.0, 0) if whole else (2.0 ** np.floor(np.log2(limit / 2 / max(span, TINY))), 2)
    for edge in range(count):
        work.weights[edge], work.cheapest[edge] = weights[edge], high if weights[edge] < 0 else low
    pairs = MoveTables(
        work.weights, work.cheapest, table, signed(0), sites.n_labels, count - 1, scale, span * scale + 2
    )
    for p in range(sites.size):
        sites.labels[p] = labels[p]
    load_unary(unary, _NONE_FIXED, sites, signed(0), scale, signed(_HIGHEST))
    if not work.is_connected[0]:
        connect(work.engine, sites.size, count)
        work.is_connected[0] = True

    made = _follow(work, pairs, signed(rounding_error), plan, cycles)
    for p in range(sites.size):
        labels[p] = sites.labels[p]
    if not made:
        return UNFINISHED, cycles
    is_too_coarse = not whole and 0 < _slack(work, unary, pairs) < 2 * (sites.size + count) / PRECISION / scale
    return TOO_COARSE if is_too_coarse else CONVERGED, made


class SmallDescents:
    """Descents on one topology with one number of labels. Threads may share it, as each takes a workspace of its own.

    Attributes
    ----------
    slots : those of the real edges, in the order in which their weights are given.
    """

    def __init__(self, topology: Topology, n_labels: int) -> None:
        self._size, self._degree, self._n_labels = topology.size, topology.degree, n_labels
        self.slots, self._tails, self._heads = topology.edge_list()
        self._idle: list[_Workspace] = []

    def descend(
        self, unary: Array, table: Array, weights: Array, labels: Array, plan: Schedule, cycles: float
    ) -> tuple[int, int]:
        """Improve flat int32 labels, in which -1 stands for a site's cheapest. Returns the outcome and the cycles made.

        It makes at most `CYCLES_AT_ONCE`, so that the caller can pause.
        """
        try:
            work = self._idle.pop()
        except IndexError:
            work = self._new_workspace()
        unary, table, weights = (for_kernel(values, np.float64).reshape(-1) for values in (unary, table, weights))
        outcome = _descend(work, unary, table, weights, labels, plan, int(min(cycles, CYCLES_AT_ONCE)))
        self._idle.append(work)
        return outcome

    def _new_workspace(self) -> _Workspace:
        size, count, n_labels = self._size, len(self.slots), self._n_labels
        engine = new_embedded(size, count)
        engine.tails[:count], engine.heads[:count] = self._tails, self._heads
        wanted, group = np.zeros((2, size + LANES), np.int64)
        return _Workspace(
            blank_sites(size, n_labels, INT64),
            np.zeros(count + LANES),
            np.zeros(count + LANES),
            adjacency_lists(size, self._tails, self._heads),
            engine,
            np.zeros(1, bool),
            np.empty((n_labels, count), np.int64),
            np.empty((2, min(count, BATCH) + LANES), np.int64),
            Proposal(wanted, group, np.empty(size, np.uint32)),
            np.empty(size, bool),
            np.empty(n_labels + LANES, np.int64),
            NO_TALLIES,
            self._degree,
        )


def is_small(topology: Topology, n_labels: int) -> bool:
    """Whether `small_descents` takes such a model."""
    slots = math.prod(topology.edge_shape)
    has_edges = any(topology.steps) if isinstance(topology, Grid) else slots > 0
    fits = topology.size + slots <= min(SMALL, MOST_WORK // n_labels) and n_labels <= MOST_LABELS
    return fits and has_edges and topology.mask is None


def small_bytes(topology: Topology, n_labels: int) -> int:
    """What a descent takes."""
    size, slots = topology.size + 128, math.prod(topology.edge_shape)
    return embedded_bytes(size, slots) + 8 * n_labels * (2 * size + slots + 3 * n_labels) + 64 * size + 88 * slots


def small_descents(topology: Topology, n_labels: int) -> SmallDescents:
    """The grids of one shape share their workspaces. A graph's depend on its edges, and are not kept."""
    if isinstance(topology, Grid):
        return _on_grid(topology.shape, topology.offsets.tobytes(), n_labels)
    return SmallDescents(topology, n_labels)


@lru_cache(8)
def _on_grid(shape: tuple[int, ...], offsets: bytes, n_labels: int) -> SmallDescents:
    return SmallDescents(Grid(shape, offsets=np.frombuffer(offsets, np.int64).reshape(-1, len(shape))), n_labels)
