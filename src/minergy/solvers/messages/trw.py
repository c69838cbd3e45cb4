"""Tree-reweighted message passing on a parallel schedule (Wainwright, Jaakkola and Willsky, 2005).

Problem: minimise a pairwise energy, and bound its optimum from below.

Each edge has a message each way, and all are renewed from the old ones, damped by a half. The trees are the chains
of TRW-S: at each site the k-th edge from behind goes on as the k-th edge ahead. The bound is the sum of their exact
minima. It can fall from one iteration to the next, so the highest is kept. The labels are improved as in `reading.py`.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from minergy._arrays import Array
from minergy._jit import inline, kernel, signed, specialise
from minergy._jit.vector import LANES, load, store
from minergy.model import Model
from minergy.solvers.base import Job, Steps
from minergy.solvers.messages.ascent import Iterative
from minergy.solvers.messages.distance_transform import Workspace, get, portion, put, send, smallest
from minergy.solvers.messages.reading import BP_ROUNDS, Readable, Reader
from minergy.solvers.messages.rounded import IntegerEnergy, Rounded
from minergy.solvers.messages.schedule import Schedule
from minergy.solvers.messages.state import NO_LABELS, copy_vectors
from minergy.solvers.messages.sweep import add_messages, choose_label, start_belief, visit, visit_runs
from minergy.topology.accessors import degree, neighbour


class Update(NamedTuple):
    """The messages towards later and earlier ends, and where their successors go.

    `bp` and `icm` are as in `trws.Pass`. Belief propagation renews the messages in place, and only those ahead.
    """

    way: int
    bp: bool
    icm: bool
    labels: Array
    forth: Array
    back: Array
    new_forth: Array
    new_back: Array


@inline
def _renew(
    energy: IntegerEnergy, work: Workspace, site: int, way: int, chains: int, against: Array, old: Array, new: Array
) -> None:
    """Send a message on each edge that leads one way, and average it with the old one."""
    layout = energy.layout
    for k in range(degree(energy.neighbours, site, way)):
        edge = neighbour(energy.neighbours, site, way, k)[0]
        for chunk in range(len(layout.chunks)):
            share = portion(load(work.belief, chunk * LANES), chains, old)
            store(work.h, chunk * LANES, share + (energy.top - get(layout, against, edge, chunk)))
        send(energy.pairs, layout, work, edge, way, new, edge)
        for chunk in range(len(layout.chunks)):
            put(layout, new, edge, chunk, get(layout, new, edge, chunk) + get(layout, old, edge, chunk) >> 1)


@inline
def _extend_chains(energy: IntegerEnergy, minima: Array, task: Update, work: Workspace, site: int, chains: int) -> int:
    """One step of dynamic programming on each chain through the site. `minima` holds its progress per edge."""
    layout, behind, ahead, bound = (
        energy.layout,
        degree(energy.neighbours, site, -1),
        degree(energy.neighbours, site, 1),
        0,
    )
    for k in range(chains):
        for chunk in range(len(layout.chunks)):
            rest = load(work.belief, chunk * LANES)
            share = portion(rest, chains - k, minima)
            store(work.belief, chunk * LANES, rest - share)
            if k < behind:
                edge = neighbour(energy.neighbours, site, -1, k)[0]
                share += get(layout, minima, edge, chunk) - get(layout, task.forth, edge, chunk)
            if k < ahead:
                share -= get(layout, task.back, neighbour(energy.neighbours, site, 1, k)[0], chunk)
            store(work.h, chunk * LANES, share + 2 * energy.top)
        if k < ahead:
            edge = neighbour(energy.neighbours, site, 1, k)[0]
            bound += send(energy.pairs, layout, work, edge, 1, minima, edge) - 2 * energy.top
        else:
            bound += signed(smallest(layout, work.h)) - 2 * energy.top
    return bound


@specialise(visit, Update)
def _visit(task: Update, energy: IntegerEnergy, minima: Array, work: Workspace, site: int) -> int:
    start_belief(energy, site, work.belief)
    if not task.icm:
        add_messages(energy, task.back, site, 1, task.way, work.belief)
    if len(task.labels):
        saving = choose_label(energy, work, site, 1, task.labels, 2 if task.icm else 1)
        if task.icm:
            return saving
    add_messages(energy, task.forth, site, -1, task.way, work.belief)
    chains = 1 if task.bp else max(degree(energy.neighbours, site, 1), degree(energy.neighbours, site, -1), 1)
    if task.way > 0:
        _renew(energy, work, site, 1, chains, task.back, task.forth, task.new_forth)
    if task.way < 0 or not task.bp:
        _renew(energy, work, site, -1, chains, task.forth, task.back, task.new_back)
    return 0 if task.bp else _extend_chains(energy, minima, task, work, site, chains)


@kernel
def _update(
    energy: IntegerEnergy, minima: Array, task: Update, space: Workspace, plan: Schedule, counters: Array, stop: int
) -> None:
    visit_runs(energy, minima, task, space, plan, counters, stop)


class _Parallel(Readable):
    bits, copies = 32, 5  # in 16 bits, damping rounds the last changes away

    def allocate(self, rounded: Rounded) -> None:
        super().allocate(rounded)
        self._buffers = [self.vectors(rounded.edges.size) for _ in range(4)]

    def iterate(self, labels: Array | None = None) -> Steps:
        yield from self.load()
        task = Update(1, False, False, NO_LABELS if labels is None else labels, *self._buffers)
        yield from self.visit_all(_update, task)
        self._buffers = self._buffers[2:] + self._buffers[:2]

    def sweep_by_icm(self, way: int, labels: Array) -> Steps:
        return self.visit_all(_update, Update(way, False, True, labels, *self._buffers))

    def read_by_bp(self, labels: Array) -> Steps:
        """The copy lies in the buffers of the next iteration. The last pass goes forwards, as labels are read so."""
        total, (forth, back) = self.total, self._buffers[2:]
        for latest, spare in zip(self._buffers[:2], (forth, back), strict=True):
            yield from copy_vectors(latest, spare)
        for left in reversed(range(2 * BP_ROUNDS)):
            task = Update((-1) ** left, True, False, NO_LABELS if left else labels, forth, back, forth, back)
            yield from self.visit_all(_update, task)
            yield None
        self.total = total


class _Climb(Reader):
    """The course of TRW."""

    def __init__(self, messages: _Parallel) -> None:
        super().__init__(messages.model)
        self._messages = messages

    def take_reading(self, labels: Array) -> Steps:
        if self.gap > self.gain * self.iterations:  # the gap is more than the bound is likely to close
            yield from self._offer_improved(self._messages, labels)
        else:
            yield self.offer(labels)


@dataclass(frozen=True)
class Trw(Iterative):
    """Labels and a lower bound for any pairwise costs. It converges more slowly than `Trws`, and not always.

    Parameters
    ----------
    iterations : the most updates of all messages. It stops earlier if the gap closes or the bound stalls.
    """

    name: ClassVar[str] = "trw"
    at_home_on_graphs: ClassVar[bool] = True

    def steps(self, model: Model, job: Job) -> Steps:
        messages = _Parallel(model, job.run)
        return _Climb(messages).climb(messages, self.iterations)
