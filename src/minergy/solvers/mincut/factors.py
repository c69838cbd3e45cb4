"""A model with submodular `Factor` terms as a pairwise model with added sites, which any cut can take.

Each gadget of `gadgets.py` becomes a binary site with an edge to each of its literals. The inf in a table becomes inf
in pairs: entries that are closed under minimum and maximum are just those whose every two labels occur together.
Invariant: the least energy over the added sites is the model's. So the lowest optimum is the model's lowest too.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Generator
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from minergy._arrays import Array, Number
from minergy._finish import finish
from minergy._run import Run
from minergy.errors import InfeasibleError
from minergy.model import Factor, Model
from minergy.model.costs import BLOCK
from minergy.model.memo import once
from minergy.model.structure import frustrated_edge, pair_tables
from minergy.model.tables import signs
from minergy.solvers.base import Job, Solver, Step, Steps
from minergy.solvers.common import is_negligible, overflow_obstacle
from minergy.solvers.mincut.gadgets import Decomposition, are_submodular, decompose
from minergy.solvers.trivial_bound import negative_mass, trivial_bound
from minergy.topology import Graph

MOST_ORDER = 10
DEAR = 256
"""Any factor above 1 keeps the optima. A large one spares the ordinary entries, which need not form a lattice."""


class _Group(NamedTuple):
    """Factors of one shape: their (count, order) sites, their graphs, and where their tables are finite."""

    sites: Array
    graphs: Decomposition
    finite: Array


@dataclass(frozen=True)
class CutSolver(Solver):
    """A method whose `obstacle` and `steps` leave `Factor` terms to this module."""

    def examine(self, model: Model, run: Run) -> Generator[None, None, str | None]:
        if has_factors(model) and not _plain_obstacle(model):
            yield from _groups(model)
        return self.obstacle(model)


def has_factors(model: Model) -> bool:
    """Whether some term is a `Factor`."""
    return any(isinstance(term, Factor) for term in model.terms)


def factors_obstacle(model: Model) -> str | None:
    """Why `through_pairs` cannot take a model's edges and factors; None if it can, or if there are no factors."""
    if not has_factors(model):
        return None
    if obstacle := _plain_obstacle(model):
        return obstacle
    groups = finish(_groups(model))
    return groups if isinstance(groups, str) else None


def pairwise_size(model: Model) -> tuple[int, int]:
    """The most sites and edges in the pairwise form of a model without an obstacle."""
    sites, edges = model.topology.size, math.prod(model.topology.edge_shape)
    groups = finish(_groups(model))
    assert not isinstance(groups, str)
    for group in groups:
        sites += len(group.graphs.weights)
        edges += int(np.count_nonzero(group.graphs.gadgets.levels))
        edges += len(group.sites) * math.comb(group.sites.shape[1], 2)
    return sites, edges


def through_pairs(steps: Callable[[Model, Job], Steps], model: Model, job: Job) -> Steps:
    """Run a method on the pairwise form of a model without an obstacle, and report on the model itself.

    A huge entry that stands for a hard constraint rounds the small costs away. But the labels then show that no
    optimum pays it, so it becomes inf and the method runs again.
    """
    narrowed: Model | None = model
    while narrowed is not None:
        energy = yield from _solve_pairwise(steps, model, narrowed, job)
        narrowed = None if energy is None else (yield from _without_dear_entries(narrowed, energy))


def _solve_pairwise(
    steps: Callable[[Model, Job], Steps], model: Model, narrowed: Model, job: Job
) -> Generator[Step | None, None, Number | None]:
    """`narrowed` has the same optima as the model. Returns the last energy, if rounding leaves it in doubt."""
    (sites, edges), count = pairwise_size(narrowed), model.n_labels
    size, shape, doubtful = model.topology.size, model.topology.shape, None
    held = edges * (8 * count**2 + 40) + sites * (8 * count + 16)
    with job.run.reserve(3 * held, "the graph of these factors") as memory:
        pairwise, error = yield from _pairwise_form(narrowed)
        memory.resize(held)
        for step in steps(pairwise.trusted(), job._replace(init=None, out=None)):
            if step is None:
                yield None
            elif step.labels is None:
                yield step._replace(bound=step.bound - error)
            else:
                labels = step.labels[:size].reshape(shape)
                energy = model.score(model.masked(labels))
                is_whole = model.integral and abs(energy) < 2**53
                is_precise = (
                    2 * error < 1 if is_whole else energy < math.inf and is_negligible(2 * error, model, labels, energy)
                )
                proven = None if step.proven is None or not is_precise else step.proven[:size].reshape(shape)
                optimal = step.optimal and is_precise
                doubtful = None if optimal else energy
                yield Step(labels, energy, step.bound - error, proven, optimal, step.solver, scored=True)
    return doubtful


def _without_dear_entries(model: Model, energy: Number) -> Generator[None, None, Model | None]:
    """The model with inf for the entries that alone cost far more than this energy, if it has any and stays a cut."""
    least = trivial_bound(model)
    most = DEAR * (energy - least + 2.0**-40 * negative_mass(model)) + 2.0**-30 * abs(energy)
    terms, changed = list(model.terms), False
    for i, term in enumerate(terms):
        if isinstance(term, Factor) and term.extent.high - term.extent.low > most:
            table = term.table.astype(np.float64)
            if (dear := (table > table.min() + most) & (table < np.inf)).any():
                terms[i], changed = Factor(term.sites, np.where(dear, np.inf, table)), True
        if i % 1024 == 0:
            yield
    if not changed:
        return None
    narrowed = model.replace(terms=terms).trusted()
    return None if isinstance((yield from _groups(narrowed)), str) else narrowed


def _plain_obstacle(model: Model) -> str | None:
    if (order := max(len(term.sites) for term in model.terms if isinstance(term, Factor))) > MOST_ORDER:
        return f"it has a Factor over {order} sites, and at most {MOST_ORDER} can be reduced to pairs"
    if (slot := frustrated_edge(model)) is not None:
        return f"{model.topology.edge_name(slot)} is not submodular"
    return overflow_obstacle(model, 40)


@once("terms")
def _groups(model: Model) -> Generator[None, None, list[_Group] | str]:
    """The graphs of all factors, or else the obstacle."""
    alike, groups = defaultdict(list), []
    for term in model.terms:
        if isinstance(term, Factor):
            alike[term.table.shape].append(term)
    for shape, factors in alike.items():
        step = BLOCK // 16 // math.prod(shape) + 1
        for some in (factors[start : start + step] for start in range(0, len(factors), step)):
            tables = np.array([factor.table for factor in some], np.float64)
            finite = tables < np.inf
            if not (passed := are_submodular(tables) & _are_lattices(finite)).all():
                return f"its {some[int(passed.argmin())]} is not submodular"
            yield
            if isinstance(graphs := (yield from decompose(tables)), int):
                return f"its {some[graphs]} is submodular, but no graph was found for it"
            groups.append(_Group(np.array([factor.sites for factor in some]), graphs, finite))
    return groups


def _occurring(finite: Array, *axes: int) -> Array:
    """Which labels of these axes of the tables occur together in a finite entry. The other axes get length 1."""
    return np.asarray(finite.any(axis=tuple(i + 1 for i in range(finite.ndim - 1) if i not in axes), keepdims=True))


def _are_lattices(finite: Array) -> Array:
    """Whether the finite entries of each table are closed under minimum and maximum."""
    passed, implied = np.ones(len(finite), bool), np.ones_like(finite)
    if finite.all() or finite.ndim < 3:
        return passed
    for i, j in combinations(range(finite.ndim - 1), 2):
        implied &= (pairs := _occurring(finite, i, j))
        passed &= signs(np.where(pairs, 0, np.inf).reshape(-1, finite.shape[i + 1], finite.shape[j + 1]))[0]
    return np.asarray(passed & (implied == finite).reshape(len(finite), -1).all(axis=1))


def _pairwise_form(model: Model) -> Generator[None, None, tuple[Model, float]]:
    """The model on a graph whose first sites are its own, and how far any energy there can be off."""
    groups, count = (yield from _groups(model)), model.n_labels
    assert not isinstance(groups, str)
    unary, tails, heads, tables = yield from pair_tables(model, np.float64)
    unaries, edges = [unary], [(tails, heads, tables)]
    for group in groups:
        _add_singles(unary, group)
        edges += [_pairs(group, i, j, count) for i, j in combinations(range(group.sites.shape[1]), 2)]
        own, links = _added_sites(group, sum(map(len, unaries)), count)
        unaries.append(own)
        edges.append(links)
        yield
    unary, fixed = np.concatenate(unaries), None
    if model.fixed is not None:
        fixed = np.r_[model.fixed.ravel(), np.full(len(unary) - model.topology.size, -1)]
    tails, heads, tables = map(np.concatenate, zip(*edges, strict=True))
    allowed = True if fixed is None else (fixed[:, None] < 0) | (fixed[:, None] == np.arange(count))
    if not ((unary < np.inf) & allowed).any(axis=1).all():
        raise InfeasibleError("infeasible: the factors forbid every label that some site may take")
    others = [term for term in model.terms if not isinstance(term, Factor)]
    pairwise = Model(Graph(len(unary), np.c_[tails, heads]), unary, tables, fixed=fixed, terms=others)
    error = sum(group.graphs.errors.sum() for group in groups)
    if not model.integral:  # even whole coefficients round the fractions that they are added to
        error += 2.0**-50 * sum(abs(group.graphs.coefficients).sum() for group in groups)
    return pairwise, float(error)


def _on_axes(group: _Group, *axes: int) -> Array:
    """A copy of the coefficients that have no literal on any other axis."""
    index = (slice(None) if axis in axes else 0 for axis in range(group.sites.shape[1]))
    return np.array(group.graphs.coefficients[(slice(None), *index)])


def _add_singles(unary: Array, group: _Group) -> None:
    """Add the constants and the costs of single literals, and forbid the labels that a table never allows."""
    if not group.sites.shape[1]:
        unary[:1] += np.where(group.finite, group.graphs.coefficients, np.inf).sum()
    for axis, sites in enumerate(group.sites.T):
        slopes, costs = _on_axes(group, axis), np.full((len(sites), unary.shape[1]), np.inf)
        slopes[:, 0] *= axis == 0
        allowed = _occurring(group.finite, axis).reshape(slopes.shape)
        costs[:, : slopes.shape[1]] = np.where(allowed, slopes.cumsum(axis=1), np.inf)
        np.add.at(unary, sites, costs)


def _pairs(group: _Group, i: int, j: int, count: int) -> tuple[Array, Array, Array]:
    """The ends and tables of the edges between two axes.

    A label that the factor never allows, or that is past the end of its axis, repeats another. Its unary forbids it,
    and a whole row of inf is more than `regions` takes.
    """
    products = _on_axes(group, i, j)
    products[:, 0] = products[:, :, 0] = 0
    allowed = _occurring(group.finite, i, j).reshape(products.shape)
    tables = np.where(allowed, products.cumsum(axis=1).cumsum(axis=2), np.inf)
    rows, columns = (_nearest_allowed(np.asarray(allowed.any(axis=axis)), count) for axis in (2, 1))
    tables = tables[np.arange(len(tables))[:, None, None], rows[:, :, None], columns[:, None]]
    used = tables.any(axis=(1, 2))
    return group.sites[used, i], group.sites[used, j], tables[used]


def _nearest_allowed(allowed: Array, count: int) -> Array:
    """For each row and each of `count` labels, the last allowed label up to it, or else the first."""
    allowed = np.pad(allowed, [(0, 0), (0, count - allowed.shape[1])])
    return np.maximum.accumulate(np.where(allowed, np.arange(count), allowed.argmax(axis=1)[:, None]), axis=1)


def _added_sites(group: _Group, first: int, count: int) -> tuple[Array, tuple[Array, Array, Array]]:
    """The unaries of the gadgets' sites, which are numbered from `first`, and the ends and tables of their edges."""
    owner, (levels, multiples, thresholds), weights, *_ = group.graphs
    unary, labels = np.full((len(owner), count), np.inf), np.arange(count)
    unary[:, 0], unary[:, 1:2] = 0, (weights * thresholds)[:, None]
    gadget, axis = np.nonzero(levels)
    rewards = (weights[gadget] * multiples[gadget, axis])[:, None] * (labels >= levels[gadget, axis, None])
    return unary, (group.sites[owner[gadget], axis], first + gadget, 0 - rewards[:, :, None] * (labels > 0))
