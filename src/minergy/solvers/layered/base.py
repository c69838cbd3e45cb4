"""What the exact multi-label methods share: the models that they take, and how those become plain submodular ones.

A method sees only finite tables that are submodular in the labels' own order. Labels are reordered here, tables
that hold inf go through the exact penalty method of `penalty.py`, and factors through `mincut/factors.py`.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from minergy._arrays import Array
from minergy._finish import finish
from minergy.errors import InfeasibleError
from minergy.model import Factor, Model
from minergy.model.structure import frustrated_edge, pair_tables, submodular_order
from minergy.model.tables import permuted
from minergy.model.terms.spread import Spread
from minergy.solvers.base import Job, Step, Steps, extras_obstacle
from minergy.solvers.common import is_negligible, largest_cost
from minergy.solvers.layered.penalty import GROWTH, energy_ceiling, first_penalty, has_hard_tables, penalised
from minergy.solvers.mincut.cut import safe_bound
from minergy.solvers.mincut.factors import CutSolver, factors_obstacle, has_factors, through_pairs
from minergy.topology import Graph


@dataclass(frozen=True)
class SubmodularSolver(CutSolver):
    """A method for energies that are submodular, if need be after each site's labels are put in another order."""

    exact: ClassVar[bool] = True
    reruns: ClassVar[bool] = True

    def obstacle(self, model: Model) -> str | None:
        if obstacle := extras_obstacle(model, Spread, Factor) or range_obstacle(model) or factors_obstacle(model):
            return obstacle
        if (slot := frustrated_edge(model)) is None:
            return None
        if model.terms or submodular_order(model) is None:
            return f"{model.topology.edge_name(slot)} is not submodular, and no order of the labels was found to help"
        return None

    def steps(self, model: Model, job: Job) -> Steps:
        if not model.topology.size:
            yield final_step(model, np.zeros(model.topology.shape, np.int32), 0.0)
        elif has_factors(model):
            yield from through_pairs(self.steps, model, job)
        elif frustrated_edge(model) is not None:
            yield from self._reordered_steps(model, job)
        elif has_hard_tables(model):
            yield from self._penalised_steps(model, job, model.weights_extent.infinite)
        else:
            yield from self.ordered_steps(model, job)

    @abstractmethod
    def ordered_steps(self, model: Model, job: Job) -> Steps:
        """`steps`, for a model whose every table is finite, and submodular as it stands."""

    def _reordered_steps(self, model: Model, job: Job) -> Steps:
        shape, tables = model.topology.shape, math.prod(model.topology.edge_shape) * model.n_labels**2
        with job.run.reserve(64 * tables, "reordering labels") as memory:
            order = np.reshape(np.asarray(submodular_order(model)), (-1, model.n_labels))
            reordered = _reordered(model, order)
            memory.resize(8 * tables + 16 * order.size)
            for step in self.ordered_steps(reordered, job._replace(init=None)):
                if step and step.labels is not None:
                    labels = order[np.arange(len(order)), step.labels].reshape(shape)
                    proven = None if step.proven is None else step.proven.reshape(shape)
                    step = step._replace(labels=labels, proven=proven, energy=None, scored=False)
                yield step

    def _penalised_steps(self, model: Model, job: Job, weighted: bool) -> Steps:
        """Solve with a finite penalty in place of inf, and raise it until the optimum no longer pays it.

        A penalty that suits a light edge is huge on a heavy one. If that costs the proof, it is charged per edge.
        """
        penalty, ceiling = first_penalty(model, weighted), energy_ceiling(model)
        while True:
            relaxed, last, bound = penalised(model, penalty, weighted), Step(), -math.inf
            for step in self.ordered_steps(relaxed, job):
                if step is None:
                    yield None
                    continue
                last, bound = last if step.labels is None else step, max(bound, step.bound)
                # Bounds hold for the true model too. Proofs do not, and an energy is only a lower bound.
                energy = math.inf if step.energy == math.inf else None
                yield Step(step.labels, energy, just_below(model, step.bound), solver=step.solver)
            assert last.labels is not None
            if (energy := model.score(model.masked(last.labels))) < math.inf:
                is_optimal = last.optimal or model.closes(energy, bound)
                yield Step(last.labels, energy, bound, optimal=is_optimal, scored=True)
                if not (is_optimal or weighted) and model.weights.shape and last.bound > -math.inf:
                    yield from self._penalised_steps(model, job, True)
                return
            if bound > ceiling:
                raise InfeasibleError("infeasible: every labelling meets an inf in some table")
            if relaxed.score(model.masked(last.labels)) > 2 * ceiling:
                return  # the method ended far from the optimum, as windows that stay open can
            penalty *= GROWTH


def range_obstacle(model: Model) -> str | None:
    """The obstacle of integer costs whose sums around a site could overflow."""
    around = model.weights_extent.magnitude * model.pairwise_extent.magnitude * model.topology.degree
    around += sum(model.n_labels * term.weights.sum(dtype=float) for term in model.terms if isinstance(term, Spread))
    if isinstance(largest_cost(model), int) and (around >= 2**56 or model.unary_extent.magnitude >= 2**61):
        return "its integer costs could overflow 64 bits (use floats, or inf for a hard constraint)"
    return None


def whole_float_error(model: Model) -> float:
    """What the differences from a huge negative whole float lose. They are still whole, so the cut sees no rounding."""
    depth = -model.unary_extent.low
    return 2.0**-44 * depth if depth >= 2**52 and isinstance(largest_cost(model), float) else 0.0


def final_step(model: Model, labels: Array, error: float) -> Step:
    """The step for labels that are optimal but for `error`."""
    labels, error = labels.reshape(model.topology.shape), max(error, whole_float_error(model))
    energy = model.score(model.masked(labels))
    if energy == math.inf:
        raise InfeasibleError("infeasible: an infinite weight joins sites that have no allowed label in common")
    is_precise = is_negligible(error, model, labels, energy)
    return Step(labels, energy, safe_bound(model, energy, error), optimal=is_precise, scored=True)


def just_below(model: Model, bound: float) -> float:
    """A slightly lower bound. One that met the energy would end the run at an optimum that need not be the lowest."""
    return bound - max(1e-5 * abs(bound), 1) if model.integral else bound - 1e-5 * abs(bound)


def _reordered(model: Model, order: Array) -> Model:
    """The model on a graph, with label k of site p standing for order[p][k]."""
    unary, tails, heads, tables = finish(pair_tables(model))
    fixed = None
    if model.fixed is not None:
        fixed = np.where(model.fixed.ravel() < 0, -1, (order == model.fixed.reshape(-1, 1)).argmax(axis=1))
    graph, unary = Graph(len(order), np.c_[tails, heads]), np.take_along_axis(unary, order, axis=1)
    return Model(graph, unary, permuted(tables, order[tails], order[heads]), fixed=fixed)
