"""TRW-S: sequential tree-reweighted message passing (Kolmogorov, 2006).

Problem: minimise E(x) = sum of D_p(x_p) + sum of V_pq(x_p, x_q) for any V, and bound the optimum from below.

The graph is covered by chains that run from earlier sites to later ones. An iteration visits all sites forwards and
then backwards. Each edge holds one message, which points at the end that is visited next. A site sums its belief,
divides it among its chains, and sends a new message along each edge ahead.

Invariant: messages only move costs, so no labelling's energy changes, and the minima taken off them in one pass add
up to a lower bound that no pass lowers. That holds in integers too, because the shares of a belief add up to it
exactly and each rises with it. Between iterations, momentum (`momentum.py`) may move the messages on. Their bound is
then still true but can fall, so the highest is kept.

`_visit_site` is the paper's inner loop, `TrwsMessages.iterate` one iteration, and `Relaxation.steps` the outer loop.
On a model with `Factor` terms, SRMP (`srmp.py`) takes the place of the first two.
"""

import copy
import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from minergy._arrays import Array, Number
from minergy._finish import finish
from minergy._jit import inline, kernel, signed, specialise
from minergy._jit.vector import LANES, load, store
from minergy._run import Run, check_amount
from minergy.errors import InputError, TooLargeError, UnsupportedError
from minergy.model import Factor, Model
from minergy.model.checksum import checksum
from minergy.model.factor_graph.domains import allowed_labels
from minergy.solvers.base import Job, Step, Steps, extras_obstacle
from minergy.solvers.common import check_count
from minergy.solvers.messages.ascent import Iterative
from minergy.solvers.messages.clusters import Clusters
from minergy.solvers.messages.distance_transform import Workspace, get, portion, put, send, smallest
from minergy.solvers.messages.fractional import fractional_solution
from minergy.solvers.messages.momentum import Momentum, extrapolate
from minergy.solvers.messages.reading import BP_ROUNDS, Readable, Reader
from minergy.solvers.messages.reparameterisation import Reparameterisation
from minergy.solvers.messages.rounded import IntegerEnergy
from minergy.solvers.messages.schedule import Schedule
from minergy.solvers.messages.state import NO_LABELS, SLICE, copy_vectors
from minergy.solvers.messages.sweep import add_messages, choose_label, start_belief, visit, visit_runs
from minergy.solvers.messages.tightening import Tightening
from minergy.topology.accessors import degree, neighbour

NOISE = 2.0**-9
"""Lanes are too narrow once an iteration gains fewer units per site than this."""
PLAIN_ITERATIONS, HEAD_START = 3, 8
"""Momentum sets in after so many iterations, which settle easy models, and as strongly as if it were so many old."""
LOW_MEMORY = "trws-low-memory"
"""The name in the result where memory was too short for wider lanes, momentum or belief propagation."""


@dataclass(frozen=True)
class Trws(Iterative):
    """Labels and a lower bound that never falls, for any pairwise costs and `Factor` terms.

    Parameters
    ----------
    iterations : the most pairs of passes. It stops earlier if the gap closes or the bound stalls.
    tighten : if a gap is left, add cycles to the relaxation to close it.
    """

    name: ClassVar[str] = "trws"
    at_home_on_graphs: ClassVar[bool] = True
    iterations: int = 2000
    tighten: bool = False

    def obstacle(self, model: Model) -> str | None:
        return extras_obstacle(model, Factor)

    def steps(self, model: Model, job: Job) -> Steps:
        # Tightening closes less of the gap from messages that momentum has moved.
        relaxation = Relaxation(model, job.run, spare=math.inf, momentum=not self.tighten)
        if job.init is not None:
            relaxation.offer(job.init)
        yield from relaxation.steps(self.iterations)
        if self.tighten:
            yield from relaxation.tighten()


class Pass(NamedTuple):
    """What a pass does. Arrays that are empty are not filled.

    Attributes
    ----------
    way : 1 for forwards, -1 for backwards.
    bp : give each edge the whole belief in place of a share, which is belief propagation.
    icm : pass no messages, but give each site its best label given all the others. The total is then the gain.
    labels, beliefs : receive each site's label and belief.
    inputs : receives what each edge's message was made from, plus `top`.
    """

    way: int
    bp: bool
    icm: bool
    labels: Array
    beliefs: Array
    inputs: Array


@specialise(visit, Pass)
def _visit_site(task: Pass, energy: IntegerEnergy, messages: Array, work: Workspace, site: int) -> int:
    """Sum the site's belief, and send its messages. Returns the site's part of the bound."""
    ahead, behind = task.way, -task.way
    start_belief(energy, site, work.belief)
    if not task.icm:
        add_messages(energy, messages, site, ahead, task.way, work.belief)
    if len(task.labels):  # the sites behind have their labels already, which count in place of their messages
        saving = choose_label(energy, work, site, task.way, task.labels, 2 if task.icm else 1)
        if task.icm:
            return saving
    add_messages(energy, messages, site, behind, task.way, work.belief)
    if len(task.beliefs):
        for chunk in range(len(energy.layout.chunks)):
            put(energy.layout, task.beliefs, site, chunk, load(work.belief, chunk * LANES))
    return _send_ahead(task, energy, messages, work, site)


@inline
def _send_ahead(task: Pass, energy: IntegerEnergy, messages: Array, work: Workspace, site: int) -> int:
    """On each edge ahead, m(j) = min over i of belief(i) / chains - m(i) + V(i, j). Returns the sum of the minima."""
    layout, belief, way = energy.layout, work.belief, task.way
    edges_ahead = degree(energy.neighbours, site, way)
    chains, bound = max(edges_ahead, degree(energy.neighbours, site, -way), 1), 0
    for k in range(edges_ahead):
        edge = neighbour(energy.neighbours, site, way, k)[0]
        for chunk in range(len(layout.chunks)):
            share = rest = load(belief, chunk * LANES)
            if not task.bp:
                share = portion(rest, chains - k, belief)
                store(belief, chunk * LANES, rest - share)
            # No message exceeds `top`, so adding that keeps the difference from going negative.
            store(work.h, chunk * LANES, share + (energy.top - get(layout, messages, edge, chunk)))
            if len(task.inputs):
                put(layout, task.inputs, edge, chunk, load(work.h, chunk * LANES))
        bound += send(energy.pairs, layout, work, edge, way, messages, edge) - energy.top
    # What is left of the belief belongs to the chains that end here.
    return bound + signed(smallest(layout, belief)) if chains > edges_ahead else bound


@kernel
def _make_pass(
    energy: IntegerEnergy, messages: Array, task: Pass, space: Workspace, plan: Schedule, counters: Array, stop: int
) -> None:
    visit_runs(energy, messages, task, space, plan, counters, stop)


class TrwsMessages(Readable):
    """The messages of TRW-S on a pairwise model."""

    def iterate(self, labels: Array | None = None, bp: bool = False) -> Steps:
        """A pass forwards and one backwards, which fills the flat array `labels` if there is one."""
        yield from self.load()
        yield from self.sweep(1, bp)
        yield from self.sweep(-1, bp, labels=NO_LABELS if labels is None else labels)

    def sweep(self, way: int, bp: bool = False, icm: bool = False, **outputs: Array) -> Steps:
        """One pass; see `Pass` for the arguments. Those that send messages must take turns in direction."""
        nothing = self.values[:0]
        arrays = {"labels": NO_LABELS, "beliefs": nothing, "inputs": nothing} | outputs
        return self.visit_all(_make_pass, Pass(way, bp, icm, **arrays))

    def sweep_by_icm(self, way: int, labels: Array) -> Steps:
        return self.sweep(way, icm=True, labels=labels)

    def read_by_bp(self, labels: Array) -> Steps:
        with self.run.reserve(self.values.nbytes, "a copy of the messages"):
            twin = copy.copy(self)
            twin.values = self.vectors(self.rounded.edges.size)
            yield from copy_vectors(self.values, twin.values)
            for left in reversed(range(BP_ROUNDS)):
                yield from twin.iterate(None if left else labels, bp=True)
                yield None

    def beliefs(self) -> Array:
        """`rounded_beliefs`, with inf for the labels whose cost was cut down, as no optimum uses them."""
        bounds, rounded = self.rounded_beliefs(), self.rounded
        unary = rounded.costs.unary.reshape(len(bounds), rounded.width)
        np.copyto(bounds, np.inf, where=unary[:, : self.model.n_labels] >= int(rounded.limit))
        return bounds

    def rounded_beliefs(self) -> Array:
        """Per site and label, a lower bound on the labellings that use it. Takes one iteration."""
        rounded, sites = self.rounded, self.model.topology.size
        with self.run.reserve(32 * sites * rounded.width, "the beliefs"):
            beliefs = self.vectors(sites)
            finish(self.sweep(1))
            before = self.total
            finish(self.sweep(-1, beliefs=beliefs))
            rows = beliefs.reshape(sites, rounded.width)
            # Up to a site, the backward pass only moves costs that the forward pass left non-negative.
            rows -= rows.min(axis=1, keepdims=True)
            bounds: Array = rounded.bound(np.add(rows[:, : self.model.n_labels], float(before), dtype=np.float64))
            return bounds

    def reparameterised(self) -> Model:
        """The energy as a forward pass leaves it. Takes one iteration."""
        needed = 2 * self.values.nbytes + 8 * self.rounded.costs.unary.size + 100 * self.rounded.edges.size
        with self.run.reserve(needed, "the reparameterised model"):
            inputs = np.zeros_like(self.values)
            finish(self.sweep(1, inputs=inputs))
            outputs = self.values.copy()
            finish(self.sweep(-1))
            inputs -= self.rounded.costs.top
            return Reparameterisation(self.rounded, inputs, outputs).as_model()


class Accelerated:
    """TRW-S with momentum, for which it keeps the messages of the iteration before."""

    def __init__(self, messages: TrwsMessages, age: float = 0) -> None:
        self.messages, self._momentum, self._earlier = messages, Momentum(age), messages.values[:0]
        self._memory = messages.run.reserve(0, "momentum")
        self._rounded: object = None

    @property
    def bound(self) -> float:
        """The lower bound of the last pass."""
        return self.messages.bound

    def iterate(self, labels: Array | None = None) -> Steps:
        """Extrapolate, if there is memory for that, and then make a pass each way."""
        messages, values = self.messages, self.messages.values
        if self._rounded is messages.rounded:
            share, top = self._momentum.share(self.bound), messages.rounded.costs.top
            for start in range(0, len(self._earlier), 8 * SLICE):
                extrapolate(values[start : start + 8 * SLICE], self._earlier[start:], share, top)
                yield None
        else:  # the units are new
            self._rounded, self._earlier = messages.rounded, values[:0]
            self._memory.release()
            if messages.run.fits(values.nbytes):
                self._memory.resize(values.nbytes)
                earlier = np.empty_like(values)
                yield from copy_vectors(values, earlier)
                self._earlier = earlier
        yield from messages.iterate(labels)


class Relaxation(Reader):
    """TRW-S on a model, to be run in instalments and inspected in between.

    Parameters
    ----------
    model : any model without label costs whose terms are all `Factor`s.
    run : threads and the memory limit; by default all cores and no limit.
    spare : the most bytes for a passing copy of the messages, on which belief propagation finds better labels.
    momentum : after the first few iterations, repeat most of each one's move before the next. Under strong smoothing
        that saves most of the iterations, and it keeps a second copy of the messages.

    Attributes
    ----------
    labels, energy : the best labelling so far, None at first, and its energy.
    bound : the highest lower bound so far.
    iterations : how many have been done. Each is a pass forwards and one backwards.

    Examples
    --------
    >>> from minergy import Graph, Model
    >>> odd_ring = Model(Graph(3, [(0, 1), (1, 2), (2, 0)]), np.zeros((3, 2)), np.eye(2))
    >>> relaxation = Relaxation(odd_ring).solve()
    >>> relaxation.bound, relaxation.energy, relaxation.fractional()[0].tolist()
    (0.0, 1.0, [0.5, 0.5])
    """

    def __init__(self, model: Model, run: Run | None = None, spare: float = 2**25, momentum: bool = False) -> None:
        if not isinstance(model, Model):
            raise InputError(f"model is a {type(model).__name__}; pass a Model")
        if obstacle := extras_obstacle(model, Factor):
            raise UnsupportedError(f"message passing cannot take this model: {obstacle}")
        check_amount(spare, "spare", "a number of bytes")
        super().__init__(model.refreshed())
        self._checksum = None if self.model is model else checksum(model)  # a trusted model does not change
        self.run, self.spare, self._wants_momentum = run or Run(), spare, momentum
        self._state: TrwsMessages | Clusters | None = None
        self._accelerated: Accelerated | None = None
        self._may_refine, self._least_bits = True, 16

    def steps(self, iterations: int) -> Steps:
        """Go on until the gap closes, the bound stalls or `iterations` more are done, with labels now and then."""
        self._refuse_changed_costs()
        for count in self.batches(iterations):
            yield from self._iterate(count)
            if self.stalled and self._finer_rounding() is None:
                return

    def iterate(self, count: int) -> Steps:
        """Exactly `count` iterations, of which only the last reads off labels. It may be left unfinished."""
        check_count(count, "iterations", low=1)
        self._refuse_changed_costs()
        yield from self._iterate(count)

    def _accelerate(self) -> Steps:
        """Give all further iterations momentum, in lanes that are wide enough for a proof."""
        yield from self._load()
        self._least_bits = 32  # momentum adds up moves that 16 bits round away
        if self._accelerated is None and isinstance(self._state, TrwsMessages):
            self._accelerated = Accelerated(self._state)

    def _refuse_changed_costs(self) -> None:
        if self._checksum is not None and checksum(self.model) != self._checksum:
            raise InputError("the model's costs have been written to since this Relaxation was made; make a new one")

    def _iterate(self, count: int) -> Steps:
        yield from self._load()
        if isinstance(self._state, TrwsMessages) and (finer := self._finer_rounding()):
            try:
                yield from self._state.widen(*finer)
            except TooLargeError:  # the narrow lanes still give a true bound
                self._may_refine = False
                yield Step(solver=LOW_MEMORY)
        if self._wants_momentum and self.iterations >= PLAIN_ITERATIONS:
            yield from self._take_up_momentum()
        yield from self.advance(self._accelerated or self.state, count)

    def _take_up_momentum(self) -> Steps:
        self._wants_momentum = False
        if self._accelerated is None and isinstance(self._state, TrwsMessages):
            self._accelerated = Accelerated(self._state, HEAD_START)
            if not self.run.fits(self._state.values.nbytes):
                yield Step(solver=LOW_MEMORY)

    def solve(self, iterations: int = 1000) -> "Relaxation":
        """Run `steps` to its end, and return this object."""
        check_count(iterations, "iterations", low=1)
        finish(self.steps(iterations))
        return self

    @property
    def state(self) -> TrwsMessages | Clusters:
        """The messages of a pairwise model, or the tables of one with factors."""
        finish(self._load())
        assert self._state is not None
        return self._state

    def _load(self) -> Steps:
        if self._state is None:
            state = (Clusters if self.model.terms else TrwsMessages)(self.model, self.run)
            yield from state.load()
            self._state = state

    def take_reading(self, labels: Array) -> Steps:
        if isinstance(self._state, TrwsMessages):
            yield from self._offer_improved(self._state, labels)
        else:
            yield self.offer(labels)

    def _try_bp(self, state: Readable, enough: float) -> Steps:
        if state.values.nbytes > self.spare:
            return
        if self.run.fits(state.values.nbytes):
            yield from super()._try_bp(state, enough)
        else:
            yield Step(solver=LOW_MEMORY)

    def _finer_rounding(self) -> tuple[int, float] | None:
        """Bits and a ceiling for rounding the model again, if rounding is what holds the bound back."""
        if not self._may_refine or not isinstance(self._state, TrwsMessages):
            return None
        rounded = self._state.rounded
        if rounded.bits < self._least_bits:
            return self._least_bits, rounded.ceiling
        gains_are_noise = self.gain < NOISE * self.model.topology.size / rounded.scale
        if rounded.bits < 64 and gains_are_noise and min(self.gap, self.rise) < 8 * rounded.error:
            return 2 * rounded.bits, rounded.ceiling
        ceiling = 2 * (self.energy - rounded.constant)  # no better labelling holds a dearer pair
        return (rounded.bits, ceiling) if 0 < ceiling < min(rounded.highest, rounded.ceiling) / 2**10 else None

    def beliefs(self) -> Array:
        """For each site and label, a lower bound on the energy of the labellings that use it: (*shape, L).

        Labels that are forbidden, or far too dear to be in any optimum, get inf. This takes one iteration.
        """
        return np.maximum(self._beliefs(), self.bound).reshape(self.model.unary.shape)

    def _beliefs(self) -> Array:
        self._refuse_changed_costs()
        bounds = self.state.beliefs()
        np.copyto(bounds, np.inf, where=~allowed_labels(self.model))
        return bounds

    def candidates(self, energy: Number | None = None) -> Array:
        """True at the labels that an optimum may use, given a labelling of this energy: (*shape, L).

        The energy is by default the best so far. Where one label is left, every optimum has it.
        """
        beliefs, energy = self.beliefs(), self.energy if energy is None else energy
        slack = 2.0**-40 * abs(energy) if energy < math.inf else 0  # for the rounding of the energy itself
        return (beliefs <= energy + slack) & (beliefs < np.inf)

    def reparameterised(self) -> Model:
        """A model with the same energy for every labelling, whose terms have minima that add up to the bound.

        Its tables per edge are computed when they are read. Floats agree up to rounding.
        """
        self._refuse_changed_costs()
        return self.state.reparameterised()

    def fractional(self) -> Array:
        """The relaxed solution: for each site, weights on its labels that sum to 1, or 0 outside the mask.

        It solves the linear programme over the labels of lowest belief, which on a small model are all of them.
        """
        weights = fractional_solution(self.model, self.run, self._beliefs(), self._feasible_labels())
        return weights.reshape(self.model.unary.shape)

    def _feasible_labels(self) -> Array | None:
        return self.labels if self.energy < math.inf else None

    def tighten(self, effort: float = 1.0) -> Steps:
        """Raise the bound past the local relaxation's and improve the labels, by adding cycles. Iterate first.

        It works on the labels of lowest belief, and on ever more of them until it has all `candidates` or has
        done `effort` times the default amount of work. The beliefs and the reparameterised model do not change.
        """
        check_amount(effort, "effort", "a multiple of the default amount of work")
        yield from self._load()
        if not self.solved:
            yield None
            yield from Tightening(self, self.run, self._beliefs(), effort).steps()
