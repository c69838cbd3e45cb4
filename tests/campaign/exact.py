"""Brute force without rounding: every number is a Python integer, in units of 2**-BITS."""

from fractions import Fraction
from functools import cached_property

import numpy as np

from minergy.model import Candidates, Distance, Factor, Spread
from minergy.model.terms.implications import Shape
from tests.brute_force import all_labellings, edges_of
from tests.solvers.closure.test_closure import keeps

BITS = 256
INFINITE = 1 << 800


def _in_units(number):
    if number == np.inf:
        return INFINITE
    above, below = number.as_integer_ratio()
    return (above << BITS) // below


def in_units(values):
    values = np.asarray(values)
    return np.array([_in_units(number) for number in values.ravel().tolist()], object).reshape(values.shape)


def as_number(units):
    return np.inf if units > INFINITE >> 200 else Fraction(units, 1 << BITS)


def _unary_units(model):
    """A row of costs for each site."""
    size, count = model.topology.size, model.n_labels
    units = np.full((size, count), INFINITE, object)
    for p in range(size) if model.topology.mask is None else np.flatnonzero(model.topology.mask):
        if isinstance(listed := model.unary, Candidates):
            for label, cost in zip(listed.labels.reshape(size, -1)[p], listed.costs.reshape(size, -1)[p], strict=True):
                if label >= 0:
                    units[p, label] = min(units[p, label], _in_units(cost.item()))
        else:
            units[p] = in_units(model.unary.reshape(size, count)[p])
    return units


def _summands(model, rows):
    """Each part of the energy, as its few costs and the index of the one that each row pays."""
    count = model.n_labels
    for p, costs in enumerate(_unary_units(model)):
        if rows[0, p] >= 0:
            yield costs, rows[:, p]
    tables = model.pairwise.table(count) if isinstance(model.pairwise, Distance) else model.pairwise
    shared = in_units(tables) if tables.ndim == 2 else None
    for index, p, q in edges_of(model.topology):
        weight = _in_units(model.weights[index if model.weights.ndim else ()].item())
        table = in_units(tables[index]) if shared is None else shared
        yield (weight * table).ravel() >> BITS, rows[:, p] * count + rows[:, q]
    for group, cost in model.label_costs:
        yield np.array([0, _in_units(cost)], object), np.isin(rows, group).any(axis=1) * 1
    for term in model.terms:
        if isinstance(term, Shape):
            yield in_units([np.inf, 0]), keeps(term, model.topology, rows) * 1
            continue
        seen = rows[:, term.sites] if isinstance(term, (Factor, Spread)) else rows  # all that its value depends on
        codes = (seen + 1) @ (count + 1) ** np.arange(seen.shape[1]) if seen.shape[1] < 12 else np.arange(len(rows))
        _, samples, index = np.unique(codes, return_index=True, return_inverse=True)
        values = [term.value(row.reshape(model.topology.shape)) for row in rows[samples]]
        yield in_units(np.array(values, object)), index
    if model.fixed is not None:
        yield in_units([0, np.inf]), ((model.fixed.ravel() >= 0) & (rows != model.fixed.ravel())).any(axis=1) * 1


class Truth:
    """All labellings of a small model, and their energies."""

    def __init__(self, model):
        self.model, self.rows = model, all_labellings(model)
        self.parts = list(_summands(model, self.rows))
        self.units = sum((costs[index] for costs, index in self.parts), np.zeros(len(self.rows), object))
        self.best = int(self.units.argmin())
        self.optimum = as_number(self.units[self.best])

    @cached_property
    def optima(self):
        return self.rows[self.units == self.units[self.best]]

    @property
    def is_feasible(self):
        return self.units <= INFINITE >> 200

    def labels(self, row):
        return self.rows[row].reshape(self.model.topology.shape)

    def row_of(self, labels):
        (row,) = np.flatnonzero((self.rows == labels.ravel()).all(axis=1))
        return row

    def energy(self, row):
        return as_number(self.units[row])

    def noise(self, row):
        """How far a sum in double precision can be from this row's energy: not at all for whole numbers below 2**53."""
        size = as_number(sum(abs(costs[index[row]]) for costs, index in self.parts))
        exact = self.model.integral and (size < 2**53 or isinstance(self.model.energy(self.labels(row)), int))
        return 0 if exact else size / 2**48

    def is_optimal(self, row):
        """To the precision that is promised."""
        if (energy := self.energy(row)) == np.inf:
            return False
        if energy == self.optimum or isinstance(self.model.energy(self.labels(row)), int):
            return energy == self.optimum
        noise = self.noise(row) + self.noise(self.best)
        return energy - self.optimum <= noise + self.model.precision * abs(self.optimum)
