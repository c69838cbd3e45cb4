"""A flow network that can be solved, changed, and solved again from the old flow."""

import copy
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from minergy._arrays import (
    Array,
    Number,
    as_array,
    as_indices,
    as_numbers,
    check_shape,
    exact_sum,
    refuse,
)
from minergy._finish import finish
from minergy._run import Callback, Run
from minergy._survey import survey
from minergy.errors import InputError
from minergy.flow.checks import checked_problem, refuse_bad, refuse_ties
from minergy.flow.cut import Cut
from minergy.flow.dynamic import Change, DynamicProblem
from minergy.flow.parametric import thresholds
from minergy.flow.small import SmallNetwork, small_network
from minergy.topology.base import Topology, check_topology
from minergy.topology.constructors.geometry import changes
from minergy.topology.masked import MaskGraph, per_edge, per_site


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
        given = capacity, reverse, source, sink
        self._state: SmallNetwork | DynamicProblem = small_network(topology, *given) or checked_problem(
            topology, *given, run
        )

    @property
    def _problem(self) -> DynamicProblem:
        """A small network gets its problem only when it needs one."""
        state = self._state
        if isinstance(state, SmallNetwork):
            # Threads that race here all get the first one's problem. A lock would hang a child forked meanwhile.
            state = self._state = vars(self).setdefault("_first", checked_problem(self.topology, *state.arrays()))
        assert isinstance(state, DynamicProblem)
        return state

    @property
    def capacity(self) -> Array:
        """A copy of the capacity along each edge."""
        return per_edge(self._problem.topology, self._widened(self._problem.capacity))

    @property
    def reverse(self) -> Array:
        """A copy of the capacity against each edge."""
        return per_edge(self._problem.topology, self._widened(self._problem.reverse))

    @property
    def source(self) -> Array:
        """A copy of the capacity from the source to each node."""
        return per_site(self._problem.topology, self._widened(self._problem.source))

    @property
    def sink(self) -> Array:
        """A copy of the capacity from each node to the sink."""
        return per_site(self._problem.topology, self._widened(self._problem.sink))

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
        run, small = Run(threads, time_limit, None, callback), self._state
        if isinstance(small, SmallNetwork) and time_limit is None and callback is None and (found := small.cut()):
            value, error, side = found
            return Cut(value, _bound(value, error, small.whole), "optimal", side, small)
        problem = self._problem
        with problem.lock:
            steps = problem.solve(run)
            try:
                for _ in steps:
                    if run.interrupts("cut", bound=_bound_of(problem, problem.value) if callback else -math.inf):
                        break
            finally:
                steps.close()
            value = problem.value
            bound = _bound_of(problem, value)
            if run.interruption:
                side = problem.engine.excess > 0
                value = _value_of(problem, side.reshape(problem.topology.shape))
            else:
                side = problem.smallest_source_side(run)
            side = per_site(problem.topology, side)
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
        if isinstance(topology := problem.topology, MaskGraph):
            rates = topology.gather(rates)
        with problem.lock:
            capacity = self._widened(problem.capacity).reshape(topology.edge_shape)
            reverse = capacity if problem.symmetric else self._widened(problem.reverse).reshape(topology.edge_shape)
            balance = self._widened(problem.source) - self._widened(problem.sink)
        levels = finish(thresholds(topology, capacity, reverse, balance, rates, Run(threads)))
        return per_site(topology, levels, -np.inf)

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
        places, (supply, demand) = _checked_change(places, real, source=source, sink=sink)
        if isinstance(problem.topology, MaskGraph):
            places = problem.topology.sites.searchsorted(places)
        with problem.lock:
            supply = problem.source[places] if supply is None else supply
            demand = problem.sink[places] if demand is None else demand
            if supply.dtype.kind == demand.dtype.kind == "f":
                refuse_ties(problem.topology, places[(supply == np.inf) & (demand == np.inf)])
            problem.apply(Change(False, places, supply, demand))

    def update_edges(self, edges: ArrayLike, *, capacity: ArrayLike, reverse: ArrayLike | None = None) -> None:
        """Set the capacities of some edges. Earlier cuts stay as they were.

        Parameters
        ----------
        edges : flat indices into an array of one value per edge, or a boolean array of that shape.
        capacity, reverse : a scalar or one value per edge given. By default `reverse` is the same as `capacity`.
        """
        problem, slots = self._problem, _checked_places(edges, "edges", self.topology.edge_shape)
        real = (self.topology.edge_ends(slots.reshape(-1))[1] >= 0).reshape(slots.shape)
        slots, (along, against) = _checked_change(
            slots, real, capacity=as_numbers(capacity, "capacity"), reverse=reverse
        )
        if isinstance(problem.topology, MaskGraph):
            slots = problem.topology.slots.searchsorted(slots)
        with problem.lock:
            problem.apply(Change(True, slots, along, along if against is None else against))

    def copy(self) -> "Network":
        """An independent network with the same capacities and flow."""
        return copy.deepcopy(self, {id(self.topology): self.topology})

    __copy__ = copy

    def __repr__(self) -> str:
        return f"Network({self.topology!r})"

    def _widened(self, values: Array) -> Array:
        return values.astype(np.float64 if self._problem.floating else np.int64, order="C")


def _value_of(problem: DynamicProblem, side: Array) -> Number:
    parts, shape = [np.where(side.reshape(-1), problem.sink, problem.source)], problem.topology.edge_shape
    capacity, reverse = problem.capacity.reshape(shape), problem.reverse.reshape(shape)
    for block in problem.topology.edge_blocks(2**20):
        tail, head = side[block.tails], side[block.heads]
        parts += [capacity[block.slots][tail & ~head], reverse[block.slots][head & ~tail]]
    return sum(exact_sum(part) for part in parts)


def _bound_of(problem: DynamicProblem, value: Number) -> Number:
    return _bound(float(value) if problem.floating else value, problem.error, problem.whole)


def _bound(value: Number, error: float, whole: bool) -> Number:
    """A lower bound from a flow that rounding to the engine's unit has lifted by no more than `error`."""
    is_exact = isinstance(value, int) or (whole and value < 2**53)
    return value if is_exact else (value - error) * (1 - 2.0**-45)


def _checked_places(places: ArrayLike, name: str, shape: tuple[int, ...]) -> Array:
    if isinstance(places, tuple) and len(places) == len(shape) > 1:
        raise InputError(f"{name} is a tuple of coordinates; pass np.ravel_multi_index({name}, {shape})")
    if (chosen := as_array(places, name)).dtype == bool:
        check_shape(chosen, name, shape)
        return np.flatnonzero(chosen)
    return as_indices(places, name, 0, math.prod(shape) - 1).astype(np.int64)


def _checked_change(places: Array, real: Array | None, **given: ArrayLike | None) -> tuple[Array, list[Any]]:
    """The places that take part, once each, and the last values given for them. None stays None."""
    flat = places.reshape(-1)
    kept = flat.argsort(kind="stable")[::-1]
    if real is not None:
        kept = kept[real.reshape(-1)[kept]]
    kept = kept[changes(flat[kept])][::-1]
    parts: list[Array | None] = []
    for name, part in given.items():
        if part is not None:
            values = as_numbers(part, name)
            check_shape(values, name, (), places.shape)
            part = values.reshape(-1)[kept] if values.ndim else values.repeat(kept.size)
            refuse_bad(survey(part), values, lambda: True if real is None else real, name)
        parts.append(part)
    return flat[kept], parts
