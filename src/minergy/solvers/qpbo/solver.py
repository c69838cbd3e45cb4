"""`qpbo`: a lower bound and part of an optimum for any binary energy, by roof duality.

The energy becomes a quadratic function of whole numbers (`encoding.py`), and a maximum flow in a network with two
nodes per site gives its roof dual (`roof_dual.py`). Invariant: writing the proven labels over any labelling does not
raise its energy, so they extend to an optimum. Probing proves more, and improving lowers the energy of the rest
(`probe.py`).

Hammer, Hansen and Simeone, "Roof duality, complementation and persistency in quadratic 0-1 optimization", 1984;
Rother, Kolmogorov, Lempitsky and Szummer, "Optimizing binary MRFs via extended roof duality", 2007.
"""

import math
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from minergy._arrays import INT16, INT32, Array, Number
from minergy._run import Run
from minergy.flow.engines import lane_for
from minergy.model import Model
from minergy.model.binary import is_plain
from minergy.model.costs import read
from minergy.solvers.base import Job, Solver, Step, Steps
from minergy.solvers.common import check_count, is_negligible, largest_cost, paid_rounding
from minergy.solvers.incumbent import Incumbent
from minergy.solvers.qpbo.binary_problem import BinaryProblem, binary_problem, qpbo_bytes, qpbo_obstacle
from minergy.solvers.qpbo.doubled_network import RoofDual
from minergy.solvers.qpbo.encoding import Encoding, encode
from minergy.solvers.qpbo.ising import Ising, Substitution
from minergy.solvers.qpbo.probe import SPARE_BITS, improve, probe
from minergy.solvers.qpbo.roof_dual import roof_dual
from minergy.solvers.rerun import with_margin

_CONFIRMATIONS = 4  # the most runs with a margin; the first gives up the ties, and the second may confirm the rest


@dataclass(frozen=True)
class Qpbo(Solver):
    """Two labels, any pairwise costs and small `Factor` terms. Sites that stay unproven keep their initial labels.

    Parameters
    ----------
    weak : prove all the labels that roof duality allows, which lie in some optimum. If false, prove only labels
        that hold in every optimum.
    probe : the most rounds of probing, which proves more and raises the bound. A round costs two small cuts per
        unproven site.
    improve : passes that lower the energy of the unproven sites. A pass costs one small cut per such site.
    seed : chooses the order of those passes.

    Examples
    --------
    >>> from minergy import Graph, Model, minimize
    >>> triangle = Model(Graph(4, [(0, 1), (1, 2), (2, 0)]), [[0, 0], [0, 0], [0, 0], [3, 1]], weights=-1)
    >>> result = minimize(triangle, Qpbo())
    >>> result.proven.tolist(), result.bound
    ([False, False, False, True], -2)
    """

    name: ClassVar[str] = "qpbo"
    reruns: ClassVar[bool] = True
    at_home_on_graphs: ClassVar[bool] = True
    heeds_tolerance: ClassVar[bool] = True  # plain roof duality has nothing to stop early, and skips that test
    weak: bool = True
    probe: int = 0
    improve: int = 0
    seed: int = 0

    def __post_init__(self) -> None:
        check_count(self.probe, "probe", "the number of rounds")
        check_count(self.improve, "improve", "the number of passes")
        check_count(self.seed, "seed", "the seed of the random order")

    def obstacle(self, model: Model) -> str | None:
        if model.n_labels != 2:
            return f"roof duality needs two labels, and it has {model.n_labels}"
        return qpbo_obstacle(model)

    def loss(self, model: Model) -> float:
        return 0.0  # it rounds each term before it adds any

    def steps(self, model: Model, job: Job) -> Steps:
        with job.run.reserve(qpbo_bytes(model), "roof duality"):
            labelling = yield from self._solve(model, job.init, job.run)
            best = Incumbent(model)
            yield best.take(labelling.prove(labelling.solution.roof))
            if (self.probe or self.improve) and not best.is_within(job.tolerance):
                for step in best.follow(self._extend(labelling, job.run)):
                    yield step
                    if best.is_within(job.tolerance):
                        break
            if not (labelling.is_certain or model.integral) and labelling.found.min() < 0 <= labelling.found.max():
                found = yield from self._persistent_by_a_margin(labelling, job.run)
                yield Step(labelling.of_sites(labelling.labels), proven=labelling.of_sites(found >= 0))

    def _solve(self, model: Model, init: Array | None, run: Run) -> Generator[None, None, "_Labelling"]:
        solution = yield from qpbo(binary_problem(model), run, self.weak, SPARE_BITS if self.probe else 0)
        return _Labelling(model, solution, init)

    def _persistent_by_a_margin(self, labelling: "_Labelling", run: Run) -> Generator[None, None, Array]:
        """Of labels that rounding leaves in doubt, those that persist when each costs a margin more; -1 elsewhere.

        A labelling that lacks one of them is spared that margin, which is more than rounding can hide. A label that
        does not persist, as in a tie, is given up, and the others are tried again.
        """
        model, found, margin = labelling.model, labelling.found, 4 * labelling.solution.encoding.error
        for _ in range(_CONFIRMATIONS):
            again = yield from self._solve(with_margin(model, labelling.of_sites(found), margin), None, run)
            again.prove(again.solution.roof)
            for _ in self._probe(again, run):
                yield None
            if again.solution.encoding.error >= margin:
                break
            kept = np.where(again.found == found, found, -1)
            if np.array_equal(found, kept) or kept.max() < 0:
                return kept
            found = kept
        return np.full_like(found, -1)

    def _extend(self, labelling: "_Labelling", run: Run) -> Steps:
        rest = yield from self._probe(labelling, run)
        yield from self._improve(rest, labelling, run)

    def _probe(self, labelling: "_Labelling", run: Run) -> Generator[Step | None, None, "_Unproven"]:
        """QPBO-P: probe all variables and take the roof dual again, until a round finds nothing new."""
        labels, bound = labelling.solution.roof
        form, origin = labelling.solution.encoding.form.fix(labels), Substitution.fixing(labels)
        for _ in range(self.probe):
            before = len(form.field), bound
            form, merging = yield from probe(form, run)
            origin = origin.then(merging)
            labels, bound = yield from roof_dual(form, run, self.weak)
            yield labelling.prove(RoofDual(origin.expand(labels), bound))
            form, origin = form.fix(labels), origin.then(Substitution.fixing(labels))
            if (len(form.field), bound) == before:
                break
        return _Unproven(form, origin)

    def _improve(self, rest: "_Unproven", labelling: "_Labelling", run: Run) -> Steps:
        """QPBO-I, in random orders. Variables from the reduction of factors are never forced: they follow the sites."""
        (form, origin), rng = rest, np.random.default_rng(self.seed)
        sites = np.flatnonzero(origin.target[: len(labelling.labels)] >= 0)
        labels, variables = np.zeros(len(form.field), np.int8), np.unique(origin.target[sites])
        labels[origin.target[sites]] = labelling.labels[sites] ^ origin.flip[sites]
        for _ in range(self.improve if variables.size else 0):
            labels = yield from improve(form, labels, rng.permutation(variables), run)
            yield Step(labelling.of_sites(origin.expand(labels)))


class Solution(NamedTuple):
    """The roof dual of an encoded problem. It is `precise` if rounding is too small to spoil a proof."""

    encoding: Encoding
    roof: RoofDual
    precise: bool


def qpbo(problem: BinaryProblem, run: Run, weak: bool = True, spare_bits: int = 0) -> Generator[None, None, Solution]:
    """The roof dual of a binary problem. If huge costs drown the others, they are clamped and it is solved again."""
    ceiling = math.inf
    while True:
        encoding = encode(problem, ceiling, spare_bits)
        yield
        roof = yield from roof_dual(encoding.form, run, weak, _narrowest_lane(problem.model))
        if _is_precise(problem.model, encoding, roof):
            return Solution(encoding, roof, True)
        value = encoding.form.fix(np.maximum(roof.labels, 0)).constant  # of some complete labelling
        ceiling = 4 * (encoding.above_floor(value) + encoding.error)
        if 4 * ceiling >= encoding.largest:
            return Solution(encoding, roof, False)


def _is_precise(model: Model, encoding: Encoding, roof: RoofDual) -> bool:
    """Whole numbers must be exact, also as floats below 2**53, and other floats within the model's precision."""
    if not encoding.error:
        return True
    bound = encoding.bound(roof.bound)
    size = max(encoding.above_floor(roof.bound), abs(max(bound, encoding.floor)), encoding.smallest)
    if model.integral and size < 2**53:
        return False
    return isinstance(largest_cost(model), float) and encoding.error <= model.precision * size


def _narrowest_lane(model: Model) -> np.dtype[Any]:
    """Fusion mostly follows other moves, and takes their lane type, since another takes seconds to compile."""
    if model.n_labels == 2:
        return INT16
    largest = 3 * model.weights_extent.high * model.pairwise_extent.high
    return INT16 if is_plain(model) and model.integral and lane_for(model.topology, largest) == INT16 else INT32


class _Unproven(NamedTuple):
    """The function of the variables that are not proven, and the original variables in terms of those."""

    form: Ising
    origin: Substitution


class _Labelling:
    """A label for every site: the proven one, or else the initial one, or else the cheapest.

    Attributes
    ----------
    found : the flat labels that persist in the rounded model, and -1 elsewhere.
    is_certain : whether that proves them.
    """

    def __init__(self, model: Model, solution: Solution, init: Array | None) -> None:
        self.model, self.solution = model, solution
        self.found = self.labels = solution.roof.labels[: model.topology.size]
        self.is_certain = False
        if self.labels.min(initial=0) < 0:
            if init is None:
                unary = read(model.unary)
                init = unary[..., 1] < unary[..., 0]
            self.labels = np.maximum(init.ravel(), 0).astype(np.int8)

    def of_sites(self, values: Array) -> Array:
        """Values per variable in the model's shape, without the variables that were added."""
        return values[: self.model.topology.size].reshape(self.model.topology.shape)

    def prove(self, roof: RoofDual) -> Step:
        """Take over the persistent labels."""
        self.found = roof.labels[: len(self.labels)]
        self.labels = np.where(self.found < 0, self.labels, self.found)
        bound = self.solution.encoding.bound(roof.bound)
        labels = self.of_sites(self.labels)
        energy = self.model.score(self.model.masked(labels))
        self.is_certain = self.solution.precise and self._hides_rounding(bound, energy)
        proven = self.of_sites(self.found >= 0) & self.is_certain
        return Step(labels, energy, bound, proven, optimal=bool(proven.all()), scored=True)

    def _hides_rounding(self, bound: float, energy: Number) -> bool:
        """Whether the optimum is so far from 0, or pays so much, that the rounding does not matter."""
        model, error, labels = self.model, self.solution.encoding.error, self.of_sites(self.labels)
        if not error or error <= model.precision * bound or self.found.max(initial=0) < 0:
            return True
        if self.found.min(initial=0) >= 0:
            return energy < math.inf and is_negligible(error, model, labels, energy)
        # The open sites may pay a huge cost that no optimum does.
        return error <= -model.precision * energy or error <= paid_rounding(model, self.of_sites(self.found))
