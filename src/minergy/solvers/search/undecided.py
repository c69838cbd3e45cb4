"""The part of a model that is still open, as explicit tables over the labels that each site is allowed.

A site that is fixed, masked or left with one label drops out, and its terms become unary costs of its neighbours.
Beyond one scan of the sites and edges, time and memory follow the open part alone.
"""

import math
from collections.abc import Generator
from typing import Any, NamedTuple

import numpy as np

from minergy._arrays import Array
from minergy.model import Distance, Factor, Model
from minergy.model.costs import BLOCK, read, weigh
from minergy.solvers.search.tables import Lists, Tables, owners, starts
from minergy.topology.base import EdgeBlock


def _join(parts: list[Array], dtype: Any = np.int64) -> Array:
    return np.concatenate([np.empty(0, dtype), *parts], dtype=dtype, casting="unsafe")


class _Edges(NamedTuple):
    """The edges of one block that have an open end: their places in it, their weights, and their ends."""

    block: EdgeBlock
    places: tuple[Array, ...]
    weights: Array
    tails: Array
    heads: Array


class Domains:
    """The open sites, called variables, and their labels.

    Attributes
    ----------
    decided : flat labels, right at the sites that are not open.
    variable : each site's variable, or -1.
    sites, sizes, labels, unary : each variable's site, its number of labels, the labels and their costs.
    """

    def __init__(self, model: Model) -> None:
        self.model, topology = model, model.topology
        self.factors = [term for term in model.terms if isinstance(term, Factor)]
        self.decided = (
            np.full(topology.size, -1, np.int32) if model.fixed is None else model.fixed.astype(np.int32).ravel()
        )
        free = self.decided.reshape(topology.shape) < 0
        if topology.mask is not None:
            free &= topology.mask
        limits = np.full(topology.size, model.n_labels, np.int32)
        for factor in self.factors:
            if min(factor.table.shape, default=model.n_labels) < model.n_labels:
                limits[factor.sites] = np.minimum(limits[factor.sites], factor.table.shape)
        sites, sizes, labels, unary, done = np.flatnonzero(free), [], [], [], 0
        for window in topology.site_blocks(BLOCK // model.n_labels + 1):
            if count := int(np.count_nonzero(free[window])):
                here, costs, done = sites[done : done + count], read(model.unary, window)[free[window]], done + count
                allowed = (costs < np.inf) & (np.arange(model.n_labels) < limits[here, None])
                self.decided[here] = allowed.argmax(axis=1)
                sizes.append(np.count_nonzero(allowed, axis=1))
                allowed[sizes[-1] < 2] = False
                labels.append(np.nonzero(allowed)[1])
                unary.append(costs[allowed])
        counts = _join(sizes)
        self.sites, self.sizes = sites[counts > 1], counts[counts > 1]
        self.labels, self.unary = Lists(starts(self.sizes), _join(labels)), unary
        self.variable = np.full(topology.size, -1, np.int32)
        self.variable[self.sites] = np.arange(len(self.sites))

    @property
    def footprint(self) -> int:
        """About the bytes that it takes to find the variables' terms and to order them."""
        topology = self.model.topology
        return 200 * (len(self.sites) + min(len(self.sites) * topology.degree, math.prod(topology.edge_shape)))

    def labelling(self, choices: Array) -> Array:
        """The model's labels, from each variable's position among its own."""
        labels = self.decided.copy()
        labels[self.sites] = self.labels.items[self.labels.first[:-1] + choices]
        return labels.reshape(self.model.topology.shape)

    def choices(self, labels: Array) -> Array:
        """The reverse of `labelling`; the first position stands in for a label that is not allowed."""
        choices, owner = np.zeros(len(self.sites), np.int64), owners(self.labels.first)
        found = np.flatnonzero(self.labels.items == labels.ravel()[self.sites][owner])
        choices[owner[found]] = found - self.labels.first[owner[found]]
        return choices


class Undecided:
    """The terms that join variables. Their `scopes` are known at once, and their costs are read by `tables`."""

    def __init__(self, domains: Domains, open_edges: list[_Edges]) -> None:
        self.domains, self._edges, variable = domains, open_edges, domains.variable
        ends = np.stack([_join([variable[edges[i]] for edges in self._edges]) for i in (3, 4)], axis=1)
        pairs = ends[(ends.min(axis=1, initial=len(variable)) >= 0) & (ends[:, 0] != ends[:, 1])]
        members = variable[_join([factor.sites for factor in domains.factors])]
        owner = owners(starts(np.array([len(factor.sites) for factor in domains.factors], np.int64)))
        orders = np.bincount(owner[members >= 0], minlength=len(domains.factors))
        self._factors = [domains.factors[i] for i in np.flatnonzero(orders).tolist()]
        self.scopes = Lists(
            starts(_join([np.full(len(pairs), 2), orders[orders > 1]])),
            _join([pairs.ravel(), members[(members >= 0) & (orders[owner] > 1)]]),
        )
        self.entries = np.multiply.reduceat(domains.sizes[self.scopes.items], self.scopes.first[:-1])

    def tables(self, dtype: Any) -> Generator[None, None, Tables]:
        """Read the costs."""
        domains, entries = self.domains, []
        unary = _join(domains.unary, dtype)
        for edges in self._edges:
            step = BLOCK // int(domains.sizes.max(initial=1)) ** 2 + 1
            for start in range(0, len(edges.tails), step):
                entries.append(self._read_edges(edges, slice(start, start + step), unary))
                yield
        for i, factor in enumerate(self._factors):
            entries.append(self._read_factor(factor, unary))
            if i % 4096 == 4095:
                yield
        return Tables(
            Lists(domains.labels.first, unary), self.scopes, Lists(starts(self.entries), _join(entries, dtype))
        )

    def _read_edges(self, edges: _Edges, part: slice, unary: Array) -> Array:
        """Add the edges with one variable to `unary`, and return the entries of the others."""
        model, (first, labels), variable = self.domains.model, self.domains.labels, self.domains.variable
        tails, heads = edges.tails[part], edges.heads[part]
        p, q = variable[tails], variable[heads]
        rows, columns = (np.where(v >= 0, self.domains.sizes[v], 1) for v in (p, q))
        columns[p == q] = 1  # a self-loop gives its diagonal
        edge = owners(begin := starts(rows * columns))
        i, j = np.divmod(np.arange(len(edge)) - begin[edge], columns[edge])
        at_tail = np.where(p[edge] >= 0, first[p][edge] + i, -1)
        at_head = np.where((p == q)[edge], at_tail, np.where(q[edge] >= 0, first[q][edge] + j, -1))
        a, b = (
            np.where(at >= 0, labels[at], self.domains.decided[end][edge])
            for at, end in ((at_tail, tails), (at_head, heads))
        )
        if isinstance(model.pairwise, Distance):
            costs = model.pairwise(a, b)
        elif len(model.pairwise.shape) == 2:
            costs = read(model.pairwise)[a, b]
        else:
            costs = read(model.pairwise, edges.block.slots)[(*(axis[part][edge] for axis in edges.places), a, b)]
        costs = weigh(edges.weights[part][edge], costs).astype(unary.dtype, copy=False)
        single = ((rows == 1) | (columns == 1))[edge]
        np.add.at(unary, np.maximum(at_tail, at_head)[single], costs[single])
        joint: Array = costs[~single]
        return joint

    def _read_factor(self, factor: Factor, unary: Array) -> Array:
        (first, labels), table = self.domains.labels, factor.table
        variables = self.domains.variable[factor.sites].tolist()
        for axis, (site, v) in enumerate(zip(factor.sites.tolist(), variables, strict=True)):
            if v < 0:  # a label past the end of the axis makes every labelling infeasible, which scoring shows
                table = table.take(self.domains.decided[site : site + 1], axis, mode="clip")
            elif first[v + 1] - first[v] < table.shape[axis]:
                table = table.take(labels[first[v] : first[v + 1]], axis)
        if sum(v >= 0 for v in variables) > 1:
            return table.ravel()
        unary[first[max(variables)] : first[max(variables) + 1]] += table.ravel().astype(unary.dtype)
        return unary[:0]


def undecided(domains: Domains) -> Generator[None, None, Undecided]:
    """Find the terms that join the variables, pausing between blocks of edges."""
    model, edges = domains.model, []
    size = 4 * BLOCK // model.n_labels**2 + 1 if len(getattr(model.pairwise, "shape", ())) > 2 else BLOCK
    for block in model.topology.edge_blocks(size):
        edges.append(_open_edges(domains, block))
        yield
    return Undecided(domains, edges)


def _open_edges(domains: Domains, block: EdgeBlock) -> _Edges:
    model, topology = domains.model, domains.model.topology
    variable = domains.variable.reshape(topology.shape)
    chosen = (variable[block.tails] >= 0) | (variable[block.heads] >= 0)
    if block.real is not None:
        chosen &= block.real
    places = np.unravel_index(np.flatnonzero(chosen), chosen.shape)
    weights = np.broadcast_to(read(model.weights, block.slots if model.weights.shape else ()), chosen.shape)[places]
    places, weights = tuple(axis[weights != 0] for axis in places), weights[weights != 0]
    tails, heads = (
        end[places]
        if isinstance(end, np.ndarray)
        else np.ravel_multi_index([span.start + at for span, at in zip(end, places, strict=True)], topology.shape)
        for end in (block.tails, block.heads)
    )
    return _Edges(block, places, weights, tails, heads)
