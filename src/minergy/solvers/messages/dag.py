"""The augmenting DAG algorithm (Koval and Schlesinger, 1976; Werner, 2007).

Problem: minimise a pairwise energy, and bound its optimum from below.

Entries up to a threshold are *tight*. Arc consistency kills a label once an edge offers it no tight pair with a
living label. If a site loses all its labels, the reasons form a directed acyclic graph, along which costs can be
moved to that site from entries that are not tight. If no site does, the threshold shrinks. The steps at one threshold
soon become tiny, so the rounds also visit lower ones meanwhile. One iteration of `srmp.py` gives the start.

Invariant: no entry goes negative, so what the sites give up is a bound that never falls.
"""

from collections.abc import Generator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from minergy._arrays import Array
from minergy._jit import inline, kernel
from minergy.model import Model
from minergy.model.factor_graph.scopes import grouped
from minergy.model.factor_graph.tables import owners, starts
from minergy.solvers.base import Job, Step, Steps
from minergy.solvers.messages.ascent import Ascent, Iterative
from minergy.solvers.messages.cluster_tables import SLICE
from minergy.solvers.messages.clusters import Clusters
from minergy.solvers.messages.srmp import FORBIDDEN, Hierarchy, raise_entry, size_of, take_minimum

ALIVE, SLACK = -1, -2
HEAD, TAIL, CLOCK, THRESHOLD = range(4)
MOST_NEED = 1 << 30
"""Needs can double at every step back; a graph in which they pass this is given up."""
ROUND = 16
"""A round ends after so many times the work of visiting every entry."""
SPENT, DEPTH = 4, 32
"""The threshold is halved once a round gains 1 / SPENT of the recent best, down to 1 / DEPTH of the highest in use."""


class Consistency(NamedTuple):
    """The state of a round of arc consistency.

    A *label* is the place of its entry in a site's table; a *link* is one end of an edge.

    Attributes
    ----------
    sites, twins : each link's site, and the link at the other end of its edge.
    owners : each label's site.
    cause, time : per label, ALIVE, SLACK or the link that killed it; and when.
    queue, queued : a ring of the sites whose neighbours must be checked, and who is in it.
    need : per label, what it must be given per unit of step.
    spent : per label, whether it was in a graph that allowed no step. Later graphs that reach it are given up at once.
    heap, served : the labels in need, latest death on top; and those that have been dealt with.
    flow, offsets : what moves from an edge to a label per unit of step; and where each link's labels start in it.
    counts : the ring's HEAD and TAIL, the CLOCK, and the THRESHOLD.
    """

    sites: Array
    twins: Array
    owners: Array
    cause: Array
    time: Array
    queue: Array
    queued: Array
    need: Array
    spent: Array
    heap: Array
    served: Array
    flow: Array
    offsets: Array
    counts: Array


@inline
def _pair(g: Hierarchy, ac: Consistency, link: int, i: int, j: int) -> int:
    """The edge's entry for the i-th label at this end and the j-th at the other."""
    p, q = ac.sites[link], ac.sites[ac.twins[link]]
    return int(g.starts[g.parents[link]] + (i * size_of(g, q) + j if p < q else j * size_of(g, p) + i))


@inline
def _living(g: Hierarchy, ac: Consistency, site: int) -> bool:
    for label in range(g.starts[site], g.starts[site + 1]):  # noqa: SIM110
        if ac.cause[label] == ALIVE:
            return True
    return False


@inline
def _revise(g: Hierarchy, ac: Consistency, link: int) -> bool:
    """Kill the labels at this end that the edge does not support, and say whether there were any."""
    p, q, before = ac.sites[link], ac.sites[ac.twins[link]], ac.counts[CLOCK]
    for i in range(size_of(g, p)):
        label = g.starts[p] + i
        doomed = ac.cause[label] == ALIVE
        for j in range(size_of(g, q) if doomed else 0):
            if ac.cause[g.starts[q] + j] == ALIVE and g.entries[_pair(g, ac, link, i, j)] <= ac.counts[THRESHOLD]:
                doomed = False
                break
        if doomed:
            ac.counts[CLOCK] += 1
            ac.cause[label], ac.time[label] = link, ac.counts[CLOCK]
    return bool(ac.counts[CLOCK] > before)


@inline
def _ask(ac: Consistency, label: int, amount: int, waiting: int) -> int:
    """Raise a label's need, and return the new size of the heap."""
    if ac.need[label] == 0:
        at, waiting = waiting, waiting + 1
        while at > 0 and ac.time[ac.heap[(at - 1) // 2]] < ac.time[label]:
            ac.heap[at], at = ac.heap[(at - 1) // 2], (at - 1) // 2
        ac.heap[at] = label
    ac.need[label] += amount
    return waiting


@inline
def _pop(ac: Consistency, left: int) -> int:
    top, last, at = ac.heap[0], ac.heap[left], 0
    while 2 * at + 1 < left:
        child = 2 * at + 1
        child += child + 1 < left and ac.time[ac.heap[child + 1]] > ac.time[ac.heap[child]]
        if ac.time[ac.heap[child]] <= ac.time[last]:
            break
        ac.heap[at], at = ac.heap[child], child
    ac.heap[at] = last
    return int(top)


@inline
def _find_direction(g: Hierarchy, ac: Consistency, site: int) -> int:
    """Pass needs back from the emptied site to the causes of death. Returns how many labels are involved."""
    waiting, served, is_hopeless = 0, 0, False
    for label in range(g.starts[site], g.starts[site + 1]):
        waiting = _ask(ac, label, 1, waiting)
    while waiting:
        waiting -= 1
        ac.served[served] = label = _pop(ac, waiting)
        link, i, served = ac.cause[label], label - g.starts[ac.owners[label]], served + 1
        is_hopeless |= ac.spent[label] or ac.need[label] > MOST_NEED
        if link != SLACK and not is_hopeless:
            ac.flow[ac.offsets[link] + i] += ac.need[label]
            twin = ac.twins[link]
            for j in range(size_of(g, ac.sites[twin])):
                other, short = (
                    g.starts[ac.sites[twin]] + j,
                    ac.flow[ac.offsets[link] + i] + ac.flow[ac.offsets[twin] + j],
                )
                earlier = ac.cause[other] != ALIVE and ac.time[other] < ac.time[label]
                if short > 0 and earlier and g.entries[_pair(g, ac, link, i, j)] <= ac.counts[THRESHOLD]:
                    ac.flow[ac.offsets[twin] + j] -= short
                    waiting = _ask(ac, other, short, waiting)
    return served


@inline
def _step_length(g: Hierarchy, ac: Consistency, served: int) -> int:
    """How far costs can move before an entry would go negative."""
    step = FORBIDDEN
    for n in range(served):
        label = ac.served[n]
        link, i, need = ac.cause[label], label - g.starts[ac.owners[label]], ac.need[label]
        step = min(step, FORBIDDEN // need if need <= MOST_NEED and not ac.spent[label] else 0)
        if link == SLACK:
            step = min(step, g.entries[label] // need)
        else:
            for j in range(size_of(g, ac.sites[ac.twins[link]])):
                loss = ac.flow[ac.offsets[link] + i] + ac.flow[ac.offsets[ac.twins[link]] + j]
                step = min(step, g.entries[_pair(g, ac, link, i, j)] // loss if loss > 0 else step)
    return step


@inline
def _change(g: Hierarchy, at: int, amount: int) -> None:
    if g.entries[at] < FORBIDDEN:
        raise_entry(g, at, amount)


@inline
def _move(g: Hierarchy, ac: Consistency, served: int, step: int) -> None:
    """Edges lose first and gain afterwards, so that no entry passes the ceiling on the way."""
    for sign in (1, -1):
        for n in range(served):
            label, gain = ac.served[n], 0
            site = ac.owners[label]
            for link in range(g.first[site], g.first[site + 1]):
                flow = ac.flow[ac.offsets[link] + label - g.starts[site]]
                gain += flow
                for j in range(size_of(g, ac.sites[ac.twins[link]]) if sign * flow > 0 else 0):
                    _change(g, _pair(g, ac, link, label - g.starts[site], j), -step * flow)
                if sign < 0:
                    ac.flow[ac.offsets[link] + label - g.starts[site]] = ac.need[label] = 0
            if sign < 0:
                _change(g, label, step * gain)


@kernel
def _propagate(g: Hierarchy, ac: Consistency, budget: int) -> None:
    """Kill labels until the queue is empty, and augment at each site that is emptied. An emptied site kills no more."""
    while ac.counts[HEAD] < ac.counts[TAIL] and budget > 0:
        q = ac.queue[ac.counts[HEAD] % len(ac.queue)]
        ac.counts[HEAD], ac.queued[q], budget = ac.counts[HEAD] + 1, 0, budget - 1
        for link in range(g.first[q], g.first[q + 1]):
            p, work = ac.sites[ac.twins[link]], 4 + size_of(g, g.parents[link])
            budget -= work
            if _living(g, ac, q) and _revise(g, ac, ac.twins[link]):
                if not _living(g, ac, p):
                    served = _find_direction(g, ac, p)
                    step = _step_length(g, ac, served)
                    _move(g, ac, served, step)
                    for n in range(served):
                        ac.spent[ac.served[n]] = step == 0
                        take_minimum(g, ac.owners[ac.served[n]])
                    budget -= served * work
                elif not ac.queued[p]:
                    ac.queue[ac.counts[TAIL] % len(ac.queue)], ac.queued[p] = p, 1
                    ac.counts[TAIL] += 1


def _all_alive(clusters: Clusters) -> Generator[None, None, Consistency]:
    g, count = clusters.g, len(clusters.sites)
    labels, sites = g.starts[count], owners(g.first[: count + 1])
    ends, twins = (yield from grouped(g.parents, len(clusters.scopes))).items.reshape(-1, 2), np.empty_like(sites)
    yield
    twins[ends] = ends[:, ::-1]
    yield
    cause, time, need, heap, served = np.zeros((5, labels), np.int64)
    queue, queued = np.zeros((2, count), np.int64)
    offsets, own = starts(clusters.sizes[sites]), owners(g.starts[: count + 1])
    flow, counts = np.zeros(offsets[-1], np.int64), np.zeros(THRESHOLD + 1, np.int64)
    for some in np.array_split(g.entries, len(g.entries) // SLICE + 1):
        yield
        counts[THRESHOLD] = max(counts[THRESHOLD], some.max(where=some < FORBIDDEN, initial=0) // 4)
    spent = np.zeros(labels, bool)
    return Consistency(sites, twins, own, cause, time, queue, queued, need, spent, heap, served, flow, offsets, counts)


class _Tables(Clusters):
    """A pairwise model at 8 bytes an entry."""

    one_copy = True


class _Augmenting:
    def __init__(self, clusters: Clusters, state: Consistency) -> None:
        self.clusters, self.ac = clusters, state
        self._highest, self._best_gain = int(state.counts[THRESHOLD]), 0

    @property
    def bound(self) -> float:
        return self.clusters.bound

    def _round(self) -> Steps:
        g, ac, work = self.clusters.g, self.ac, ROUND * self.clusters.effort
        ac.cause[:] = np.where(g.entries[: len(ac.cause)] > ac.counts[THRESHOLD], SLACK, ALIVE)
        ac.time[:], ac.spent[:], ac.queue[:], ac.queued[:] = 0, False, np.arange(len(ac.queue)), 1
        ac.counts[:THRESHOLD] = 0, len(ac.queue), 0
        while work > 0 and ac.counts[HEAD] < ac.counts[TAIL]:
            _propagate(g, ac, min(work, SLICE))
            work -= SLICE
            yield None

    def _choose_threshold(self, gain: int) -> None:
        threshold, self._best_gain = int(self.ac.counts[THRESHOLD]), max(self._best_gain, gain)
        if not gain and threshold == self._highest:
            self._highest //= 2
        if SPENT * gain <= self._best_gain:
            self.ac.counts[THRESHOLD] = threshold // 2 if threshold > self._highest // DEPTH else self._highest
            self._best_gain //= 2

    def iterate(self, labels: Array | None = None) -> Steps:
        """Rounds up to the first that raises the bound, or that shows that none will."""
        gain, is_last = 0, False
        while not (gain or is_last):
            before, is_last = self.clusters.total, not self._highest
            yield from self._round()
            self._choose_threshold(gain := self.clusters.total - before)
        if labels is not None:
            yield from self.clusters.decode(labels)


@dataclass(frozen=True)
class AugmentingDag(Iterative):
    """Labels and a lower bound that never falls, for any pairwise costs. It holds 8 L² bytes for every edge.

    Parameters
    ----------
    iterations : the most rounds of augmentations. It stops earlier if the gap closes or the bound stalls.
    """

    name: ClassVar[str] = "dag"

    def steps(self, model: Model, job: Job) -> Steps:
        clusters = _Tables(model, job.run)
        yield from clusters.load()
        yield from clusters.iterate()  # gives every site a label of cost zero, and a head start
        yield Step(bound=clusters.bound)
        labels_at_links = int(clusters.sizes[clusters.scopes.lists.items].sum())
        needed = 40 * len(clusters.g.parents) + 49 * int(clusters.sizes.sum()) + 8 * labels_at_links
        with job.run.reserve(needed, "the augmenting DAG"):
            ascent, method = Ascent(model), _Augmenting(clusters, (yield from _all_alive(clusters)))
            yield from ascent.advance(method, 1)  # labels cost less than a round, and one round is often enough
            yield from ascent.climb(method, self.iterations - 1)
