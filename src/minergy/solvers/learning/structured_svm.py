"""The weights of an energy that is linear in them, from labelled examples, by a structured SVM.

    minimise (regularisation / 2) |w|² + the mean over the examples of the hinge per site

Each rival that `minimize` finds gives a plane below its example's hinge. The weights that are best for the planes so
far give a lower bound, and the next rivals are sought part of the way from the best known weights towards those.

Where no weights can reach the truth, the hinge keeps paying for sites that are lost anyway, and smooths too little.
So once it is minimised, each truth gives way to a target that the weights nearly reach: the labelling of least energy
plus loss. Repeating this descends on the ramp loss, which lies between the error and the hinge.

Joachims, Finley and Yu, "Cutting-plane training of structural SVMs", Machine Learning, 2009; Do, Le, Teo, Chapelle and
Smola, "Tighter bounds for structured estimation", NIPS 2008.
"""

import copy
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from minergy._arrays import Array, integer_type
from minergy._run import Callback, Run, Status, check_amount
from minergy.errors import InputError, UnsupportedError
from minergy.model import Model
from minergy.model.costs import read
from minergy.solvers.base import Solver
from minergy.solvers.common import check_count
from minergy.solvers.driver import minimize_within
from minergy.solvers.learning.cutting_planes import Planes
from minergy.solvers.learning.hinge import class_margins, count_sites, loss_of, strongest_rival
from minergy.topology import Topology

_STRIDE = 0.5  # of the way; the planes alone would send the weights far astray at first
_ROUGH = 0.1  # the tolerance of a mere start


@dataclass(frozen=True, eq=False)
class Fitted:
    """What `fit` learnt.

    Attributes
    ----------
    weights : one for each part of the energy.
    objective, bound : the regularised mean hinge of these weights against the last targets, and a lower bound on that
        of any weights against the same. With `rounds=0` the targets are the truths.
    status : "converged" if the two are within the tolerance, or else "time_limit" or "stopped" (by the callback or
        the number of passes).
    """

    weights: Array
    objective: float
    bound: float
    status: Status

    def model(self, parts: Sequence[Model]) -> Model:
        """The energy of a new case: the sum of its parts under the weights."""
        return weighted_sum(_checked_parts(parts, len(self.weights), "parts"), self.weights)


def weighted_sum(parts: Sequence[Model], weights: Array) -> Model:
    """One model with the energy sum of weights[k] * parts[k].energy, and the first part's fixed labels."""
    first, pairs = parts[0], list(zip(parts, weights, strict=True))
    unary = np.zeros(first.unary.shape)
    for part, weight in pairs:
        if part.unary_extent.magnitude:
            unary += weight * read(part.unary).astype(float, copy=False)
    edges = [
        (part, weight * read(part.weights).astype(float, copy=False)) for part, weight in pairs if _has_edges(part)
    ]
    if not edges:
        return first.replace(unary=unary, weights=0)
    if len({part.pairs.key or id(part) for part, _ in edges}) == 1:
        return first.replace(unary=unary, pairwise=edges[0][0].pairwise, weights=sum(scaled for _, scaled in edges))
    tables = sum(np.asarray(scaled)[..., None, None] * part.pairs.tables() for part, scaled in edges)
    return first.replace(unary=unary, pairwise=tables, weights=1)


def _has_edges(part: Model) -> bool:
    return bool(part.weights_extent.magnitude and part.pairwise_extent.magnitude)


def fit(
    examples: Iterable[tuple[Sequence[Model], ArrayLike]],
    *,
    regularisation: float = 1e-6,
    margin: ArrayLike = 1.0,
    rounds: int = 2,
    tolerance: float = 0.01,
    passes: int = 100,
    solver: str | Solver = "auto",
    time_limit: float | None = None,
    memory_limit: float | None = None,
    threads: int | None = None,
    callback: Callback | None = None,
) -> Fitted:
    """Learn how to weigh the parts of an energy, so that its minimum comes near the true labels of some examples.

    Parameters
    ----------
    examples : pairs (parts, truth). The parts are models on one topology with finite costs and no terms, and the
        energy is the sum of `weights[k] * parts[k].energy`. The first part's `fixed` holds for the sum. A part with
        pairwise costs gets no negative weight. The truth is -1 where it is unknown.
    regularisation : the price of large weights, each measured against the typical cost per site of its part.
    margin : by which the truth should win for each wrong site, or for one of each true class. Raise a rare class's.
    rounds : how often the truths give way to targets that the weights nearly reach. 0 is the plain SVM, which is
        convex. More rounds fit the examples more closely, but seldom other cases.
    tolerance : the relative gap between the objective and its bound at which to stop.
    passes : the most times that a rival is sought for each example.
    solver, time_limit, memory_limit, threads, callback : as in `minimize`. A run that is stopped returns the best
        weights so far.

    Examples
    --------
    >>> from minergy import Grid, Model, minimize
    >>> seen, truth = np.array([0, 0, 1, 0, 0, 1, 1, 1]), [0, 0, 0, 0, 0, 1, 1, 1]
    >>> parts = [Model(Grid(8), np.eye(2)[1 - seen], weights=0), Model(Grid(8), np.zeros((8, 2)), weights=1)]
    >>> minimize(fit([(parts, truth)]).model(parts)).labels.tolist()
    [0, 0, 0, 0, 0, 1, 1, 1]
    """
    run = Run(threads, time_limit, memory_limit, callback)
    check_amount(tolerance, "tolerance", "a relative gap")
    check_count(rounds, "rounds")
    check_count(passes, "passes", low=1)
    check_amount(regularisation, "regularisation", "a number")
    if not 0 < regularisation < math.inf:
        raise InputError(f"regularisation is {regularisation!r}; it must be finite, and more than 0")
    quiet = copy.copy(run)
    quiet.callback = None  # the examples' energies are not the objective
    training = _Training(_checked_examples(examples, margin), regularisation, solver, quiet)
    for _ in training.steps(rounds, tolerance, passes):
        if run.interrupts("fit", training.objective, training.bound):
            break
    status = run.interruption or quiet.interruption or ("converged" if training.meets(tolerance) else "stopped")
    return Fitted(training.best / training.scales, training.objective, min(training.bound, training.objective), status)


@dataclass(eq=False)
class _Example:
    parts: list[Model]
    truth: Array
    margins: Array
    target: Array


class _Training:
    """The best weights so far, in units of each part's typical cost, and what is known about them."""

    def __init__(self, cases: list[_Example], regularisation: float, solver: str | Solver, run: Run) -> None:
        self._cases, self._regularisation, self._solver, self._run = cases, regularisation, solver, run
        self.scales = np.mean([[_typical_cost(part) for part in case.parts] for case in cases], axis=0)
        self.scales[self.scales == 0] = 1
        self._is_positive = np.any([list(map(_has_edges, case.parts)) for case in cases], axis=0)
        self._planes = Planes(len(cases), self._is_positive, regularisation)
        self.best, self.objective, self.bound = np.ones(len(self.scales)), math.inf, 0.0

    def meets(self, tolerance: float) -> bool:
        return self.objective - self.bound <= tolerance * self.objective < math.inf

    def steps(self, rounds: int, tolerance: float, passes: int) -> Iterator[None]:
        """It pauses before each solve."""
        if not all(map(_is_complete, self._cases)):
            yield from self._start_from_known(passes)
        yield from self._descend(rounds, tolerance, passes)

    def _descend(self, rounds: int, tolerance: float, passes: int) -> Iterator[None]:
        planes = self._planes
        yield from self._move_targets(ramp=False)
        trial = self.best
        for _ in range(passes):
            yield from self._add_rivals(trial)
            if not self._run.interruption and (value := planes.objective(trial)) < self.objective:
                self.best, self.objective = trial, value
            goal, self.bound = planes.minimum(self.best, tolerance / 10)
            if self.meets(tolerance) and rounds:
                yield from self._move_targets(ramp=True)
                self.objective, rounds = planes.objective(self.best), rounds - 1
                goal, self.bound = planes.minimum(self.best, tolerance / 10)
            if self.meets(tolerance):
                return
            trial = self.best + _STRIDE * (goal - self.best)

    def _start_from_known(self, passes: int) -> Iterator[None]:
        """Guesses at unknown labels favour the weights that made them, so the known sites alone give the first weights.

        Those may be too few to weigh edges, which therefore start as strong as the strongest other part.
        """
        first = _Training(list(map(_known_sites, self._cases)), self._regularisation, self._solver, self._run)
        yield from first._descend(0, _ROUGH, passes)
        self.best = first.best / first.scales * self.scales
        self.best[self._is_positive] = abs(self.best[~self._is_positive]).max(initial=0) or 1

    def _add_rivals(self, weights: Array) -> Iterator[None]:
        for i, case in enumerate(self._cases):
            yield
            with self._model(case, weights) as model:
                rival = strongest_rival(model, case.truth, case.margins, case.target, self._solver, self._run)
            self._planes.add(i, self._measured(case, rival))

    def _move_targets(self, ramp: bool) -> Iterator[None]:
        """To the least energy plus loss; or without `ramp`, to the least energy that has all known labels."""
        for case in self._cases:
            if not ramp and _is_complete(case):
                continue
            yield
            with self._model(case, self.best) as model:
                if ramp:
                    target = strongest_rival(model, case.truth, -case.margins, case.target, self._solver, self._run)
                else:
                    model = model.replace(fixed=case.truth)
                    target = minimize_within(self._run, model, self._solver, init=case.target).labels
            case.target = target.astype(case.target.dtype)
        self._planes.aim_at([self._measured(case, case.target) for case in self._cases])

    @contextmanager
    def _model(self, case: _Example, weights: Array) -> Iterator[Model]:
        first = case.parts[0]
        entries = math.prod(first.unary.shape) + len(case.parts) * math.prod(first.topology.edge_shape)
        with self._run.reserve(16 * entries, "this example"):
            yield weighted_sum(case.parts, weights / self.scales)

    def _measured(self, case: _Example, labels: Array) -> Array:
        """Per site, the energy of a labelling in each part, and then its loss."""
        energies = [float(part.score(labels)) for part in case.parts] / self.scales
        totals = np.append(energies, loss_of(labels, case.truth, case.margins))
        return np.asarray(totals / count_sites(case.parts[0].topology))


def _is_complete(case: _Example) -> bool:
    return int(np.count_nonzero(case.truth >= 0)) == count_sites(case.parts[0].topology)


def _known_sites(case: _Example) -> _Example:
    """The example with no costs but the unary ones of its known sites."""
    is_known = case.truth[..., None] >= 0
    return replace(case, parts=[part.replace(unary=read(part.unary) * is_known, weights=0) for part in case.parts])


def _typical_cost(part: Model) -> float:
    """The mean, over the sites, of what a change of label can cost."""
    topology = part.topology
    spans = np.ptp(read(part.unary).astype(float, copy=False), axis=-1)
    weights = abs(np.broadcast_to(read(part.weights), topology.edge_shape)[topology.edge_mask()].astype(float))
    total = (
        spans.sum(where=True if topology.mask is None else topology.mask)
        + weights.sum() * part.pairwise_extent.magnitude
    )
    return float(total / count_sites(topology))


def _checked_examples(examples: Iterable[tuple[Sequence[Model], ArrayLike]], margin: ArrayLike) -> list[_Example]:
    cases: list[_Example] = []
    for i, example in enumerate(examples):
        if not (isinstance(example, Sequence) and len(example) == 2):
            raise InputError(f"examples[{i}] must be a pair: a list of models, and the true labels")
        parts = _checked_parts(example[0], len(cases[0].parts) if cases else None, f"examples[{i}][0]")
        first = parts[0]
        truth = first.checked_labels(example[1], f"examples[{i}][1]", -1).astype(integer_type(first.n_labels))
        if first.fixed is not None:
            if np.any((truth != first.fixed) & (truth >= 0) & (first.fixed >= 0)):
                raise InputError(f"the true labels of examples[{i}] differ from its fixed ones")
            truth = np.maximum(truth, first.fixed)
        target = np.where(truth >= 0, truth, first.cheapest_labels()).astype(truth.dtype)
        cases.append(_Example(parts, truth, class_margins(margin, first.n_labels), target))
    if not cases:
        raise InputError("examples is empty")
    if not any(np.any(case.truth >= 0) for case in cases):
        raise InputError("the examples have no true label that is known")
    if not any(case.margins[case.truth[case.truth >= 0]].any() for case in cases):
        raise InputError("margin is 0 for each class that occurs, which weights of 0 would meet; it must be positive")
    return cases


def _checked_parts(given: Sequence[Model], count: int | None, name: str) -> list[Model]:
    if not (isinstance(given, Sequence) and given and all(isinstance(part, Model) for part in given)):
        raise InputError(f"{name} must be a list of models, one for each weight")
    if count not in (None, len(given)):
        raise InputError(f"{name} has {len(given)} parts; expected {count}")
    parts, first = [part.untrusted().refreshed().untrusted() for part in given], given[0]
    for k, part in enumerate(parts):
        if part.unary.shape != first.unary.shape or not _is_same(part.topology, first.topology):
            raise InputError(f"{name}[{k}] has another topology or number of labels than the first part")
        extents = part.unary_extent, part.weights_extent, part.pairwise_extent
        if part.terms or part.label_costs or any(extent.infinite for extent in extents):
            raise UnsupportedError(f"{name}[{k}] has terms, label costs or an infinite cost, which cannot be weighed")
        if part.fixed is not None and (first.fixed is None or not np.array_equal(part.fixed, first.fixed)):
            raise InputError(f"{name}[{k}] has fixed labels of its own; give them to the first part")
    return parts


def _is_same(one: Topology, other: Topology) -> bool:
    return one is other or (
        one.edge_shape == other.edge_shape and all(map(np.array_equal, one.edge_list(), other.edge_list()))
    )
