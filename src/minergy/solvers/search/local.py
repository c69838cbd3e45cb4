"""What the local searches share: their options, a quick bound, and the open part of the model as tables of floats."""

import math
from abc import abstractmethod
from collections.abc import Generator
from dataclasses import dataclass

import numpy as np

from minergy._arrays import Array
from minergy._run import check_amount
from minergy.errors import TooLargeError
from minergy.model import Factor, Model
from minergy.model.factor_graph.domains import Domains
from minergy.model.factor_graph.open_sites import OpenSites
from minergy.model.factor_graph.open_terms import undecided
from minergy.model.factor_graph.scopes import blocks
from minergy.model.factor_graph.tables import FactorGraph, cost_of, lower, sublists
from minergy.solvers.base import Job, Solver, Step, Steps, extras_obstacle
from minergy.solvers.common import check_count
from minergy.solvers.messages.trws import Relaxation

NOISE = 2.0**-24
"""Gains up to this share of a typical cost may be rounding, and do not count as progress."""
FEW = 32
"""Among so few variables, even an ordinary cost may be more than a whole labelling's."""
FIRST_ITERATIONS, MOST_ITERATIONS = 4, 128
"""Of message passing, for the bound."""


@dataclass(frozen=True)
class LocalSearch(Solver):
    """A randomised search that does a counted amount of work."""

    effort: float = 1.0
    seed: int = 0
    max_entries: float = math.inf
    bounded: bool = True

    def __post_init__(self) -> None:
        check_amount(self.effort, "effort", "a multiple of the default work")
        check_count(self.seed, "seed", "the seed of the random numbers")
        check_amount(self.max_entries, "max_entries", "a number of table entries")

    def obstacle(self, model: Model) -> str | None:
        return extras_obstacle(model, Factor)

    def steps(self, model: Model, job: Job) -> Steps:
        yield Step(start := model.cheapest_labels() if job.init is None else job.init)
        sites = OpenSites(model)
        with job.run.reserve(max(sites.building_bytes, sites.domain_bytes + sites.term_bytes), self.name) as memory:
            domains = Domains(model)
            if not len(domains.sites):
                yield Step(domains.labelling(domains.choices(start)), optimal=True)
                return
            yield None
            terms = yield from undecided(domains)
            if (entries := int(terms.entries.sum())) > self.max_entries:
                raise TooLargeError(f"{self.name} needs {entries:,} table entries; raise max_entries")
            # Messages visit all sites, so they would dwarf a search among few of them.
            if self.bounded and 4 * sites.count > model.topology.size:
                yield from _quick_bound(model, job)
            memory.resize(sites.domain_bytes + 40 * (entries + sites.labels) + 80 * len(terms.entries))
            tables = yield from terms.tables(np.float64)
            del terms  # the search needs their room
            typical = yield from _shift_to_zero(tables, domains.choices(start))
            yield from self.search(domains, tables, typical, start, job)

    @abstractmethod
    def search(self, domains: Domains, tables: FactorGraph, typical: float, start: Array, job: Job) -> Steps:
        """Improve the labels `start`. Each table's least entry is 0. The `typical` cost is 0 if all are 0 or inf."""


def _quick_bound(model: Model, job: Job) -> Steps:
    """The bound of TRW-S, without its labels. It iterates only while the search might thereby end sooner."""
    relaxation = Relaxation(model, job.run, spare=0)
    while relaxation.iterations < MOST_ITERATIONS and not relaxation.solved:
        for _ in relaxation.iterate(max(relaxation.iterations, FIRST_ITERATIONS)):
            yield None
        yield Step(bound=relaxation.bound)
        expected = relaxation.gain * relaxation.iterations
        if expected < max(relaxation.gap / 16, job.tolerance * relaxation.rise / 4):
            return


def _shift_to_zero(tables: FactorGraph, choices: Array) -> Generator[None, None, float]:
    """Make each table's least entry 0, and return a typical cost: the lower quartile of the tables' spreads.

    An entry that alone costs more than all of `choices` is a hard constraint in disguise, and becomes inf.
    """
    parts = [(part, *block) for part in (tables.unary, tables.entries) for block in blocks(part.first, 1 << 18)]
    for part, start, stop in parts:
        yield
        lower(*sublists(part, start, stop))
    ceiling, found = cost_of(tables, choices) * (1 + NOISE) if len(choices) > FEW else np.inf, []
    for part, start, stop in parts:
        yield
        first, costs = sublists(part, start, stop)
        costs[costs > ceiling] = np.inf
        found.append(np.maximum.reduceat(np.where(costs < np.inf, costs, 0), first[:-1]))
    yield
    spreads = np.concatenate(found)
    return float(np.quantile(spreads[spreads > 0], 0.25, method="lower")) if spreads.any() else 0.0
