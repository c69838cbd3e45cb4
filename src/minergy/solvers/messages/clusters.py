"""A model's energy as the explicit tables of `cluster_tables.py`.

`model/factor_graph` reads the model's terms. Here those on the same sites are added up, each gives its minimum to a
constant, and the rest is rounded down to 64-bit integers, on which `srmp.py` raises a bound.
"""

import math
from collections.abc import Generator, Iterator
from itertools import islice

import numpy as np

from minergy._arrays import Array
from minergy._finish import finish
from minergy._run import Run
from minergy.flow.fixed_point import finest_shift
from minergy.model import Factor, Model
from minergy.model.costs import BLOCK
from minergy.model.factor_graph.crossover import absorb
from minergy.model.factor_graph.domains import Domains
from minergy.model.factor_graph.open_sites import OpenSites
from minergy.model.factor_graph.open_terms import Undecided, undecided
from minergy.model.factor_graph.scopes import blocks
from minergy.model.factor_graph.tables import Lists, join, lower, owners, ragged, selected, starts, sublists
from minergy.solvers.base import Steps
from minergy.solvers.messages.cluster_tables import ClusterTables
from minergy.solvers.messages.rounded import safe_bound
from minergy.solvers.messages.srmp import CEILING, FORBIDDEN


def _sum_and_mass(costs: Array) -> tuple[float, float]:
    return float(costs.sum()), float(np.abs(costs).sum(where=costs < np.inf))


class Clusters(ClusterTables):
    """A model's terms as tables over its open sites. Call `load` before anything else.

    With `alive`, true per flat site and label, it holds only those labels.

    Attributes
    ----------
    sites : the flat indices of the open sites.
    g : the tables in units of 1 / `scale`.
    """

    def __init__(self, model: Model, run: Run, alive: Array | None = None) -> None:
        size = OpenSites(model).building_bytes if alive is None else 0  # a shortlist keeps few of the labels
        memory = run.reserve(size, "message passing on tables")
        self.model, self.domains = model, Domains(model, alive)
        super().__init__(self.domains.sizes, memory)
        self.sites, self.constant, self.scale, self._mass = self.domains.sites, 0.0, 1.0, 0.0

    def load(self, labels: Array | None = None, uses: int = 2) -> Steps:
        """Add up the terms and round them down. Labellings that cost more than the flat `labels` may be left out.

        Two sites get a table of their own if so many larger tables use both.
        """
        given = yield from self._read()
        self._loaded = self.as_tables(given)
        span = (yield from self._dearest(given, labels)) * (1 + 2.0**-30)
        self.scale = 2.0 ** min(finest_shift(span, 2**59), 1000)
        yield from self._number((yield from self._shared_pairs(uses)))
        entries = given.view(np.int64) if self.one_copy else np.zeros(self._starts[-1], np.int64)
        for start in range(0, len(given), 4 * BLOCK):
            some = given[start : start + 4 * BLOCK]
            units = (np.minimum(some, span) * self.scale).astype(np.int64)
            entries[start : start + len(some)] = np.where(some > span, FORBIDDEN, units)
            yield None
        yield from self._connect(entries, np.array([0, int(span * self.scale)]))

    def _read(self) -> Generator[None, None, Array]:
        """The entries of the model's terms, each less its minimum, added up by scope."""
        domains, count = self.domains, len(self.sites)
        self._memory.resize(domains.footprint)
        yield
        part = yield from undecided(domains)
        size = int(part.entries.sum() + self.sizes.sum())
        self._memory.resize(
            8 * size + 40 * (min(size, 6 * BLOCK) if self.one_copy else size) + 600 * (len(part.entries) + count)
        )
        sums = []
        for costs in domains.decided_costs():
            sums.append(_sum_and_mass(costs.astype(np.float64)))
            yield
        own = np.arange(count)
        first, members = np.append(own, count + part.scopes.first), np.append(own, part.scopes.items)
        yield
        numbers = yield from self._number(Lists(first, members))
        given = np.zeros(self._starts[-1])
        for tables, values in self._terms(part, numbers[count:]):
            lengths = self._starts[tables + 1] - self._starts[tables]
            sums.append(_sum_and_mass(lower(starts(lengths), values)))
            np.add.at(given, ragged(self._starts[tables], lengths), values)
            yield
        self.constant, self._mass = (float(np.sum(column)) for column in zip(*sums, strict=True))
        return given

    def _terms(self, part: Undecided, numbers: Array) -> Iterator[tuple[Array, Array]]:
        """Batches of terms: their tables and all their entries. `numbers` has the table of each of `part.scopes`."""
        first, unary = self.domains.labels.first, join(self.domains.unary, np.float64)
        for start, stop in blocks(first, BLOCK):
            yield np.arange(start, stop), unary[first[start] : first[stop]]
        tables, values, done, size = [], [], 0, 0
        for scopes, costs in part.terms():
            joint = len(scopes) * (scopes.shape[1] > 1)
            tables.append(numbers[done : done + joint] if joint else scopes[:, 0])
            values.append(costs)
            done, size = done + joint, size + len(costs) + 64
            if size >= BLOCK:
                yield join(tables), join(values, np.float64)
                tables, values, size = [], [], 0
        yield join(tables), join(values, np.float64)

    def _dearest(self, given: Array, labels: Array | None) -> Generator[None, None, float]:
        """The most that a feasible labelling can cost, or what `labels` cost if that is less."""
        ranks, most, paid = None if labels is None else self.domains.choices(labels), [], []
        for start, stop in blocks(self._starts, 4 * BLOCK):
            yield
            first, some = sublists(Lists(self._starts, given), start, stop)
            most.append(np.maximum.reduceat(np.where(some < np.inf, some, 0), first[:-1]).sum())
            scopes = sublists(self.scopes.lists, start, stop)
            paid.append(np.inf if ranks is None else some[first[:-1] + selected(scopes, self.sizes, ranks)].sum())
        return float(min(np.sum(most), np.sum(paid)))

    @property
    def bound(self) -> float:
        """A lower bound on the sum of the terms; inf if all labellings are forbidden or above the ceiling."""
        return math.inf if self.total > self.g.tally[CEILING] else self.bound_from(self.total)

    def bound_from(self, total: float) -> float:
        """A lower bound on the sum of the terms, from one on the tables."""
        if self.constant == math.inf:
            return math.inf
        return float(safe_bound(self.model, self.constant, total / self.scale, self._mass))

    def iterate(self, labels: Array | None = None, beliefs: Array | None = None) -> Steps:
        """A pass each way. `labels`, one per flat site of the model, receives a labelling."""
        yield from self.sweep(0, beliefs)
        yield from self.sweep(1)
        if labels is not None:
            yield from self.decode(labels)

    def decode(self, labels: Array, gains_only: bool = False) -> Steps:
        """Write a labelling into one label per flat site, or just those pieces of it that are no worse."""
        choices = yield from self.choose()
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
        finish(self.iterate(beliefs=beliefs))
        rest = before + self._for_all_sites(self.in_model_units(beliefs))
        return np.asarray(safe_bound(self.model, self.constant, rest, self._mass))

    def reparameterised(self) -> Model:
        """The tables as the factors of a model without edge costs. A factor of no sites holds the bound."""
        model, entries = self.model, self.in_model_units(self.g.entries)
        unary, terms = self._for_all_sites(entries), [Factor([], self.constant + self.total / self.scale)]
        labels = np.split(self.domains.labels.items, self.domains.labels.first[1:-1])
        for table, scope in islice(enumerate(self.scopes), len(self.sites), None):
            axes = [labels[p] for p in scope]
            costs = np.full([axis[-1] + 1 for axis in axes], np.inf)
            costs[np.ix_(*axes)] = entries[self._starts[table] : self._starts[table + 1]].reshape([*map(len, axes)])
            terms.append(Factor(self.sites[[*scope]], costs))
        return Model(model.topology, unary.reshape(model.unary.shape), weights=0, fixed=model.fixed, terms=terms)
