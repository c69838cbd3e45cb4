"""`closure`: models with hard constraints on shape.

labels in order, or in a tree that is a path      one cut, exact                 ordered.py
labels in any other tree                          roof duality, then moves       label_tree.py, moves.py
any other symmetric table, such as Potts          moves; the bound is that of the model without the rules
`Connected`                                       all that without it, and again with forests for the broken ones
"""

import math
from collections.abc import Generator
from dataclasses import dataclass
from itertools import combinations
from typing import ClassVar

import numpy as np

from minergy._arrays import Array
from minergy._run import Run
from minergy.errors import InfeasibleError
from minergy.model import Model
from minergy.model.costs import read
from minergy.model.terms.implications import Implications, Rule, Sets
from minergy.model.terms.shapes import Connected, members
from minergy.solvers.base import Job, Solver, Step, Steps, extras_obstacle
from minergy.solvers.closure.forests import forest_bytes, forest_rules, without_strays
from minergy.solvers.closure.label_tree import LabelTree, label_tree, roof_arcs, roof_dual
from minergy.solvers.closure.moves import path_move, path_moves, rules_along
from minergy.solvers.closure.ordered import curvature_of, ordered_cut, rising_rules
from minergy.solvers.closure.propagation import MOST_CLASSES, outermost_labels
from minergy.solvers.incumbent import Incumbent, best_of
from minergy.solvers.layered.base import range_obstacle
from minergy.solvers.layered.solver import Layered
from minergy.solvers.messages.trws import Relaxation
from minergy.solvers.moves.expansion import Expansion
from minergy.topology import Grid

_BOUND_ITERATIONS = 10
_MOST_ROOF_ARCS = 2**26  # half a gigabyte; they grow with the square of the number of classes


@dataclass(frozen=True)
class Closure(Solver):
    """Honours `Gap`, `Nested`, `Apart`, `Star` and `Connected` terms. On a model without any it runs `layered`.

    It is exact if the labels have an order in which the pairwise costs are convex and each class of a term is all
    labels above or below some label, unless a `Connected` term binds. Otherwise it gives a bound.
    """

    name: ClassVar[str] = "closure"
    reruns: ClassVar[bool] = True
    heeds_tolerance: ClassVar[bool] = True

    def obstacle(self, model: Model) -> str | None:
        if not model.terms:
            return Layered().obstacle(model)
        if obstacle := extras_obstacle(model, Implications, Connected) or range_obstacle(model):
            return obstacle
        rules = _rules(model)
        if _is_ordered(model, rules) and not any(isinstance(term, Connected) for term in model.terms):
            return None
        if not all(isinstance(rule.relation, Sets) for rule in rules):
            return "a Gap needs convex pairwise costs, and classes that are all labels above or below some label"
        if model.n_labels > MOST_CLASSES:
            return f"it has {model.n_labels} labels, and constraints on classes take at most {MOST_CLASSES}"
        if not _has_boundary_costs(model):
            return "its edges need weights of 0 or more, and one finite, symmetric table with 0 on the diagonal"
        return None

    def steps(self, model: Model, job: Job) -> Steps:
        if not model.terms:
            yield from (step and step._replace(solver=Layered.name) for step in Layered().steps(model, job))
            return
        plain, rules = model.replace(terms=()), _rules(model)
        terms = [term for term in model.terms if isinstance(term, Connected)]
        for step in _connect(plain, rules, terms, job) if terms else _under_rules(plain, rules, job):
            # Floats may have been summed in another order than the model sums them.
            yield step and step._replace(scored=step.scored and isinstance(step.energy, int))


def _rules(model: Model) -> list[Rule]:
    return [rule for term in model.terms if isinstance(term, Implications) for rule in term.rules(model.n_labels)]


def _is_ordered(model: Model, rules: list[Rule]) -> bool:
    return curvature_of(model) is not None and rising_rules(rules, model.topology.shape, model.n_labels) is not None


def _has_boundary_costs(model: Model) -> bool:
    if model.pairs.per_edge or model.weights_extent.low < 0 or model.pairwise_extent.infinite:
        return False
    table = model.pairs.tables()
    return bool((table == table.T).all() and table.min() == 0 and not table.diagonal().any())


def _keeps(model: Model, rules: list[Rule], labels: Array) -> bool:
    mask = model.topology.mask
    return not any(any(rule.breaches(labels, mask)) for rule in rules) and model.score(model.masked(labels)) < math.inf


def _under_rules(model: Model, rules: list[Rule], job: Job, bounded: bool = True) -> Steps:
    """Steps for a model without terms. All their labels keep the rules, and come with their energy."""
    shape, init, run = model.topology.shape, job.init, job.run
    if _is_ordered(model, rules):
        yield from ordered_cut(model, rising_rules(rules, shape, model.n_labels) or [], run)
        return
    tree, paths = label_tree(model, rules), []
    if tree is not None:
        model, paths = model.replace(pairwise=tree.steps * tree.unit), tree.paths
        if len(paths) == 1 and (along := rules_along(rules, paths[0], shape)) is not None:
            yield from _along_path(model, along, paths[0], run)
            return
    if not paths or any(rules_along(rules, path, shape) is None for path in paths):
        paths = [np.array(pair) for pair in combinations(range(model.n_labels), 2)]
    best = Incumbent(model)
    with run.reserve(48 * model.topology.size, "shape constraints"):
        outermost = yield from outermost_labels(model, rules)
        for step in _relaxation(model, rules, tree, run) if bounded else ():
            if step is not None and step.labels is not None:
                step = step if _keeps(model, rules, step.labels) else Step(bound=step.bound)
            yield step and best.take(step)
        if init is not None and _keeps(model, rules, init):
            yield best.take(Step(init))
        if best.labels is None and _keeps(model, rules, outermost):
            yield best.take(Step((yield from _grown(model, rules, outermost, run))))
        for step in () if best.labels is None else best.follow(path_moves(model, rules, paths, best.labels, run)):
            yield step
            if best.optimal or best.is_within(job.tolerance):
                return


def _along_path(model: Model, rules: list[Rule], path: Array, run: Run) -> Steps:
    """The exact cut, with the labels in the order of a path through them all."""
    places = np.append(np.argsort(path), -1).astype(np.int16)
    with run.reserve(model.topology.size * (8 + model.n_labels * model.unary.dtype.itemsize), "reordering labels"):
        ordered = model.replace(
            unary=read(model.unary).take(path, axis=-1),
            pairwise=model.pairs.tables()[np.ix_(path, path)],
            fixed=None if model.fixed is None else places[model.fixed],
        )
        for step in ordered_cut(ordered, rules, run):
            yield step if step is None or step.labels is None else step._replace(labels=path[step.labels])


def _relaxation(model: Model, rules: list[Rule], tree: LabelTree | None, run: Run) -> Steps:
    """Bounds, and labels that may break the rules."""
    if tree is not None and roof_arcs(model, rules) <= _MOST_ROOF_ARCS:
        yield from roof_dual(model, rules, tree, run)
        return
    free = Incumbent(model)
    for steps in (Expansion().steps(model, Job(None, 0, run)), Relaxation(model, run).steps(_BOUND_ITERATIONS)):
        for _ in free.follow(steps):
            yield None
    yield Step(free.labels, free.energy, free.bound)


def _grown(model: Model, rules: list[Rule], labels: Array, run: Run) -> Generator[None, None, Array]:
    """A start for moves: each class takes from the commonest label just the sites at which it beats all others."""
    ground = np.bincount(labels.ravel(), minlength=1).argmax()
    for label in np.setdiff1d(np.arange(model.n_labels), ground):
        labels = yield from path_move(model, rules, np.array([ground, label]), labels, run, against_all=True)
    return labels


def _connect(model: Model, rules: list[Rule], terms: list[Connected], job: Job) -> Steps:
    """The optimum without the terms is the bound. Each term that the labels break is replaced by a forest."""
    grid, free = model.topology, Incumbent(model)
    assert isinstance(grid, Grid)
    for step in free.follow(_under_rules(model, rules, job)):
        yield step and Step(bound=step.bound)
    if free.labels is None:
        return
    wanted = model.masked(free.labels)
    if not any(term.value(wanted) for term in terms):
        yield Step(wanted, free.energy, optimal=free.optimal)
        return
    with job.run.reserve(forest_bytes(grid) + 2 * grid.degree * grid.size * len(terms), "connecting the classes"):
        _refuse_cut_off(model, terms)
        allowed = without_strays(model, terms, wanted)
        yield Step(allowed)
        yield Step((yield from _along_forests(model, rules, terms, wanted, allowed, job)))
        if _keeps(model, rules, allowed) and not any(term.value(allowed) for term in terms):
            return
        # Forests that grow around labels which break a constraint can contradict each other. So grow them once more,
        # around objects that are no larger than their strokes demand.
        classes = [members(term.labels, model.n_labels) for term in terms]
        smallest = yield from outermost_labels(model, rules + [Rule(Sets(c, c), [], "connectedness") for c in classes])
        allowed = without_strays(model, terms, model.masked(smallest))
        yield Step(allowed)
        yield Step((yield from _along_forests(model, rules, terms, wanted, allowed, job)))


def _along_forests(
    model: Model, rules: list[Rule], terms: list[Connected], wanted: Array, allowed: Array, job: Job
) -> Generator[None, None, Array | None]:
    """Labels near `wanted` that keep the rules and the terms. There are some if `allowed` keeps them."""
    labels = wanted
    while broken := [term for term in terms if term.value(labels)]:
        for term in broken:
            rules, terms = rules + forest_rules(model, term, wanted, allowed), [t for t in terms if t is not term]
            yield
        try:
            best = yield from best_of(model, _under_rules(model, rules, job._replace(init=allowed), bounded=False))
        except InfeasibleError:  # other forests might do
            return None
        if best.labels is None:
            return None
        labels = model.masked(best.labels)
    return labels


def _refuse_cut_off(model: Model, terms: list[Connected]) -> None:
    """Refuse a site at which every label is in a class that cannot reach it from a root."""
    left = read(model.unary) < np.inf
    if model.fixed is not None:
        left &= (model.fixed[..., None] < 0) | (model.fixed[..., None] == np.arange(model.n_labels))
    real = True if model.topology.mask is None else model.topology.mask
    for term in terms:
        cut_off = term.strays(np.asarray(left[..., term.labels].any(axis=-1) & real))
        for label in term.labels:
            left[cut_off, label] = False
    if (empty := np.flatnonzero(~left.any(axis=-1) & real)).size:
        raise InfeasibleError(
            f"infeasible: site {model.topology.site_name(empty[0])} is cut off from the strokes of every connected "
            "class that it may have; mark it with a stroke, or leave one class free"
        )
