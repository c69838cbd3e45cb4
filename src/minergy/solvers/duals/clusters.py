"""An energy as explicit tables over a few sites each, to which larger tables can be added to tighten its bound.

Costs are rounded down to 64-bit integers, and each table gives its minimum to a constant. A table of three or more
sites exchanges costs with the tables of the pairs that it holds, and with its other sites directly.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain, combinations

import numpy as np

from minergy._arrays import Array
from minergy._run import Run
from minergy.model import Factor, Model
from minergy.model.costs import read
from minergy.solvers.base import TICK, Step
from minergy.solvers.duals import srmp
from minergy.solvers.duals.rounded import edge_tables, safe_bound
from minergy.solvers.duals.shortlist import allowed_labels
from minergy.solvers.duals.srmp import CEILING, FORBIDDEN, TOTAL, Hierarchy
from minergy.solvers.search.crossover import absorb
from minergy.solvers.search.tables import Lists, Tables
from minergy.solvers.search.tables import starts as list_starts

Scope = tuple[int, ...]
SLICE = 1 << 23
"""Entries visited between two looks at the clock."""
BATCH = 1 << 13
"""Tables set up between two looks at the clock."""


def unary_rows(model: Model, sites: Array) -> Array:
    """The unary costs of some flat sites in float64, zero outside the mask."""
    rows = read(model.unary)[np.unravel_index(sites, model.topology.shape)].astype(np.float64)
    if model.topology.mask is not None:
        rows[~model.topology.mask.ravel()[sites]] = 0
    return rows


def ragged(starts: Array, lengths: Array) -> Array:
    """range(start, start + length) for each pair, joined."""
    joined: Array = np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())
    return joined


class Clusters:
    """A model's terms as tables. Call `load` before anything else.

    With `alive`, true per flat site and label, it holds only those labels. Unless `whole`, it then holds only the
    terms on sites that have a choice left or are next to one that has.

    Attributes
    ----------
    sites : the flat indices of the sites that take part.
    scopes : each table's sites, as positions in `sites`. Table p is site p's own.
    sizes, choices : each site's number of labels, and a row that starts with them.
    g : the tables in units of 1 / `scale`.
    reference : what the labels given to `load` cost in the tables as loaded.
    """

    g: Hierarchy

    def __init__(self, model: Model, run: Run, alive: Array | None = None, whole: bool = True) -> None:
        self.model, self.run = model, run
        self._factors = [term for term in model.terms if isinstance(term, Factor)]
        self._edges = model.topology.edge_list()
        self._inside = (
            np.ones(model.topology.size, bool) if whole or alive is None else self._around(alive.sum(axis=1) > 1)
        )
        self.sites = np.flatnonzero(self._inside)
        self._position = np.cumsum(self._inside) - 1
        self.alive = (allowed_labels(model) if alive is None else alive)[self.sites]
        self._factors = [factor for factor in self._factors if self._inside[factor.sites].all()]
        for factor in self._factors:
            for site, length in zip(self._position[factor.sites], factor.table.shape, strict=True):
                self.alive[site, length:] &= not self.alive[site, :length].any()
        self.sizes: list[int] = self.alive.sum(axis=1).tolist()
        self.choices = np.argsort(~self.alive, axis=1, kind="stable")[:, : max(self.sizes, default=1)]
        self.scopes: list[Scope] = [(p,) for p in range(len(self.sites))]
        self.numbers = {scope: t for t, scope in enumerate(self.scopes)}
        self.constant, self.scale, self._mass = 0.0, 1.0, 0.0
        self._starts = [0, *np.cumsum(self.sizes).tolist()]
        self._links: list[tuple[int, int, int]] = []
        self._maps: list[Array] = [np.empty(0, np.uint32)]
        self._projections: dict[tuple[Scope, Scope], int] = {}
        self._mapped, self._linked = 0, len(self.scopes)

    def _around(self, sites: Array) -> Array:
        (_, tails, heads), result = self._edges, sites.copy()
        result[tails[sites[heads]]] = result[heads[sites[tails]]] = True
        for factor in self._factors:
            result[factor.sites] |= sites[factor.sites].any()
        return result

    def _terms(self) -> Iterator[tuple[Array, Array]]:
        """Batches of scopes, each in rising order, with their tables' entries in a row."""
        real, sizes = np.take_along_axis(self.alive, self.choices, axis=1), np.array(self.sizes)
        yield np.arange(len(self.sites))[:, None], unary_rows(self.model, self.sites)[self.alive]
        slots, tails, heads = self._edges
        kept = np.flatnonzero(self._inside[tails] & self._inside[heads])
        for some in np.array_split(kept, len(kept) * max(real.shape[1] ** 2, 64) // (64 * BATCH) + 1):
            p, q = self._position[tails[some]], self._position[heads[some]]
            tables = edge_tables(self.model, slots[some], self.choices[p], self.choices[q])
            loops, at_tail = p == q, (p != q) & (sizes[q] == 1)
            at_head = ~(loops | at_tail) & (sizes[p] == 1)
            sites = np.concatenate([p[loops], p[at_tail], q[at_head]])
            rows = np.concatenate([tables[loops].diagonal(0, 1, 2), tables[at_tail, :, 0], tables[at_head, 0]])
            yield sites[:, None], rows[real[sites]]
            tables[p > q] = tables[p > q].swapaxes(1, 2)
            joint = ~(loops | at_tail | at_head)
            ends = np.sort(np.stack([p, q], axis=1))[joint]
            yield ends, tables[joint][real[ends[:, 0], :, None] & real[ends[:, 1], None]]
        for factor in self._factors:
            sites, table = self._position[factor.sites], factor.table.astype(np.float64)
            for axis, site in enumerate(sites):
                labels = self.choices[site, : self.sizes[site]]
                table = table.take(labels, axis, mode="clip") + (np.inf if labels[0] >= table.shape[axis] else 0)
            open_sites = np.sort(sites[sizes[sites] > 1])
            yield open_sites[None], table.transpose(np.argsort(sites)).ravel()

    def load(self, labels: Array | None = None, uses: int = 2) -> Iterator[Step]:
        """Add up the terms and round them down. Labellings that cost more than the flat `labels` may be left out.

        Two sites get a table of their own if so many larger tables use both.
        """
        places, costs = [np.empty(0, np.int64)], [np.empty(0)]
        for i, (scopes, values) in enumerate(self._terms()):
            if not scopes.shape[1]:
                self._take_minima(values, np.ones(1, np.int64))
            elif len(scopes):
                numbers = [self._number(scope) for scope in map(tuple, scopes.tolist())]
                self.run.require_memory(48 * self._starts[-1] + 600 * len(self.scopes), "message passing on tables")
                first, stops = np.array([self._starts[t : t + 2] for t in numbers]).T
                places.append(ragged(first, stops - first))
                costs.append(self._take_minima(values, stops - first))
            if len(scopes) > 1 or i % 1024 == 0:
                yield TICK
        given = np.bincount(np.concatenate(places), np.concatenate(costs), self._starts[-1]).astype(np.float64)
        span = float(np.maximum.reduceat(np.where(given < np.inf, given, 0), self._starts[:-1]).sum())
        self._loaded = self._as_tables(given)
        self.reference = math.inf if labels is None else float(given[self._entries_of(labels)].sum())
        span = min(span, self.reference) * (1 + 2.0**-30)
        self.scale = 2.0 ** min(59 - math.frexp(span)[1], 1000)
        entries = np.where(given > span, FORBIDDEN, (np.minimum(given, span) * self.scale).astype(np.int64))
        self.g = Hierarchy(*[entries] * len(Hierarchy._fields))._replace(tally=np.array([0, int(span * self.scale)]))
        shared = Counter(pair for scope in self.scopes if len(scope) > 2 for pair in combinations(scope, 2))
        yield from self.add(pair for pair, count in shared.items() if count >= uses)

    def add(self, scopes: Iterable[Scope]) -> Iterator[Step]:
        """Add tables of zeros, and link each new table to the pairs or else the sites that it holds."""
        for scope in scopes:
            self._number(scope)
        for table in range(self._linked, len(self.scopes)):
            scope = self.scopes[table]
            axes = range(len(scope))
            parts: list[Scope] = [
                (a, b) for a, b in combinations(axes, 2) if len(scope) > 2 and (scope[a], scope[b]) in self.numbers
            ]
            shape = tuple(self.sizes[p] for p in scope)
            for part in parts + [(a,) for a in axes if not any(a in pair for pair in parts)]:
                child = self.numbers[tuple(scope[a] for a in part)]
                self._links.append((child, table, self._projection(shape, part)))
            if table % BATCH == 0:
                yield TICK
        self._linked = len(self.scopes)
        self.run.require_memory(24 * self._starts[-1] + 4 * self._mapped, "message passing on tables")
        self.g = self._arrange()
        vars(self).pop("_memberships", None)

    def _number(self, scope: Scope) -> int:
        if scope not in self.numbers:
            self.numbers[scope] = len(self.scopes)
            self.scopes.append(scope)
            self._starts.append(self._starts[-1] + math.prod(self.sizes[p] for p in scope))
        return self.numbers[scope]

    def _as_tables(self, entries: Array) -> Tables:
        count, first = len(self.sites), np.array(self._starts)
        scopes = Lists(list_starts(self._orders()[count:]), np.fromiter(chain(*self.scopes[count:]), np.int64))
        return Tables(Lists(first[: count + 1], entries), scopes, Lists(first[count:], entries))

    def _orders(self) -> Array:
        return np.fromiter(map(len, self.scopes), np.int64)

    def _ranks(self, labels: Array) -> Array:
        return np.asarray((self.choices == labels[self.sites, None]).argmax(axis=1))

    def _entries_of(self, labels: Array) -> Array:
        """The entry that a labelling selects in each table."""
        ranks, offsets = self._ranks(labels).tolist(), []
        for scope in self.scopes:
            offset = 0
            for p in scope:
                offset = offset * self.sizes[p] + ranks[p]
            offsets.append(offset)
        return np.array(offsets, np.int64) + np.array(self._starts[:-1], np.int64)

    def _take_minima(self, values: Array, lengths: Array) -> Array:
        lows = np.minimum.reduceat(values, np.cumsum(lengths) - lengths)
        lows[lows == np.inf] = 0
        self.constant += float(lows.sum())
        self._mass += float(np.abs(lows).sum())
        return np.asarray(values - np.repeat(lows, lengths))

    def _projection(self, shape: Scope, axes: Scope) -> int:
        if (shape, axes) not in self._projections:
            kept = [n if axis in axes else 1 for axis, n in enumerate(shape) if n > 1]
            below = np.arange(math.prod(kept), dtype=np.uint32).reshape(kept)
            self._maps.append(np.broadcast_to(below, [n for n in shape if n > 1]).ravel())
            self._projections[shape, axes] = self._mapped
            self._mapped += math.prod(shape)
        return self._projections[shape, axes]

    def _arrange(self) -> Hierarchy:
        """Order the tables by first and last site, and derive the weights of SRMP. Only children are visited."""
        count, starts = len(self.scopes), np.array(self._starts)
        firsts, lasts, orders = np.array([(s[0], s[-1], len(s)) for s in self.scopes], np.int64).reshape(-1, 3).T
        order = np.lexsort((lasts, firsts))
        order = order[orders[order] <= 2]
        rank = np.zeros(count, np.int64)
        rank[order] = np.arange(len(order))
        links = np.array(self._links, np.int64).reshape(-1, 3)
        children, parents, projections = links[np.argsort(links[:, 0], kind="stable")].T.copy()
        ahead, chains = np.zeros((2, len(links)), np.int64), np.zeros((2, count), np.int64)
        for backwards, time in enumerate((rank, -rank)):
            latest = np.where(orders <= 2, time, -count)
            np.maximum.at(latest, parents, time[children])
            ahead[backwards] = latest[parents] > time[children]
            onward = np.bincount(children, ahead[backwards], count).astype(np.int64)
            below = np.bincount(parents[time[children] > time[parents]], minlength=count)
            chains[backwards] = below + np.maximum(onward, np.bincount(children, minlength=count) - onward)
        entries = np.concatenate([self.g.entries, np.zeros(starts[-1] - len(self.g.entries), np.int64)])
        first, room = np.searchsorted(children, np.arange(count + 1)), np.diff(starts)[orders <= 2].max(initial=0)
        maps, room = np.concatenate(self._maps), np.zeros(room, np.int64)
        return Hierarchy(entries, starts, order, first, parents, projections, maps, ahead, chains, self.g.tally, room)

    @property
    def total(self) -> int:
        """The bound in the units of the tables, without the constant."""
        return int(self.g.tally[TOTAL])

    @property
    def bound(self) -> float:
        """A lower bound on the sum of the terms; inf if all labellings are forbidden or above the ceiling."""
        if self.total > self.g.tally[CEILING]:
            return math.inf
        return float(safe_bound(self.model, self.constant, self.total / self.scale, self._mass))

    @property
    def effort(self) -> int:
        """About how many entries a pass visits."""
        return int(np.diff(self.g.starts)[self.g.parents].sum()) + 16 * len(self.scopes)

    def sweep(self, backwards: int, beliefs: Array | None = None) -> Iterator[Step]:
        """One pass. `beliefs`, shaped like the entries, receives each site's and pair's table at its fullest."""
        position, beliefs = 0, self.g.entries[:0] if beliefs is None else beliefs
        while (position := srmp.sweep(self.g, backwards, beliefs, position, SLICE)) < len(self.g.order):
            yield TICK

    def iterate(self, labels: Array | None = None, beliefs: Array | None = None) -> Iterator[Step]:
        """A pass each way. `labels`, one per flat site of the model, receives a labelling of `sites`."""
        yield from self.sweep(0, beliefs)
        yield from self.sweep(1)
        if labels is not None:
            self.decode(labels)

    @cached_property
    def _memberships(self) -> tuple[Array, Array]:
        members = np.fromiter(chain.from_iterable(self.scopes), np.int64)
        order = np.argsort(members, kind="stable")
        tables = np.repeat(np.arange(len(self.scopes)), self._orders())
        return np.searchsorted(members[order], np.arange(len(self.sites) + 1)), tables[order]

    def decode(self, labels: Array, gains_only: bool = False) -> None:
        """Write a labelling of `sites` into one label per flat site, or just those pieces of it that are no worse."""
        choices = np.zeros(len(self.sites), np.int64)
        srmp.decode(self.g, *self._memberships, self.g.starts[:-1].copy(), self.g.starts[1:].copy(), choices)
        if gains_only:
            choices, found = self._ranks(labels), choices
            absorb(self._loaded, choices, found)
        labels[self.sites] = self.choices[np.arange(len(choices)), choices]

    def in_model_units(self, entries: Array) -> Array:
        """Entries as floats, with inf where they are forbidden."""
        return np.where(entries < FORBIDDEN, entries / self.scale, np.inf)

    def per_label(self, values: Array, elsewhere: float) -> Array:
        """The sites' own part of values shaped like the entries, as rows of L."""
        rows = np.full(self.alive.shape, elsewhere, np.float64)
        rows[self.alive] = values[: self._starts[len(self.sites)]]
        return rows

    def beliefs(self) -> Array:
        """Per site and label, a lower bound on the labellings that use it. Takes one iteration."""
        before, beliefs = self.total / self.scale, np.zeros_like(self.g.entries)
        for _ in self.iterate(beliefs=beliefs):
            pass
        return np.asarray(
            safe_bound(
                self.model, self.constant, before + self.per_label(self.in_model_units(beliefs), np.inf), self._mass
            )
        )

    def reparameterised(self) -> Model:
        """The tables as the factors of a model without edge costs. A factor of no sites holds the bound."""
        model, entries = self.model, self.in_model_units(self.g.entries)
        unary, terms = self.per_label(entries, np.inf), [Factor([], self.constant + self.total / self.scale)]
        labels = [np.flatnonzero(row) for row in self.alive]
        for table in range(len(labels), len(self.scopes)):
            axes = [labels[p] for p in self.scopes[table]]
            costs = np.full([axis[-1] + 1 for axis in axes], np.inf)
            costs[np.ix_(*axes)] = entries[self._starts[table] : self._starts[table + 1]].reshape([*map(len, axes)])
            terms.append(Factor(self.scopes[table], costs))
        return Model(model.topology, unary.reshape(model.unary.shape), weights=0, fixed=model.fixed, terms=terms)
