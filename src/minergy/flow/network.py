"""A flow network that can be solved, changed, and solved again from the old flow."""

import copy
import math
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from minergy._arrays import Array, Number, as_array, as_indices, as_numbers, check_shape, exact_sum, for_kernel, refuse
from minergy._finish import finish
from minergy._run import Callback, Run
from minergy._survey import EVERYWHERE, Extent, survey
from minergy.errors import InfeasibleError, InputError
from minergy.flow.cut import Cut
from minergy.flow.dynamic import Change, DynamicProblem, compact_type
from minergy.flow.engines import require_room
from minergy.flow.parametric import thresholds
from minergy.flow.problem import edge_rows, real_edges
from minergy.topology.base import Topology, check_topology

_RULE = "a capacity must be 0 or more (a Model takes negative weights)"


class Network:
    """Nodes tied to a source and a sink, and edges between them.

    Capacities are integers or floats, and may be inf. The network keeps its own compact copy of them.

    Parameters
    ----------
    topology : a `Grid` or a `Graph`.
    capacity : along each edge; a scalar, or one value per edge.
    reverse : against each edge; by default the same as `capacity`.
    source, sink : from the source to each node, and from each node to the sink; a scalar, or one value per node.
    threads : for reading the arrays; all cores by default.

    Examples
    --------
    >>> from minergy import Graph
    >>> network = Network(Graph(2, [(0, 1)]), capacity=3, source=[5, 0], sink=[0, 4])
    >>> cut = network.solve()
    >>> cut.value, cut.source_side.tolist()
    (3, [True, False])
    >>> network.update([1], sink=2)
    >>> network.solve().value
    2
    """

    def __init__(
        self,
        topology: Topology,
        *,
        capacity: ArrayLike,
        reverse: ArrayLike | None = None,
        source: ArrayLike = 0,
        sink: ArrayLike = 0,
        threads: int | None = None,
    ) -> None:
        check_topology(topology)
        run, self.topology = Run(threads), topology
        size = math.prod(topology.edge_shape) + topology.size
        require_room(run, 4 * size + 5 * topology.size, "a network of this size")
        forward, edges = _checked_edges(topology, capacity, "capacity", run)
        backward = forward
        if reverse is not None and reverse is not capacity:
            backward, more = _checked_edges(topology, reverse, "reverse", run)
            if more == edges and np.array_equal(forward, backward):
                backward = forward
            edges = edges.join(more)
        (supply, supplied), (demand, demanded) = run.map(
            lambda given: _checked_sites(topology, *given), [(source, "source"), (sink, "sink")], topology.size
        )
        whole = not (edges.fractional or supplied.fractional or demanded.fractional)
        kind = np.promote_types(compact_type(supply, supplied), compact_type(demand, demanded))
        if size > 2**20:
            copies = 2 * topology.size * kind.itemsize + (not whole) * forward.nbytes * (1 + (backward is not forward))
            engine = DynamicProblem.footprint(topology, edges, whole, backward is forward)
            require_room(run, copies + engine, "this network")
        supply, demand = run.map(lambda values: _own_sites(topology, values, kind), [supply, demand], topology.size)
        if supplied.infinite and demanded.infinite:
            _refuse_ties(topology, np.flatnonzero((supply == np.inf) & (demand == np.inf)))
        self._problem = DynamicProblem(topology, forward, backward, supply, demand, edges, whole, run)

    @property
    def capacity(self) -> Array:
        """A copy of the capacity along each edge."""
        return self._widened(self._problem.capacity, self.topology.edge_shape)

    @property
    def reverse(self) -> Array:
        """A copy of the capacity against each edge."""
        return self._widened(self._problem.reverse, self.topology.edge_shape)

    @property
    def source(self) -> Array:
        """A copy of the capacity from the source to each node."""
        return self._widened(self._problem.source, self.topology.shape)

    @property
    def sink(self) -> Array:
        """A copy of the capacity from each node to the sink."""
        return self._widened(self._problem.sink, self.topology.shape)

    def solve(
        self, threads: int | None = None, time_limit: float | None = None, callback: Callback | None = None
    ) -> Cut:
        """Find the minimum cut, starting from the flow of the last call.

        Parameters
        ----------
        threads : all cores by default. The cut does not depend on it.
        time_limit : seconds, compilation aside. An unfinished `Cut` says so, and another call goes on from there.
        callback : receives a `Progress` now and then, and stops the run by returning True.
        """
        run, problem = Run(threads, time_limit, None, callback), self._problem
        with problem.lock:
            steps = problem.solve(run)
            try:
                for _ in steps:
                    if run.interrupts("cut", bound=_bound(problem, problem.value) if callback else -math.inf):
                        break
            finally:
                steps.close()
            value = problem.value
            bound = _bound(problem, value)
            if run.interruption:
                side = (problem.engine.excess > 0).reshape(self.topology.shape)
                value = self._value_of(side)
            else:
                side = problem.engine.smallest_source_side(run).reshape(self.topology.shape)
            return Cut(float(value) if problem.floating else value, bound, run.interruption or "optimal", side, problem)

    def thresholds(self, slopes: ArrayLike = 1, threads: int | None = None) -> Array:
        """Every minimum cut of the networks that have `sink + t * slopes` in place of `sink`, for all real t.

        Returns one float per node, such that the smallest source side at t is `thresholds > t`. The distinct finite
        ones are the breakpoints. A node that never changes side gets inf or -inf. The network stays as it is.

        Parameters
        ----------
        slopes : a scalar or one finite value per node, 0 or more.
        threads : all cores by default. The thresholds do not depend on it.

        Examples
        --------
        >>> from minergy import Grid
        >>> Network(Grid(3), capacity=1, source=[6, 2, 1]).thresholds().tolist()
        [5.0, 2.0, 2.0]
        """
        topology, problem, rates = self.topology, self._problem, as_numbers(slopes, "slopes")
        check_shape(rates, "slopes", (), topology.shape)
        counts = True if topology.mask is None or not rates.ndim else topology.mask
        refuse(~((rates >= 0) & (rates < np.inf)) & counts, rates, "slopes", "a slope must be finite, and 0 or more")
        with problem.lock:
            capacity, balance = self.capacity, self.source - self.sink
            reverse = capacity if problem.symmetric else self.reverse
        return finish(thresholds(topology, capacity, reverse, balance, rates, Run(threads)))

    def update(self, nodes: ArrayLike, *, source: ArrayLike | None = None, sink: ArrayLike | None = None) -> None:
        """Set the terminal capacities of some nodes. Earlier cuts stay as they were.

        Parameters
        ----------
        nodes : flat indices, or a boolean array in the topology's shape. For a repeated node the last value counts.
        source, sink : a scalar or one value per node given; None keeps the present ones.
        """
        problem, mask = self._problem, self.topology.mask
        places = _checked_places(nodes, "nodes", self.topology.shape)
        real = None if mask is None else mask.reshape(-1)[places]
        with problem.lock:
            supply = problem.source[places] if source is None else source
            demand = problem.sink[places] if sink is None else sink
            change = _checked_change(False, places, real, source=supply, sink=demand)
            _refuse_ties(self.topology, change.places[(change.first == np.inf) & (change.second == np.inf)])
            problem.apply(change)

    def update_edges(self, edges: ArrayLike, *, capacity: ArrayLike, reverse: ArrayLike | None = None) -> None:
        """Set the capacities of some edges. Earlier cuts stay as they were.

        Parameters
        ----------
        edges : flat indices into an array of one value per edge, or a boolean array of that shape.
        capacity, reverse : a scalar or one value per edge given. By default `reverse` is the same as `capacity`.
        """
        slots = _checked_places(edges, "edges", self.topology.edge_shape)
        real = (self.topology.edge_ends(slots.reshape(-1))[1] >= 0).reshape(slots.shape)
        change = _checked_change(True, slots, real, capacity=capacity, reverse=capacity if reverse is None else reverse)
        with self._problem.lock:
            self._problem.apply(change)

    def copy(self) -> "Network":
        """An independent network with the same capacities and flow."""
        return copy.deepcopy(self, {id(self.topology): self.topology})

    __copy__ = copy

    def __repr__(self) -> str:
        return f"Network({self.topology!r})"

    def _widened(self, values: Array, shape: tuple[int, ...]) -> Array:
        return values.astype(np.float64 if self._problem.floating else np.int64, order="C").reshape(shape)

    def _value_of(self, side: Array) -> Number:
        problem, shape = self._problem, self.topology.edge_shape
        parts = [np.where(side.reshape(-1), problem.sink, problem.source)]
        capacity, reverse = problem.capacity.reshape(shape), problem.reverse.reshape(shape)
        for block in self.topology.edge_blocks(2**20):
            tail, head = side[block.tails], side[block.heads]
            parts += [capacity[block.slots][tail & ~head], reverse[block.slots][head & ~tail]]
        return sum(exact_sum(part) for part in parts)


def _bound(problem: DynamicProblem, value: Number) -> Number:
    return (
        (value - problem.error) * (1 - 2.0**-45)
        if problem.floating and not (problem.whole and value < 2**53)
        else value
    )


def _refuse_bad(extent: Extent, values: Array, real: Any, name: str) -> None:
    if extent.invalid or extent.low < 0:
        refuse(~(values >= 0) & (real() if values.ndim else True), values, name, _RULE)


def _checked_edges(topology: Topology, given: ArrayLike, name: str, run: Run) -> tuple[Array, Extent]:
    values = as_numbers(given, name)
    check_shape(values, name, (), topology.edge_shape)
    if not values.ndim:
        extent = survey(values)
    else:
        rows, real = edge_rows(topology, values), real_edges(topology)
        found = run.map(lambda k: survey(rows[k], real[k]), range(len(rows)), topology.size)
        extent = reduce(Extent.join, found or [Extent()])
    _refuse_bad(extent, values, topology.edge_mask, name)
    return values, extent


def _checked_sites(topology: Topology, given: ArrayLike, name: str) -> tuple[Array, Extent]:
    values, mask = as_numbers(given, name), topology.mask
    check_shape(values, name, (), topology.shape)
    extent = survey(
        values, EVERYWHERE if mask is None or not values.ndim else for_kernel(mask).reshape(-1).view(np.uint8)
    )
    _refuse_bad(extent, values, lambda: True if mask is None else mask, name)
    return values, extent


def _own_sites(topology: Topology, values: Array, kind: np.dtype[Any]) -> Array:
    own = np.empty(topology.shape, kind)
    own[...] = values
    if topology.mask is not None:
        own[~topology.mask] = 0
    return own.reshape(-1)


def _refuse_ties(topology: Topology, tied: Array) -> None:
    if tied.size:
        raise InfeasibleError(f"infeasible: source and sink are both inf at {topology.site_name(tied[0])}; lower one")


def _checked_places(places: ArrayLike, name: str, shape: tuple[int, ...]) -> Array:
    if isinstance(places, tuple) and len(places) == len(shape) > 1:
        raise InputError(f"{name} is a tuple of coordinates; pass np.ravel_multi_index({name}, {shape})")
    if (chosen := as_array(places, name)).dtype == bool:
        check_shape(chosen, name, shape)
        return np.flatnonzero(chosen)
    return as_indices(places, name, 0, math.prod(shape) - 1).astype(np.int64)


def _checked_change(on_edges: bool, places: Array, real: Array | None, **given: ArrayLike) -> Change:
    """The last mention of each place that takes part."""
    flat = places.reshape(-1)
    kept: Any = slice(None)
    if real is not None or (flat[1:] <= flat[:-1]).any():
        kept = np.arange(flat.size)[::-1] if real is None else np.flatnonzero(real)[::-1]
        kept = kept[np.unique(flat[kept], return_index=True)[1]]
    parts = []
    for name, part in given.items():
        values = as_numbers(part, name)
        check_shape(values, name, (), places.shape)
        parts.append((values.flatten() if values.ndim else values.repeat(flat.size))[kept])
        _refuse_bad(survey(parts[-1]), values, lambda: True if real is None else real, name)
    return Change(on_edges, flat[kept], *parts)
