"""An energy as explicit tables over a few sites each, to which larger tables can be added to tighten its bound.

Costs are rounded down to 64-bit integers, and each table gives its minimum to a constant. A table of three or more
sites exchanges costs with the tables of the pairs that it holds, and with its other sites directly.
"""

import math
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from functools import cached_property
from itertools import chain, combinations, islice

import numpy as np

from minergy._arrays import Array
from minergy._run import Run
from minergy.model import Factor, Model
from minergy.solvers.base import TICK, Step
from minergy.solvers.common import ticking
from minergy.solvers.duals import srmp
from minergy.solvers.duals.rounded import safe_bound
from minergy.solvers.duals.srmp import CEILING, FORBIDDEN, TOTAL, Hierarchy
from minergy.solvers.search.crossover import absorb
from minergy.solvers.search.domains import Domains
from minergy.solvers.search.tables import Lists, Tables, group, join, owners, ragged, starts
from minergy.solvers.search.undecided import is_worth_a_pause, undecided

Scope = tuple[int, ...]
SLICE = 1 << 23
"""Entries visited between two looks at the clock."""
BATCH = 1 << 13
"""Tables set up between two looks at the clock."""


class Clusters:
    """A model's terms as tables over its open sites. Call `load` before anything else.

    With `alive`, true per flat site and label, it holds only those labels.

    Attributes
    ----------
    sites : the flat indices of the open sites.
    scopes, numbers : each table's sites, as positions in `sites`, and the reverse. Table p is site p's own.
    sizes, choices : each site's number of labels, and a row that starts with them.
    g : the tables in units of 1 / `scale`.
    """

    g: Hierarchy

    def __init__(self, model: Model, run: Run, alive: Array | None = None) -> None:
        self.model, self.run = model, run
        self.domains = domains = Domains(model, alive)
        self.sites, self.sizes = domains.sites, domains.sizes.tolist()
        self.choices = np.argsort(self.per_label(np.zeros(len(domains.labels.items)), 1), axis=1, kind="stable")
        self.choices = self.choices[:, : max(self.sizes, default=1)].copy()
        self.scopes: list[Scope] = []
        self.numbers: dict[Scope, int] = {}
        self.constant, self.scale, self._mass = 0.0, 1.0, 0.0
        self._members, self._starts = Lists(np.zeros(1, np.int64), np.empty(0, np.int64)), np.zeros(1, np.int64)
        self._links = [np.empty((0, 3), np.int64)]
        self._maps: list[Array] = [np.empty(0, np.uint32)]
        self._projections: dict[tuple[Scope, Scope], int] = {}
        self._mapped, self._linked = 0, len(self.sites)

    def _read(self) -> Generator[Step, None, Array]:
        """The entries of the model's terms, each less its minimum, added up by scope."""
        domains, purpose = self.domains, "message passing on tables"
        self.run.require_memory(domains.footprint, purpose)
        part = yield from ticking(undecided(domains))
        entries = int(part.entries.sum() + domains.sizes.sum())
        self.run.require_memory(48 * entries + 600 * (len(part.entries) + len(self.sites)), purpose)
        for costs in domains.decided_costs():
            self._add_to_constant(costs.astype(np.float64))
            yield TICK
        numbers, values = [], [*domains.unary]
        for start in range(0, len(self.sites), 8 * BATCH):
            numbers += self._number(zip(range(len(self.sites))[start : start + 8 * BATCH]))
            yield TICK
        for i, (scopes, costs) in enumerate(part.terms()):
            numbers += self._number(map(tuple, scopes.tolist()))
            values.append(costs)
            if is_worth_a_pause(i, costs):
                yield TICK
        yield from self._list_new_tables()
        tables = np.array(numbers, np.int64)
        given, lengths = join(values, np.float64), np.diff(self._starts)[tables]
        lows = np.minimum.reduceat(given, starts(lengths)[:-1])
        lows[lows == np.inf] = 0
        self._add_to_constant(lows)
        given -= np.repeat(lows, lengths)
        yield TICK
        return np.bincount(ragged(self._starts[tables], lengths), given, self._starts[-1]).astype(np.float64)

    def _add_to_constant(self, costs: Array) -> None:
        self.constant += float(costs.sum())
        self._mass += float(np.abs(costs).sum(where=costs < np.inf))

    def load(self, labels: Array | None = None, uses: int = 2) -> Iterator[Step]:
        """Add up the terms and round them down. Labellings that cost more than the flat `labels` may be left out.

        Two sites get a table of their own if so many larger tables use both.
        """
        given = yield from self._read()
        self._loaded = self._as_tables(given)
        span = float(np.maximum.reduceat(np.where(given < np.inf, given, 0), self._starts[:-1]).sum())
        span = min(span, math.inf if labels is None else float(given[self._entries_of(labels)].sum())) * (1 + 2.0**-30)
        self.scale = 2.0 ** min(59 - math.frexp(span)[1], 1000)
        entries = np.where(given > span, FORBIDDEN, (np.minimum(given, span) * self.scale).astype(np.int64))
        self.g = Hierarchy(*[entries] * len(Hierarchy._fields))._replace(tally=np.array([0, int(span * self.scale)]))
        yield TICK
        larger = np.flatnonzero(np.diff(self._members.first) > 2).tolist()
        shared = Counter(pair for table in larger for pair in combinations(self.scopes[table], 2))
        yield from self.add(pair for pair, count in shared.items() if count >= uses)

    def add(self, scopes: Iterable[Scope]) -> Iterator[Step]:
        """Add tables of zeros, and link each new table to the pairs or else the sites that it holds."""
        self._number(scopes)
        yield from self._list_new_tables()
        new, self._linked = np.arange(self._linked, len(self.scopes)), len(self.scopes)
        is_pair = np.diff(self._members.first)[new] == 2
        self._link_pairs(new[is_pair])
        for tables in np.array_split(new[~is_pair], len(new) // BATCH + 1):
            yield TICK
            links = [link for table in tables.tolist() for link in self._links_of(table)]
            self._links.append(np.array(links, np.int64).reshape(-1, 3))
        self.run.require_memory(24 * int(self._starts[-1]) + 4 * self._mapped, "message passing on tables")
        self.g = self._arrange()
        vars(self).pop("_memberships", None)

    def _link_pairs(self, tables: Array) -> None:
        ends = self._members.items[self._members.first[tables, None] + np.arange(2)]
        base = self.model.n_labels + 1
        shapes, which = np.unique(self.domains.sizes[ends] @ [base, 1], return_inverse=True)
        for axis in range(2):
            projections = np.array([self._projection(divmod(n, base), (axis,)) for n in shapes.tolist()], np.int64)
            self._links.append(np.stack([ends[:, axis], tables, projections[which]], axis=1))

    def _links_of(self, table: int) -> Iterator[tuple[int, int, int]]:
        """A child, this table of three or more sites, and a projection."""
        scope = self.scopes[table]
        axes, shape = range(len(scope)), tuple(self.sizes[p] for p in scope)
        pairs: list[Scope] = [(a, b) for a, b in combinations(axes, 2) if (scope[a], scope[b]) in self.numbers]
        for part in pairs + [(a,) for a in axes if not any(a in pair for pair in pairs)]:
            yield self.numbers[tuple(scope[a] for a in part)], table, self._projection(shape, part)

    def _number(self, scopes: Iterable[Scope]) -> list[int]:
        numbers = self.numbers
        return [numbers.setdefault(scope, len(numbers)) for scope in scopes]

    def _list_new_tables(self) -> Iterator[Step]:
        """Extend the lists and arrays to all scopes that have a number."""
        unlisted, orders, sites = islice(self.numbers, len(self.scopes), None), [], []
        while new := list(islice(unlisted, 8 * BATCH)):
            self.scopes += new
            orders.append(np.fromiter(map(len, new), np.int64))
            sites.append(np.fromiter(chain.from_iterable(new), np.int64))
            yield TICK
        first, members = starts(join(orders)), join(sites)
        lengths = np.multiply.reduceat(self.domains.sizes[members], first[:-1])
        self._starts = np.append(self._starts, self._starts[-1] + np.cumsum(lengths))
        old = self._members
        self._members = Lists(np.append(old.first, len(old.items) + first[1:]), np.append(old.items, members))

    def _as_tables(self, entries: Array) -> Tables:
        count, (first, members) = len(self.sites), self._members
        unary = Lists(self._starts[: count + 1], entries)
        return Tables(unary, Lists(first[count:], members), Lists(self._starts[count:], entries))

    def _entries_of(self, labels: Array) -> Array:
        """The entry that a labelling selects in each table."""
        (first, members), ranks = self._members, self.domains.choices(labels)
        orders, offsets = np.diff(first), np.zeros(len(self.scopes), np.int64)
        for axis in range(orders.max(initial=0)):
            sites = members[first[:-1][has := orders > axis] + axis]
            offsets[has] = offsets[has] * self.domains.sizes[sites] + ranks[sites]
        return np.asarray(self._starts[:-1] + offsets)

    def _projection(self, shape: Scope, axes: Scope) -> int:
        if (shape, axes) not in self._projections:
            kept = [n if axis in axes else 1 for axis, n in enumerate(shape)]
            below = np.arange(math.prod(kept), dtype=np.uint32).reshape(kept)
            self._maps.append(np.broadcast_to(below, shape).ravel())
            self._projections[shape, axes] = self._mapped
            self._mapped += math.prod(shape)
        return self._projections[shape, axes]

    def _arrange(self) -> Hierarchy:
        """Order the tables by first and last site, and derive the weights of SRMP. Only children are visited."""
        count, begins, (first, members) = len(self.scopes), self._starts, self._members
        firsts, lasts, orders = members[first[:-1]], members[first[1:] - 1], np.diff(first)
        order = np.lexsort((lasts, firsts))
        order = order[orders[order] <= 2]
        rank = np.zeros(count, np.int64)
        rank[order] = np.arange(len(order))
        links = np.concatenate(self._links)
        children, parents, projections = links[np.argsort(links[:, 0] * count + links[:, 1], kind="stable")].T.copy()
        ahead, chains = np.zeros((2, len(links)), np.int64), np.zeros((2, count), np.int64)
        for backwards, time in enumerate((rank, -rank)):
            latest = np.where(orders <= 2, time, -count)
            np.maximum.at(latest, parents, time[children])
            ahead[backwards] = latest[parents] > time[children]
            onward = np.bincount(children, ahead[backwards], count).astype(np.int64)
            below = np.bincount(parents[time[children] > time[parents]], minlength=count)
            chains[backwards] = below + np.maximum(onward, np.bincount(children, minlength=count) - onward)
        entries = np.concatenate([self.g.entries, np.zeros(begins[-1] - len(self.g.entries), np.int64)])
        first, room = np.searchsorted(children, np.arange(count + 1)), np.diff(begins)[orders <= 2].max(initial=0)
        maps, room = np.concatenate(self._maps), np.zeros(room, np.int64)
        return Hierarchy(entries, begins, order, first, parents, projections, maps, ahead, chains, self.g.tally, room)

    @property
    def total(self) -> int:
        """The bound in the units of the tables, without the constant."""
        return int(self.g.tally[TOTAL])

    @property
    def bound(self) -> float:
        """A lower bound on the sum of the terms; inf if all labellings are forbidden or above the ceiling."""
        if self.total > self.g.tally[CEILING] or self.constant == math.inf:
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
        """A pass each way. `labels`, one per flat site of the model, receives a labelling."""
        yield from self.sweep(0, beliefs)
        yield from self.sweep(1)
        if labels is not None:
            self.decode(labels)

    @cached_property
    def _memberships(self) -> tuple[Array, Array]:
        first, places = group(self._members.items, len(self.sites))
        return first, owners(self._members.first)[places]

    def decode(self, labels: Array, gains_only: bool = False) -> None:
        """Write a labelling into one label per flat site, or just those pieces of it that are no worse."""
        choices = np.zeros(len(self.sites), np.int64)
        srmp.decode(self.g, *self._memberships, self.g.starts[:-1].copy(), self.g.starts[1:].copy(), choices)
        if gains_only:
            choices, found = self.domains.choices(labels), choices
            absorb(self._loaded, choices, found)
        np.maximum(self.domains.labelling(choices).ravel(), 0, out=labels)

    def in_model_units(self, entries: Array) -> Array:
        """Entries as floats, with inf where they are forbidden."""
        return np.where(entries < FORBIDDEN, entries / self.scale, np.inf)

    def per_label(self, values: Array, elsewhere: float) -> Array:
        """The sites' own part of values shaped like the entries, as rows of L."""
        (first, labels), rows = self.domains.labels, np.full((len(self.sites), self.model.n_labels), float(elsewhere))
        rows[owners(first), labels] = values[: len(labels)]
        return rows

    def _for_all_sites(self, values: Array) -> Array:
        """As `per_label` with inf elsewhere, but for every flat site: a decided one has 0 at its label."""
        rows = np.where(np.maximum(self.domains.decided, 0)[:, None] == np.arange(self.model.n_labels), 0, np.inf)
        rows[self.sites] = self.per_label(values, np.inf)
        return rows

    def beliefs(self) -> Array:
        """Per flat site and label, a lower bound on the labellings that use it. Takes one iteration."""
        before, beliefs = self.total / self.scale, np.zeros_like(self.g.entries)
        for _ in self.iterate(beliefs=beliefs):
            pass
        rest = before + self._for_all_sites(self.in_model_units(beliefs))
        return np.asarray(safe_bound(self.model, self.constant, rest, self._mass))

    def reparameterised(self) -> Model:
        """The tables as the factors of a model without edge costs. A factor of no sites holds the bound."""
        model, entries = self.model, self.in_model_units(self.g.entries)
        unary, terms = self._for_all_sites(entries), [Factor([], self.constant + self.total / self.scale)]
        labels = np.split(self.domains.labels.items, self.domains.labels.first[1:-1])
        for table in range(len(self.sites), len(self.scopes)):
            axes = [labels[p] for p in self.scopes[table]]
            costs = np.full([axis[-1] + 1 for axis in axes], np.inf)
            costs[np.ix_(*axes)] = entries[self._starts[table] : self._starts[table + 1]].reshape([*map(len, axes)])
            terms.append(Factor(self.sites[[*self.scopes[table]]], costs))
        return Model(model.topology, unary.reshape(model.unary.shape), weights=0, fixed=model.fixed, terms=terms)
