"""Iterated conditional modes (Besag, 1986) on tables of any order: what `icm` runs on a model with `Factor` terms.

A site's costs are summed afresh at each visit, so that huge ones leave no rounding behind.
Invariant: every change meets fewer forbidden entries, or as many and lowers the sum of the others.
"""

from dataclasses import dataclass
from itertools import count, islice
from typing import ClassVar

import numpy as np

from minergy._arrays import Array
from minergy._jit import inline, kernel
from minergy.model.factor_graph.domains import Domains
from minergy.model.factor_graph.tables import FactorGraph
from minergy.solvers.base import Job, Step, Steps
from minergy.solvers.search.local import LocalSearch
from minergy.solvers.search.sweeps import BUDGET, Fields, fields_of

ROUNDING = 2.0**-50
"""Of a sum of costs, for each of them. A smaller gain may be none, and could lead round in a circle."""


@inline
def _cost(s: Fields, unary: Array, v: int, label: int) -> tuple[int, float]:
    """How many forbidden entries a label meets, given the others' labels, and the sum of the rest."""
    forbidden, total = 0, unary[s.costs.first[v] + label]
    if total == np.inf:
        forbidden, total = 1, 0.0
    for place in s.places.items[s.places.first[v] : s.places.first[v + 1]]:
        entry = s.entries[s.current[s.tables[place]] + (label - s.choices[v]) * s.strides[place]]
        forbidden += entry == np.inf
        total += entry if entry < np.inf else 0.0
    return forbidden, total


@kernel
def _visit(s: Fields, unary: Array, start: int, stop: int) -> bool:
    """Give each of these sites its best label, and return whether any changed. No cost is negative."""
    changed = False
    for v in range(start, stop):
        places, best = s.places.items[s.places.first[v] : s.places.first[v + 1]], s.choices[v]
        fewest, least = _cost(s, unary, v, best)
        for label in range(s.costs.first[v + 1] - s.costs.first[v]):
            forbidden, total = _cost(s, unary, v, label)
            if forbidden < fewest or (forbidden == fewest and total < least * (1 - ROUNDING * len(places))):
                best, fewest, least = label, forbidden, total
        for place in places:
            s.current[s.tables[place]] += (best - s.choices[v]) * s.strides[place]
        changed |= best != s.choices[v]
        s.choices[v] = best
    return changed


@dataclass(frozen=True)
class FactorIcm(LocalSearch):
    """Sweeps until one changes nothing, or `cycles` of them."""

    name: ClassVar[str] = "icm"
    cycles: int | None = None

    def search(self, domains: Domains, tables: FactorGraph, typical: float, start: Array, job: Job) -> Steps:
        state, size = (yield from fields_of(tables, domains.choices(start))), len(domains.sites)
        step = BUDGET * size // (int(domains.sizes.max()) * (len(state.tables) + size)) + 1
        for _ in islice(count(), self.cycles):
            changed = False
            for first in range(0, size, step):
                changed |= _visit(state, tables.unary.items, first, min(first + step, size))
                yield None
            yield Step(domains.labelling(state.choices))
            if not changed:
                return
