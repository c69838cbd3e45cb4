"""Metropolis sweeps that keep the cost of every single change up to date, so that a refusal costs one comparison.

`Spins` serves variables of two labels joined in pairs, and `Fields` any tables.
"""

from collections.abc import Generator
from typing import Any, NamedTuple

import numpy as np

from minergy._arrays import Array, frozen
from minergy._jit import inline, kernel, specialise, unsigned
from minergy.model.factor_graph.scopes import blocks, grouped
from minergy.model.factor_graph.tables import FactorGraph, Lists, owners, ragged, starts
from minergy.topology import Graph

BUDGET = 20_000_000  # visits and updates between yields
NOISE_BITS = 12
EXPONENTIAL = frozen(-np.log((np.arange(2**NOISE_BITS) + 0.5) / 2**NOISE_BITS))
"""Quantiles of the exponential distribution: a change is taken if it costs less than the temperature times one."""

PROGRESS = np.dtype([(name, np.int64) for name in ("sweep", "variable", "random", "work")], align=True)


class Spins(NamedTuple):
    """`gain` is the cost of label 1 over label 0; it changes by an arc's product when the neighbour turns to 1."""

    choices: Array
    gain: Array
    first: Array
    neighbours: Array
    products: Array


class Fields(NamedTuple):
    """`costs` of every label given the others' labels. A *place* is one variable's place in one scope."""

    choices: Array
    costs: Lists
    scopes: Lists
    entries: Array
    current: Array  # each table's entry at `choices`
    places: Lists  # of each variable
    tables: Array  # of each place
    strides: Array  # of each place


def _propose(s: Any, v: int, temperature: float, noise: Array, random: int) -> tuple[int, float, int]:
    """The label that v takes, what the change costs, and the generator's next state."""
    raise NotImplementedError


def _move(s: Any, v: int, label: int) -> int:
    """Change a label, and return the work done."""
    raise NotImplementedError


@inline
def next_random(state: int) -> int:
    """Knuth's linear congruential generator. Only the high bits of its state are good."""
    return state * 6364136223846793005 + 1442695040888963407


@inline
def _draw(noise: Array, random: int) -> tuple[float, int]:
    random = next_random(random)
    return noise[unsigned(random) >> unsigned(64 - NOISE_BITS)], random


@specialise(_propose, Spins)
def _propose_spin(s: Spins, v: int, temperature: float, noise: Array, random: int) -> tuple[int, float, int]:
    allowance, random = _draw(noise, random)
    label = s.choices[unsigned(v)]
    cost = s.gain[unsigned(v)] * (1 - 2 * label)
    return label ^ (cost < temperature * allowance), cost, random


@specialise(_move, Spins)
def _move_spin(s: Spins, v: int, label: int) -> int:
    s.choices[v], sign = label, 2.0 * label - 1
    for i in range(s.first[v], s.first[v + 1]):
        s.gain[s.neighbours[i]] += sign * s.products[i]
    return int(np.int64(s.first[v + 1] - s.first[v]) + 8)


@specialise(_propose, Fields)
def _propose_label(s: Fields, v: int, temperature: float, noise: Array, random: int) -> tuple[int, float, int]:
    start, now = s.costs.first[v], s.choices[v]
    best, least = now, s.costs.items[start + now]
    for label in range(s.costs.first[v + 1] - start):
        allowance, random = _draw(noise, random)
        cost = s.costs.items[unsigned(start + label)] - temperature * allowance
        if cost < least and label != now:
            best, least = label, cost
    return best, s.costs.items[start + best] - s.costs.items[start + now], random


@specialise(_move, Fields)
def _move_label(s: Fields, v: int, label: int) -> int:
    work, change = 8, label - s.choices[unsigned(v)]
    for i in range(s.places.first[unsigned(v)], s.places.first[unsigned(v + 1)]):
        own = s.places.items[unsigned(i)]
        table, shift = s.tables[unsigned(own)], change * s.strides[unsigned(own)]
        for place in range(s.scopes.first[unsigned(table)], s.scopes.first[unsigned(table + 1)]):
            if place != own:
                w, stride = s.scopes.items[unsigned(place)], s.strides[unsigned(place)]
                entry = s.current[unsigned(table)] - s.choices[unsigned(w)] * stride
                start, stop = s.costs.first[unsigned(w)], s.costs.first[unsigned(w + 1)]
                for at in range(start, stop):
                    s.costs.items[unsigned(at)] += s.entries[unsigned(entry + shift)] - s.entries[unsigned(entry)]
                    entry += stride
                work += 2 * (stop - start + 4)
        s.current[unsigned(table)] += shift
    s.choices[unsigned(v)] = label
    return work


@kernel
def _sweep(s: Any, temperatures: Array, noise: Array, climbs: Array, records: Any, per_visit: int, budget: int) -> None:
    progress, work = records[0], 0
    while progress.sweep < len(temperatures) and work < budget:
        start, temperature, random, climbed = progress.variable, temperatures[progress.sweep], progress.random, 0
        stop = min(start + 1024, len(s.choices))
        for v in range(start, stop):
            label, cost, random = _propose(s, v, temperature, noise, random)
            if label != s.choices[unsigned(v)]:
                work += _move(s, v, label)
                climbed += cost > temperature / 8
        climbs[progress.sweep] += climbed
        work += per_visit * (stop - start)
        progress.random, progress.variable = random, stop % len(s.choices)
        progress.sweep += stop == len(s.choices)
    progress.work += work


class Chain:
    """A Markov chain on the choices of some variables, whose tables are finite."""

    def __init__(self, tables: FactorGraph, seed: int) -> None:
        self._tables, self._progress = tables, np.zeros(1, PROGRESS)
        self._progress["random"] = np.random.default_rng(seed).integers(2**63)

    def start(self, choices: Array) -> Generator[None, None, None]:
        """Go on from a copy of these choices. This comes before the first run."""
        tables, self.choices = self._tables, choices.copy()
        binary = len(tables.unary.items) == 2 * len(choices) and (np.diff(tables.scopes.first) == 2).all()
        self._state = _spins(tables, self.choices) if binary else (yield from fields_of(tables, self.choices))
        self._per_visit = 1 if binary else len(tables.unary.items) // len(choices)

    @property
    def work(self) -> int:
        """The visits and updates so far."""
        return int(self._progress["work"][0])

    def run(self, temperatures: Array) -> Generator[None, None, Array]:
        """One sweep at each temperature. Returns how many changes of each raised the energy."""
        climbs, self._progress["sweep"] = np.zeros(len(temperatures), np.int64), 0
        while self._progress["sweep"][0] < len(temperatures):
            _sweep(self._state, temperatures, EXPONENTIAL, climbs, self._progress, self._per_visit, BUDGET)
            yield
        return climbs


def _spins(tables: FactorGraph, choices: Array) -> Spins:
    gain = tables.unary.items[1::2] - tables.unary.items[::2]
    (a, b, c, d), pairs = tables.entries.items.reshape(-1, 4).T, tables.scopes.items.reshape(-1, 2)
    gain += np.bincount(pairs[:, 0], np.where(choices[pairs[:, 1]], d - b, c - a), len(gain))
    gain += np.bincount(pairs[:, 1], np.where(choices[pairs[:, 0]], d - c, b - a), len(gain))
    first, neighbours = Graph(len(gain), pairs).adjacency
    products = ((a + d) - (b + c))[neighbours["arc"] >> 1]
    return Spins(choices, gain, first, neighbours["node"].copy(), products)


def fields_of(tables: FactorGraph, choices: Array) -> Generator[None, None, Fields]:
    """The state at these choices, which it takes over."""
    (first, unary), scopes, entries = tables
    members, table, costs = scopes.items, owners(scopes.first), unary.copy()
    sizes, strides = np.diff(first)[members], np.ones_like(members)
    places, heads = scopes.first[1:] - 1, scopes.first[:-1]
    while (more := places > heads).any():
        places, heads = places[more] - 1, heads[more]
        strides[places] = strides[places + 1] * sizes[places + 1]
    chosen = choices[members] * strides
    current = entries.first[:-1] + np.add.reduceat(chosen, scopes.first[:-1])
    for start, stop in blocks(starts(sizes), 1 << 18):
        yield
        part = slice(start, stop)
        place, labels = start + owners(starts(sizes[part])), ragged(np.zeros_like(sizes[part]), sizes[part])
        slices = entries.items[current[table[place]] - chosen[place] + labels * strides[place]]
        np.add.at(costs, first[members[place]] + labels, slices)
    held = yield from grouped(members, len(choices))
    return Fields(choices, Lists(first, costs), scopes, entries.items, current, held, table, strides)
