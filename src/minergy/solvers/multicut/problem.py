"""A user's multicut problem: checked, with its hard constraints contracted, and in integers.

Magnitudes are rounded down. An energy is the sum of the negative costs plus the magnitudes of the edges that it
disobeys, so a bound on that second part in units holds for the true costs too.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from minergy._arrays import Array, Number, as_indices, as_numbers, check_shape, for_kernel, refuse
from minergy._jit import kernel
from minergy._run import Run
from minergy.errors import InfeasibleError, InputError, TooLargeError
from minergy.flow.fixed_point import DOWN, finest_shift, fixed_format
from minergy.solvers.multicut.scales import gaps, shortened
from minergy.solvers.multicut.signed_graph import NODE, Groups, SignedGraph, contracted, joined_by
from minergy.topology.base import Topology, check_topology
from minergy.topology.graph import Graph

LIMIT = 2**60
"""The magnitudes of all costs add up to less than this many units."""
PRECISION = 1e-9


class Problem:
    """Edges between the sites of a topology, with their costs.

    Attributes
    ----------
    edges, costs : the ordinary edges and then the lifted ones, and their costs in int64 or float64, 0 where infinite.
    groups : the node of `graph` to which hard constraints and seeds tie each site.
    graph : what is left to solve. An edge that must be cut repels more than all attractive ones attract together.
    floor : the sum of the negative units, before any were added to others.
    negative : the sum of the negative costs.
    integral : whether the costs are integers.
    """

    def __init__(self, topology: Topology, costs: ArrayLike, lifted: Any, seeds: ArrayLike | None, run: Run) -> None:
        check_topology(topology)
        extra, extra_costs = (None, 0) if lifted is None else _checked_lifted(lifted, topology)
        slots = sum(math.prod(part.edge_shape) for part in (topology, extra) if part is not None)
        # This covers the quick methods too, so that a refusal names all that they need at once.
        self._held = run.reserve(220 * slots + 250 * topology.size, "this multicut")
        self.topology, self._seeds = topology, checked_seeds(seeds, topology)
        whole, self.costs = edges_and_costs(topology, costs, "costs")
        self._ordinary = len(self.costs)
        if extra is not None:
            more, more_costs = edges_and_costs(extra, extra_costs, "lifted[1]")
            whole = Graph(whole.n, np.concatenate([whole.edges, more.edges]))
            self.costs = np.concatenate([self.costs, more_costs])
        self.edges, self.integral = whole.edges, self.costs.dtype.kind != "f"

        if (loops := self.edges[:, 0] == self.edges[:, 1]).any():  # never cut, so only -inf has a meaning there
            self.costs = np.where(loops & (self.costs > -math.inf), 0, self.costs)
        sizes = np.abs(self.costs, dtype=np.float64)
        self._least = float(sizes.min(initial=math.inf, where=sizes > 0))
        self._gaps = gaps(sizes, self._least)
        hard, self.groups, seeded = self._constraints(sizes)
        units = self._in_units(sizes, hard)
        self.floor = int(np.minimum(units, 0).sum())
        if hard.any():
            self.costs = np.where(sizes == math.inf, 0, self.costs)
        self.negative: Number = np.minimum(self.costs, 0).sum().item()

        first, neighbours = whole.adjacency
        edge = neighbours["arc"] >> 1
        given = SignedGraph(first.copy(), neighbours["node"].copy(), units.take(edge), edge < self._ordinary, seeded)
        self.graph = contracted(given, self.groups)

    def _constraints(self, sizes: Array) -> tuple[Array, Groups, Array]:
        """Which edges to obey at any price, the groups that they make, and one site of each seed."""
        lifted = self.costs[self._ordinary :]
        strongest_lifted = lifted.max(initial=0, where=lifted < math.inf)
        for threshold in self._gaps:
            if threshold <= strongest_lifted:  # to obey such an edge takes a path, which a tie would not ask for
                continue
            try:  # if all edges above a gap can be obeyed, every optimum obeys them
                return sizes >= threshold, *self._tied(sizes >= threshold)
            except InfeasibleError:
                continue
        return sizes == math.inf, *self._tied(sizes == math.inf)

    def _tied(self, hard: Array) -> tuple[Groups, Array]:
        n, name = self.topology.size, self.topology.site_name
        seeded = np.zeros(n, bool)
        if self._seeds is None and not hard.any():
            return Groups(np.arange(n, dtype=NODE), n), seeded
        ties, firsts = self.edges[hard & (self.costs > 0)], np.empty(0, np.intp)
        if self._seeds is not None:
            firsts, pairs = seed_ties(self._seeds)
            ties, seeded[firsts] = np.concatenate([ties, pairs]), True
        groups = joined_by(n, *ties.T)
        firsts = firsts[np.argsort(groups.of[firsts], kind="stable")]
        rivals = np.column_stack([firsts[:-1], firsts[1:]])
        for apart, reason in (self.edges[hard & (self.costs < 0)], "a cost of -inf"), (rivals, "their seeds"):
            if len(joined := apart[groups.of[apart[:, 0]] == groups.of[apart[:, 1]]]):
                a, b = joined[0]
                path = [name(site) for site in _path(n, ties, a, b)]
                shown = ", ".join(path if len(path) <= 12 else [*path[:6], "...", *path[-5:]])
                raise InfeasibleError(
                    f"sites {name(a)} and {name(b)} must be apart by {reason}, "
                    f"but costs of inf or equal seeds tie them together along {shown}"
                )
        return groups, seeded

    def _in_units(self, sizes: Array, hard: Array) -> Array:
        soft, apart = self.costs, hard
        if hard.any():
            soft, sizes, apart = np.where(hard, 0, soft), np.where(hard, 0, sizes), hard & (soft < 0)
        with np.errstate(over="ignore"):
            total = whole = float(sizes.sum())
            if hard.any():
                whole += float(np.abs(self.costs[hard & np.isfinite(self.costs)], dtype=float).sum())
        room = LIMIT // (1 + 2 * int(np.count_nonzero(apart)))
        if 4 * whole == math.inf or (self.integral and (total >= room or whole >= 2**63)):
            raise TooLargeError(
                "costs add up beyond 64 bits; scale them down, or use floats, with inf for a constraint"
            )
        soft, self._scale = shortened(soft, sizes, self._gaps)
        if self._scale.true:
            total = float(np.abs(soft).sum())
        self._format = fixed_format(None if self.integral else finest_shift(total or 1.0, room), room, DOWN)
        units = self._format.to_units(soft)
        if apart.any():
            units[apart] = -2 * int(np.maximum(units, 0).sum()) - 1
        return units

    def energy(self, labels: Array) -> Number:
        """The true energy of a label per site."""
        return _energy(self.edges.view(NODE), for_kernel(self.costs), labels)

    def true_bound(self, units: int) -> Number:
        """A bound on the energy of `graph` as one on the true energy."""
        excess: Number = self._format.from_units(units - self.floor)
        return self.negative + excess - (0 if self.integral else 1e-13 * (excess - self.negative))

    def bound_below(self, energy: Number, gap: int) -> Number:
        """A bound from the true energy of a clustering and its gap in units. In this one nothing cancels."""
        if self.integral:
            return energy - self._scale.widened(gap)
        count = len(self.costs)  # each cost has lost up to a unit, and the energy a little of each addition
        rounding = 1e-15 * abs(energy) - 1e-31 * count * self.negative
        return energy - (1 + 1e-15) * self._scale.widened(self._format.from_units(gap + count)) - rounding

    def slack(self, energy: Number) -> float:
        """The gap that rounding may leave in a proof. Huge costs that cancel in the energy must not hide small ones."""
        if self.integral:
            return 0
        return 2 * PRECISION * min(energy - 2 * self.negative, abs(energy) + 1000 * self._least)

    def shaped(self, labels: Array) -> Array:
        """Labels in the topology's shape, with -1 outside its mask and the others numbered without gaps."""
        shaped = labels.astype(np.int32).reshape(self.topology.shape)
        if (mask := self.topology.mask) is not None:
            shaped[mask] = np.cumsum(np.bincount(shaped[mask]) > 0)[shaped[mask]] - 1
            shaped[~mask] = -1
        return shaped


@kernel
def _energy(edges: Array, costs: Array, labels: Array) -> Number:
    """What each addition rounds away is summed apart (Knuth's two-sum), as huge costs may cancel later."""
    total: Number = costs.dtype.type(0)
    lost = total
    for edge in range(len(costs)):
        before, cost = total, costs[edge] * (labels[edges[edge, 0]] != labels[edges[edge, 1]])
        total = before + cost
        added = total - before
        lost += (before - (total - added)) + (cost - added)
    return total + lost


def edges_and_costs(topology: Topology, costs: ArrayLike, name: str) -> tuple[Graph, Array]:
    """The real edges of a topology between flat indices, and their costs in 64 bits."""
    given = as_numbers(costs, name)
    check_shape(given, name, (), topology.edge_shape)
    values = given if given.ndim else np.broadcast_to(given, topology.edge_shape)
    if isinstance(topology, Graph):
        graph = topology
    else:
        slots, tails, heads = topology.edge_list()
        graph, values = Graph(topology.size, np.column_stack([tails, heads])), values.reshape(-1)[slots]
    if np.isnan(values).any():
        refuse(np.isnan(given) & (topology.edge_mask() if given.ndim else True), given, name, "it must be a number")
    return graph, values.astype(np.float64 if values.dtype.kind == "f" else np.int64, copy=False)


def checked_seeds(seeds: ArrayLike | None, topology: Topology) -> Array | None:
    """A flat array of seeds, with 0 outside the mask."""
    if seeds is None:
        return None
    values = as_indices(seeds, "seeds", 0, 2**53)
    check_shape(values, "seeds", topology.shape)
    return (values if topology.mask is None else np.where(topology.mask, values, 0)).ravel()


def seed_ties(seeds: Array) -> tuple[Array, Array]:
    """The first site of each seed, and pairs that tie every seeded site to that one."""
    sites = np.flatnonzero(seeds)
    _, first, which = np.unique(seeds[sites], return_index=True, return_inverse=True)
    return sites[first], np.column_stack([sites[first][which], sites])


def _checked_lifted(lifted: Any, topology: Topology) -> tuple[Topology, Any]:
    if not (isinstance(lifted, (tuple, list)) and len(lifted) == 2):
        raise InputError("lifted must be a pair (edges, costs), whose edges are an (m, 2) array, a Graph or a Grid")
    edges, costs = lifted
    if not isinstance(edges, Topology):
        edges = Graph(topology.size, as_indices(edges, "lifted[0]", 0, topology.size - 1))
    if edges.shape not in (topology.shape, (topology.size,)):
        raise InputError(f"lifted[0] has sites of shape {edges.shape}; expected shape {topology.shape}")
    if topology.mask is not None:  # edges that leave the mask are ignored, as the topology's own are
        graph, costs = edges_and_costs(edges, costs, "lifted[1]")
        inside = topology.mask.ravel()[graph.edges].all(axis=1)
        return Graph(graph.n, graph.edges[inside]), costs[inside]
    return edges, costs


def _path(n: int, edges: Array, start: int, end: int) -> list[int]:
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import breadth_first_order

    matrix = csr_array((np.ones(len(edges)), tuple(edges.T.astype(np.int32))), (n, n))
    previous, path = breadth_first_order(matrix, end, directed=False)[1], [start]
    while path[-1] != end:
        path.append(previous[path[-1]])
    return path
