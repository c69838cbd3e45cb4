"""A network of any numbers, solved exactly by an engine that knows only small integers.

Whole numbers go in as they are. Others become multiples of a power of two, rounded up, so the flow found is at
most one unit per arc above the true one. Terminals are clamped to more than their node's edges can carry, which
changes no cut. Edges too large for the lane are clamped as well, which changes no minimum cut if the flow stays
below the clamp. Where the flow shows the format to be too narrow or too coarse, a better one is loaded.

Floats on a large grid may first be cut in a *coarse* format: 32 bits, rounded down. `contraction.py` turns that flow
into the cut that 64 bits would give. If too many nodes stay undecided, the flow goes on in 64 bits.
"""

import math
from collections.abc import Callable, Generator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from minergy._arrays import INT32, INT64, Array, Number, flat_for_kernel, for_kernel
from minergy._run import SERIAL, Run
from minergy._survey import EVERYWHERE, Extent, survey
from minergy.errors import TooLargeError
from minergy.flow.contraction import SUM_ERROR, Contraction, GridNetwork, Row, cut_capacity
from minergy.flow.engine import Engine, edge_limit, terminal_limit
from minergy.flow.engines import footprint, lane_for, new_engine
from minergy.flow.feasibility import refuse_infinite_path
from minergy.flow.fixed_point import DOWN, UP, finest_shift, fixed_format, load_edges, load_terminals, sum_positive
from minergy.flow.grid.engine import GridEngine
from minergy.topology import Grid, Topology

PRECISION = 2.0**-33
"""The relative error allowed to rounding: a tenth of what is promised."""
COARSE_FROM = 2**16
"""The number of nodes and edges from which the coarse format saves more than the contraction costs."""
UNDECIDED = 1 / 16
"""The largest share of the nodes that is cut as a graph after the coarse format."""
FINER = 32
"""The bits that the full format has beyond the coarse one."""


class Problem:
    """Borrowed capacities and the engine that holds their image.

    Parameters
    ----------
    capacity, reverse : scalars or one value per edge; one object if the network is symmetric.
    source, sink : per node, of one type, 0 outside the mask. Without `sink`, `source` is their difference.
    edges : the extent of `capacity` and `reverse`.
    whole : all finite values are whole numbers.
    run : each engine is reserved in it, for as long as the problem holds that engine.
    start : writes a first pseudoflow into each newly loaded engine.
    coarse_first : allows the coarse format. The cut must then be read from the problem, and not from its engine.

    Attributes
    ----------
    shift : the engine's unit is 2**-shift; None where it holds whole numbers as they are.
    """

    # After the coarse format: the nodes that it left undecided, and once those are cut too, the source side and flow.
    _contraction: Contraction | None = None
    _exact: tuple[Array, float] | None = None

    def __init__(
        self,
        topology: Topology,
        capacity: Array,
        reverse: Array,
        source: Array,
        sink: Array | None,
        edges: Extent,
        whole: bool,
        run: Run = SERIAL,
        start: Callable[[Engine], None] | None = None,
        coarse_first: bool = False,
    ) -> None:
        self._start, self._coarse_first = start, coarse_first
        self.topology, self.edges, self.whole, self.symmetric = topology, edges, whole, reverse is capacity
        self.capacity, self.reverse, self.source, self.sink = capacity, reverse, source, sink
        self.floating = "f" in (capacity.dtype.kind, reverse.dtype.kind, source.dtype.kind)
        self.degree, self.arcs = topology.degree, topology.size + math.prod(topology.edge_shape)
        self._build(run)

    @staticmethod
    def footprint(topology: Topology, edges: Extent, whole: bool, symmetric: bool) -> int:
        """The bytes that such a problem takes."""
        return footprint(topology, _first_lane(topology, edges, whole), symmetric)

    @property
    def flow(self) -> Number:
        """The flow so far, leaving out what passes straight from source to sink through a single node."""
        flow: Number = self._exact[1] if self._exact else self.in_true_units(self._supply - self.engine.surplus())
        return flow

    @property
    def error(self) -> float:
        """How far rounding to the unit can have lifted `flow`, and so how far the cut found can be from minimal."""
        if self._exact:
            return min(float(self.in_true_units(self.arcs / 2**FINER)), self.flow)
        return 0.0 if self.shift is None or self.is_coarse else min(self.in_true_units(self.arcs), self.flow)

    @property
    def is_coarse(self) -> bool:
        """Whether the engine holds floats in 32 bits, rounded down."""
        return self.shift is not None and self.engine.lane == INT32

    @property
    def holds_edges_exactly(self) -> bool:
        """Whether the engine's capacities equal the given ones."""
        return self.shift is None and not self._clamps_edges()

    def solve(self, run: Run) -> Generator[None, None, None]:
        """Bring the engine to a maximum flow in a format that is good enough."""
        if self.edges.infinite:
            refuse_infinite_path(self.topology, self.capacity, self.reverse, self.source, self.sink)
        yield from self.engine.solve(run)
        if self.is_coarse:
            if self._exact or (yield from self._finish_by_contraction(run)):
                return
            self.refine(run)
            yield
            yield from self.engine.solve(run)
        while self._improve_format(run):
            yield
            yield from self.engine.solve(run)

    def refine(self, run: Run) -> None:
        """Leave the coarse format for 64 bits, keeping the flow."""
        assert self.shift is not None
        coarse, sent = self.engine, self.balances() - self.engine.excess

        def keep_flow(engine: Engine) -> None:
            np.left_shift(coarse.flow, FINER, out=engine.flow, dtype=INT64)
            engine.excess -= np.left_shift(sent, FINER, dtype=INT64)

        start, self._start = self._start, keep_flow
        try:
            self.load_engine(INT64, self.shift + FINER, run)
        finally:
            self._start = start

    def smallest_source_side(self, run: Run) -> Array:
        """After `solve`, a new boolean array: of all minimum cuts, the one with the fewest nodes on the source side."""
        return self._exact[0].copy() if self._exact else self.engine.smallest_source_side(run)

    def largest_source_side(self, run: Run) -> Array:
        """After `solve`, a new boolean array: the minimum cut with the most nodes on the source side."""
        return (self._contraction or self.engine).largest_source_side(run)

    def balances(self) -> Array:
        """source - sink at each node, as the engine was given it."""
        balances = np.empty(self.topology.size, self.engine.lane)
        load_terminals(self.source, self.sink, balances, self._terminal_form)
        return balances

    def _build(self, run: Run = SERIAL) -> None:
        """Choose a format, and load a new engine."""
        if self.whole:
            self.load_engine(_first_lane(self.topology, self.edges, True), None, run)
        else:
            shift = self._shift_for(self.edges.high or self._largest_terminal())
            if self._suits_coarse(run):
                self.load_engine(INT32, shift - FINER, run)
            else:
                self.load_engine(INT64, shift - 10 * self.edges.infinite, run)

    def _suits_coarse(self, run: Run) -> bool:
        """The memory must suffice for both formats, in case the coarse one decides too little."""
        if not (self._coarse_first and isinstance(self.topology, Grid) and self.arcs >= COARSE_FROM):
            return False
        both = sum(footprint(self.topology, lane, self.symmetric) for lane in (INT32, INT64))
        return self.edges.high > 0 and not self.edges.infinite and run.fits(both + 16 * self.topology.size)

    def load_engine(self, lane: np.dtype[Any], shift: int | None, run: Run = SERIAL) -> None:
        """Start over with the capacities in a new engine of this lane type, in units of 2**-shift."""
        rounding = DOWN if lane == INT32 else UP
        edge_form = fixed_format(shift, edge_limit(lane, self.degree), rounding)
        terminal_form = fixed_format(shift, terminal_limit(lane), rounding)
        held = run.reserve(footprint(self.topology, lane, self.symmetric), f"this cut, in {8 * lane.itemsize} bits,")
        engine = new_engine(self.topology, lane, self.symmetric)
        real, capacity = real_edges(self.topology), engine_rows(self.topology, self.capacity)
        reverse = capacity if self.symmetric else engine_rows(self.topology, self.reverse)

        def load_row(k: int) -> int:
            if k < 0:
                load_terminals(self.source, self.sink, engine.excess, terminal_form)
                return sum_positive(engine.excess)
            load_edges(capacity[k], engine.capacity[k], edge_form, real[k])
            if not self.symmetric:
                load_edges(reverse[k], engine.reverse[k], edge_form, real[k])
            if self.arcs > 2**16:
                engine.flow[k] = 0  # a fresh page that is read before it is written faults twice
            return 0

        supply = run.map(load_row, range(-1, len(real)), self.topology.size)[0]
        if self._start:
            self._start(engine)
        engine.changed()
        self.engine, self._supply, self.shift = engine, supply, shift  # only now, in case of Ctrl-C
        self._edge_form, self._terminal_form, self._held = edge_form, terminal_form, held
        self._contraction = self._exact = None

    def _finish_by_contraction(self, run: Run) -> Generator[None, None, bool]:
        """From a maximum flow in the coarse format, find the exact cut. Says whether that succeeded."""
        network = self._flat_network()
        side = self.engine.smallest_source_side(run)
        flow = cut_capacity(network, side)
        self._contraction = self._contraction or self._contract(network, flow, run)
        if self._contraction is None:
            return False
        yield from self._contraction.engine.solve(run)
        if not np.array_equal(best := self._contraction.smallest_source_side(run), side):
            flow = cut_capacity(network, best)
        if 0 < self._edge_form.scaled(flow) * 2**FINER * PRECISION < self.arcs:
            return False  # the flow is so small beside the largest edge that even 64 bits need a finer unit
        self._exact = best, flow
        return True

    def _contract(self, network: GridNetwork, cost: float, run: Run) -> Contraction | None:
        """What remains undecided, given the cost of the coarse cut; None if that is too much."""
        engine, mask = self.engine, self.topology.mask
        assert isinstance(engine, GridEngine)
        assert self.shift is not None
        ceiling = self._edge_form.scaled(cost) * (1 + SUM_ERROR) + self.arcs / 2**FINER  # 64 bits round up
        if not (gap := ceiling - (self._supply - engine.surplus())) < self._edge_form.limit:
            return None
        to_source, to_sink = (engine.tied_to_terminal(sign, math.ceil(gap), run) for sign in (1, -1))
        undecided = to_source == to_sink
        if mask is not None:
            undecided &= mask.reshape(-1)
        if np.count_nonzero(undecided) > UNDECIDED * self.topology.size:
            return None
        form = fixed_format(self.shift + FINER, edge_limit(INT64, self.degree))
        return Contraction(network, to_source, np.flatnonzero(undecided), form, run)

    def _flat_network(self) -> GridNetwork:
        grid = self.topology
        assert isinstance(grid, Grid)
        along = [flat_for_kernel(row) for row in engine_rows(grid, self.capacity)]
        against = along if self.symmetric else [flat_for_kernel(row) for row in engine_rows(grid, self.reverse)]
        rows = [Row(*row) for row in zip(along, against, real_edges(grid), grid.steps, strict=True)]
        source = flat_for_kernel(self.source)
        return GridNetwork(rows, source, source[:0] if self.sink is None else flat_for_kernel(self.sink))

    def _shift_for(self, ceiling: Number) -> int:
        """The finest unit that leaves edges up to `ceiling` unclamped."""
        return finest_shift(ceiling, edge_limit(INT64, self.degree))

    def _largest_terminal(self) -> Number:
        return max(survey(part).magnitude for part in (self.source, self.sink) if part is not None)

    def in_true_units(self, units: Any) -> Any:
        """An amount of the engine's, in the units of the capacities."""
        return self._edge_form.from_units(units)

    def _clamps_edges(self) -> bool:
        return self.edges.infinite or self._edge_form.scaled(self.edges.high) > self._edge_form.limit

    def _improve_format(self, run: Run) -> bool:
        """Load a better format if the maximum flow shows the need. The old engine stays until then."""
        if self.holds_edges_exactly:
            return False
        units = self._supply - self.engine.surplus()
        if self._clamps_edges() and units >= self._edge_form.limit:
            self._widen(units, run)
            return True
        if self.shift is not None and 0 < units * PRECISION < self.arcs:
            shift = self.shift + self._shift_for(2 * units)
            if shift > self.shift:
                self.load_engine(INT64, shift, run)
                return True
        return False

    def _widen(self, units: int, run: Run) -> None:
        """Make room for a flow that has reached the clamp."""
        if self.engine.lane != INT64:
            self.load_engine(INT64, None, run)
        elif self.floating:
            self.load_engine(INT64, (self.shift or 0) + self._shift_for(units) - 20, run)
        else:
            raise TooLargeError(
                f"an edge's capacity and the flow both pass {self._edge_form.limit:.3g}, which 64-bit integers "
                "cannot carry on this topology; divide the capacities, or use floats"
            )


def _first_lane(topology: Topology, edges: Extent, whole: bool) -> np.dtype[Any]:
    if not whole:
        return INT64
    lane = lane_for(topology, edges.high)
    return np.promote_types(lane, INT32) if edges.infinite else lane


def real_edges(topology: Topology) -> Sequence[Array]:
    """For each of the engine's rows, bytes that tell edges from ignored slots."""
    if not isinstance(topology, Grid):
        return [EVERYWHERE]
    if topology.mask is None and topology.size * topology.degree <= 2**16:
        return _real_edges_of_small(topology.shape, topology.offsets.tobytes())
    return _real_edges(topology)


def _real_edges(grid: Grid) -> Sequence[Array]:
    return tuple(for_kernel(grid.edge_mask()).view(np.uint8).reshape(len(grid.offsets), grid.size))


@lru_cache(32)
def _real_edges_of_small(shape: tuple[int, ...], offsets: bytes) -> Sequence[Array]:
    """Small grids come in thousands of one shape, and making the mask would be a third of their time."""
    return _real_edges(Grid(shape, offsets=np.frombuffer(offsets, np.int64).reshape(-1, len(shape))))


def engine_rows(topology: Topology, values: Array) -> list[Array]:
    """A scalar or a value per edge as the engine's rows."""
    if values.ndim:
        return [values[k] for k in range(len(values))] if values.ndim > 1 else [values]
    if isinstance(topology, Grid):
        return [np.full(topology.shape, values)] * len(topology.steps)
    return [np.full(topology.edge_shape, values)]
