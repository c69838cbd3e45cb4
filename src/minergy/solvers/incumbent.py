"""The incumbent: the best labelling and the highest bound that a stream of steps has given so far."""

import math
from collections.abc import Generator
from functools import cached_property
from typing import Any

import numpy as np

from minergy._arrays import Array, Number
from minergy._run import Progress, Run, Status
from minergy.model import Model
from minergy.solvers.base import Step, Steps
from minergy.solvers.result import Result, relative_gap
from minergy.solvers.trivial_bound import negative_mass, trivial_bound

_ROUNDING = 2.0**-40  # the share of the energy that a bound may give away for its own sums in double precision
_SLACK = 100  # an energy of up to so many times its height above the trivial bound holds no constant worth the name


class Incumbent:
    """The best so far. Without a model, as for real labels or seams, each labelling must come with its energy.

    Attributes
    ----------
    labels, energy : the best labelling, None at first, and its energy. Of equal ones the latest is kept.
    bound : the highest lower bound.
    optimal : whether the labels are proven optimal, to the model's precision.
    loss : a share of the costs that the steps may have rounded away unawares. Their bounds are lowered by it, and
        their proofs count only if it is within that precision.
    """

    def __init__(self, model: Model | None, init: Array | None = None, loss: float = 0) -> None:
        self.model, self.loss = model, loss
        self.labels: Array | None = None
        self.energy: Number = math.inf
        self.bound: Number = -math.inf
        self.optimal = False
        self._claimed: Number = -math.inf  # the bound without the loss
        self._scored = False
        self._proof: tuple[Array, Array] | None = None  # the proven sites, and their labels
        if init is not None:
            self.take(Step(init))

    def take(self, step: Step) -> Step:
        """Keep what is better in a step, and return the step with its energy, so that nobody scores it again."""
        model = self.model
        if (labels := step.labels) is not None:
            if (energy := step.energy) is None:
                assert model is not None
                energy = model.score(model.masked(labels))
                step = step._replace(energy=energy, scored=True)
            if energy <= self.energy or step.optimal or labels is self.labels:
                self.labels, self.energy, self._scored = labels, energy, step.scored
            if step.proven is not None:
                self._proof = step.proven, labels[step.proven]
        self._claimed = bound = max(self._claimed, step.bound if model is None else model.rounded_up(step.bound))
        if self.loss and math.isfinite(bound):
            bound -= self.loss * (abs(bound) + self._cancelled)
        self.bound = max(self.bound, bound)
        is_claimed = step.optimal or self.is_closed_by(self._claimed if self.loss else self.bound)
        self.optimal = is_claimed and self._hides_loss(abs(self.energy))
        return step

    @cached_property
    def _cancelled(self) -> float:
        """The most by which the magnitudes that a labelling pays can exceed its energy."""
        return 0 if self.model is None else 2 * negative_mass(self.model)

    def _hides_loss(self, size: Number) -> bool:
        """Whether proofs hold, if the optimum is at least so far from 0."""
        return not self.loss or self.model is None or self.loss * self._cancelled <= self.model.precision * size

    def is_closed_by(self, bound: Number) -> bool:
        """Whether a lower bound proves the labels optimal, to the model's precision.

        That precision is a share of the energy, which a constant in the costs can raise until any gap is within it.
        So the gap must also be tiny beside `scale`, unless it is no more than the rounding of the energy itself.
        """
        if self.model is None or not self.model.closes(self.energy, bound):
            return False
        gap = self.energy - bound
        return gap <= _ROUNDING * abs(self.energy) or gap <= _SLACK * self.model.precision * self.scale

    def follow(self, steps: Steps) -> Steps:
        """Take all steps of a solver that works on the same model, and pass them on."""
        for step in steps:
            yield None if step is None else self.take(step)

    @cached_property
    def _trivial_bound(self) -> float:
        return -math.inf if self.model is None else trivial_bound(self.model)

    @property
    def scale(self) -> float:
        """What a tolerance is a share of: the energy's magnitude, or its height above the trivial bound if less.

        A constant that is added to the costs changes no optimum, and by the magnitude alone it would hide any gap.
        """
        return min(abs(self.energy), self.energy - self._trivial_bound) if self.energy < math.inf else math.inf

    def is_within(self, tolerance: float) -> bool:
        """Whether the bound shows the labels to be as good as was asked for."""
        gap = relative_gap(self.energy, self.bound)
        if gap in (0, math.inf) or gap > tolerance:  # this spares a pass over the costs
            return gap == 0
        return self.energy - self.bound <= tolerance * self.scale

    def drive(self, steps: Steps, run: Run, solver: str, tolerance: float = 0, out: Any = None) -> Result:
        """Take steps until they end, the labels are optimal or within a tolerance, or the run is interrupted."""
        history: list[Progress] = []
        methods: dict[str, None] = {}

        def record() -> None:
            last = (history[-1].energy, history[-1].bound) if history else (math.inf, -math.inf)
            if (self.energy, self.bound) != last:
                history.append(Progress(run.seconds, self.energy, self.bound, solver))

        record()
        try:
            for step in steps:
                if step is not None:
                    self.take(step)
                    if step.solver is not None:
                        solver, methods[step.solver] = step.solver, None
                    record()
                if run.interrupts(solver, self.energy, self.bound) or self.optimal:
                    break
                if tolerance and self.is_within(tolerance):
                    break
        finally:
            if isinstance(steps, Generator):  # a traceback that is kept must not keep the solver's locks and memory
                steps.close()
        labels, energy = self._answer(run, out)
        status: Status = "optimal" if self.optimal else run.interruption or "converged"
        status = "no_solution" if energy == math.inf else status
        proven = self._proven(labels, status)
        if out is not None and labels is not out:
            out[...], labels = labels, out
        names = "+".join(methods) or solver
        return Result(labels, energy, min(self.bound, energy), proven, status, names, tuple(history))

    def _answer(self, run: Run, out: Any) -> tuple[Array, Number]:
        """The labels as the caller gets them, and their energy. The last word on that is the model's."""
        if (model := self.model) is None:
            assert self.labels is not None
            return self.labels, self.energy
        labels = model.cheapest_labels(out) if self.labels is None else self.labels
        if labels is not out:
            labels = model.masked(labels)
            labels = np.ascontiguousarray(labels, np.int32) if out is None else labels
        may_have_changed = run.interruption is not None and not self.optimal  # solvers improve their labels in place
        return labels, self.energy if self._scored and not may_have_changed else model.score(labels)

    def _proven(self, labels: Array, status: Status) -> Array:
        """The sites at which the labels agree with an optimum."""
        proven = np.broadcast_to(status == "optimal", labels.shape)
        is_open = status not in ("optimal", "no_solution")
        if self._proof is not None and is_open and self._hides_loss(max(self.bound, -self.energy, 0)):
            sites, proven_labels = self._proof
            proven = proven.copy()
            proven[sites] = labels[sites] == proven_labels
        mask = None if self.model is None else self.model.topology.mask
        return proven if mask is None else proven & mask


def best_of(model: Model, steps: Steps, loss: float = 0) -> Generator[None, None, Incumbent]:
    """Run a solver on a subproblem to its end, and return its best. Its news is only a pause to the caller."""
    best = Incumbent(model, loss=loss)
    for _ in best.follow(steps):
        yield
    return best
