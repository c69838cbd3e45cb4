"""`elimination`: the global optimum of a model whose open sites form a narrow graph, by dynamic programming.

Sites are eliminated one at a time. Each is replaced by a table over its neighbours that holds the least cost over its
own labels, which leaves the minimum as it was. The best labels are then read off in reverse order. `ordering.py`
chooses the order and `buckets.py` computes the tables; `forest.py` does both for chains and trees.

Bertelè and Brioschi, "Nonserial dynamic programming", 1972; Dechter, "Bucket elimination", 1999.
"""

import math
from collections.abc import Generator
from dataclasses import dataclass
from itertools import combinations
from typing import ClassVar, NamedTuple

import numpy as np

from minergy._arrays import Array, Number, exact_sum
from minergy._finish import finish
from minergy._run import Run
from minergy.errors import InfeasibleError, TooLargeError
from minergy.model import Factor, Model
from minergy.model.factor_graph.domains import Domains
from minergy.model.factor_graph.open_sites import OpenSites
from minergy.model.factor_graph.open_terms import Undecided, undecided
from minergy.model.factor_graph.tables import FactorGraph, Lists, join, lower
from minergy.solvers.base import Job, Solver, Step, Steps, extras_obstacle
from minergy.solvers.common import check_count, is_negligible, largest_cost, overflow_obstacle
from minergy.solvers.search.buckets import Plan, Sums, eliminate, make_plan
from minergy.solvers.search.forest import Forest, count_entries, find_forest, footprint, solve_forest
from minergy.solvers.search.ordering import Order, choose_order
from minergy.topology import Grid


class OrderedTerms(NamedTuple):
    """The terms that open sites have a say in, an order of those sites, and the bytes that both take."""

    terms: Undecided
    order: Order
    size: int


@dataclass(frozen=True)
class Elimination(Solver):
    """Exact for any pairwise and `Factor` terms, at a cost exponential in the width of the graph.

    Only the labels that `fixed` and the unary costs allow count, and sites with one label drop out.
    On a chain or tree with many labels, `Potts`, `Linear` and `Quadratic` cost far less than a table does.

    Parameters
    ----------
    max_entries : the most table entries to compute in all. Each takes a few nanoseconds and about a byte.

    Examples
    --------
    >>> from minergy import Graph, Model, minimize
    >>> triangle = Model(Graph(3, [(0, 1), (1, 2), (2, 0)]), [[0, 1], [0, 3], [0, 2]], weights=-2)
    >>> result = minimize(triangle, Elimination())
    >>> result.labels.tolist(), result.status
    ([1, 0, 0], 'optimal')
    """

    name: ClassVar[str] = "elimination"
    works_on_ranks: ClassVar[bool] = True
    exact: ClassVar[bool] = True
    reruns: ClassVar[bool] = True
    max_entries: int = 2**30

    def __post_init__(self) -> None:
        check_count(self.max_entries, "max_entries", "a number of table entries")

    def obstacle(self, model: Model) -> str | None:
        return finish(self.examine(model, Run()))

    def examine(self, model: Model, run: Run) -> Generator[None, None, str | None]:
        if obstacle := cost_obstacle(model):
            return obstacle
        if (yield from find_order(model, self.max_entries, run)) is None:
            return f"its graph is too wide, as the tables would hold more than max_entries = {self.max_entries:,}"
        return None

    def steps(self, model: Model, job: Job) -> Steps:
        if (order := (yield from find_order(model, self.max_entries, job.run))) is None:
            raise TooLargeError(f"elimination needs more than max_entries = {self.max_entries:,}; raise it")
        yield from solve_in_order(model, order, job.run)


def cost_obstacle(model: Model) -> str | None:
    """What keeps elimination from a model, however narrow its graph."""
    return extras_obstacle(model, Factor) or overflow_obstacle(model, 63)


def find_order(model: Model, max_entries: int, run: Run) -> Generator[None, None, Forest | OrderedTerms | None]:
    """An order of elimination whose tables hold at most `max_entries`, or None if none is found."""
    topology, side = model.topology, max(int(max_entries).bit_length(), 2)  # a square of this side is too wide
    is_all_open = model.fixed is None and not model.unary_extent.infinite and not model.terms and model.n_labels > 1
    if is_all_open and _holds_square(model, True if topology.mask is None else topology.mask, side, run):
        return None
    if _suits_forest(model):
        forest = yield from find_forest(model, run)
        if forest is not None and count_entries(model, forest) <= max_entries:
            return forest
    sites = OpenSites(model)
    with run.reserve(sites.building_bytes, "elimination") as memory:
        domains = Domains(model)
        if _holds_square(model, domains.variable.reshape(topology.shape) >= 0, side, run):
            return None
        yield
        memory.resize(sites.domain_bytes + sites.term_bytes * 8 // 5)  # the search for an order adds three fifths
        terms = yield from undecided(domains)
        yield
        order = yield from choose_order(domains.sizes, terms.scopes, max_entries)
    return None if order is None else OrderedTerms(terms, order, sites.domain_bytes)


def _suits_forest(model: Model) -> bool:
    """Whether to look for a forest. Its method keeps all labels of all sites, and tables keep only the open ones."""
    if model.terms or sums_may_round(model):
        return False
    if model.fixed is not None and 2 * np.count_nonzero(model.fixed < 0) <= model.fixed.size:
        return False
    if not model.unary_extent.infinite:
        return True
    sites = OpenSites(model)
    bytes_in_tables = 600 + 24 * (sites.labels / max(sites.count, 1)) ** 2
    return bytes_in_tables >= 8 * model.n_labels


def solve_in_order(model: Model, order: Forest | OrderedTerms, run: Run) -> Steps:
    """The optimum, once an order is known. A forest will do unless the model has terms or its sums may round."""
    if isinstance(order, Forest):
        with run.reserve(footprint(model, order), "elimination"):
            labels, negative, sums = yield from solve_forest(model, order)
    else:
        plan = make_plan(order.terms.domains.sizes, order.order)
        with run.reserve(order.size + plan.footprint + 24 * int(order.terms.entries.sum()), "elimination"):
            labels, negative, sums = yield from _solve_tables(order.terms, plan)
    if (energy := model.score(labels)) == math.inf:
        raise InfeasibleError("infeasible: every labelling is forbidden by some edge or factor; allow more")
    reach = abs(energy) - 2 * negative  # the largest partial sum, which exceeds the energy where costs cancel
    is_exact = isinstance(energy_range(model), int) or (model.integral and reach < 2**53)
    if is_exact:
        yield Step(labels, energy, energy, optimal=True, scored=True)
        return
    # Each cost is rounded a few times in its own site's sum, and then in the messages, however many follow.
    drift = sums.error(reach)
    is_optimal = is_negligible(2.0**-48 * reach + drift, model, labels, energy)
    yield Step(labels, energy, energy - 2.0**-40 * reach - drift, optimal=is_optimal, scored=True)


def _solve_tables(part: Undecided, plan: Plan) -> Generator[None, None, tuple[Array, float, Sums]]:
    """Optimal labels, the sum of the tables' negative least entries, and what was rounded."""
    in_integers = sums_may_round(part.domains.model)
    yield
    tables = yield from part.tables(object if in_integers else np.float64)
    items = join(part.domains.unary, np.float64), tables.unary.items, tables.entries.items
    firsts = tables.unary.first, tables.unary.first, tables.entries.first
    least = [np.minimum.reduceat(costs, first[:-1]) for first, costs in zip(firsts, items, strict=True)]
    lower(*tables.unary)
    sums, model = Sums(*np.zeros((2, len(plan.sizes)))), part.domains.model
    is_exact = in_integers or (model.integral and energy_range(model) < 2**53)
    choices = yield from eliminate(plan, _in_64_bits(tables) if in_integers else tables, None if is_exact else sums)
    return part.domains.labelling(choices), float(sum(entries.clip(max=0).sum() for entries in least)), sums


def sums_may_round(model: Model) -> bool:
    """Whether sums of integer costs could be rounded in double precision."""
    return isinstance(reach := energy_range(model), int) and reach >= 2**53


def energy_range(model: Model) -> Number:
    """No finite sum of the model's terms is larger in magnitude. It is an int only if all costs have integer types."""
    return largest_cost(model) * (model.topology.size + math.prod(model.topology.edge_shape) + len(model.terms))


def _holds_square(model: Model, is_open: Array | bool, side: int, run: Run) -> bool:
    """Whether some square of open sites has all its edges. The graph's width is then at least its side."""
    grid = model.topology
    if not isinstance(grid, Grid) or not isinstance(model.weights, np.ndarray):
        return False
    along = {int(np.abs(o).argmax()): k for k, o in enumerate(grid.offsets) if np.abs(o).sum() == 1}
    for axes in combinations([axis for axis in along if grid.shape[axis] >= side], 2):
        with run.reserve(2 * grid.size, "elimination"):
            whole = np.broadcast_to(is_open, grid.shape).copy()
            for axis in axes:
                whole &= np.broadcast_to(model.weights, grid.edge_shape)[along[axis]] != 0
            for axis in axes:
                whole = np.logical_and.reduceat(whole, np.arange(0, grid.shape[axis], side), axis)
                whole = whole.take(range(grid.shape[axis] // side), axis)
        if whole.any():
            return True
    return False


def _in_64_bits(tables: FactorGraph) -> FactorGraph:
    """Python integers as int64, which must hold every sum of one entry from each table."""
    parts = tables.unary, tables.entries
    if sum(exact_sum(np.maximum.reduceat(np.abs(items), first[:-1])) for first, items in parts) >= 2**63:
        raise TooLargeError("the integer costs add up past 2**63; use floats, or inf for a hard constraint")
    unary, entries = (Lists(first, items.astype(np.int64)) for first, items in parts)
    return FactorGraph(unary, tables.scopes, entries)
