"""Bucket elimination in a given order (Bertelè and Brioschi, 1972; Dechter, 1999).

A variable's bucket holds the tables in which it is the first to go. Their sum, minimised over that variable, is its
message, which joins the bucket of the next variable in its scope. Buckets are visited depth first, so the messages
that are still needed lie on two stacks, one for even depths and one for odd. Only the best labels are kept.
"""

from collections.abc import Generator
from typing import Any, NamedTuple

import numpy as np

from minergy._arrays import Array
from minergy._jit import inline, kernel, unsigned
from minergy.model.factor_graph.tables import FactorGraph, Lists, group, owners, starts
from minergy.solvers.search.ordering import Order

BUDGET = 30_000_000  # additions between yields
CHUNK = 512  # entries of a message that are computed together, in the first-level cache


class Plan(NamedTuple):
    """Buckets by position: their variables, scopes (by position too) and message sizes, and where messages lie."""

    variables: Array
    sizes: Array
    scopes: Lists
    entries: Array
    visits: Array
    offsets: Array
    stack: int

    @property
    def label_type(self) -> np.dtype[Any]:
        """What holds a best label."""
        return np.min_scalar_type(self.sizes.max(initial=1) - 1)

    @property
    def footprint(self) -> int:
        """The bytes of the messages and of the best labels."""
        return 8 * self.stack + int(self.entries.sum()) * self.label_type.itemsize + 400 * len(self.sizes)


class Sums(NamedTuple):
    """For each variable, the most that its finite messages add up to in magnitude, and how many things it adds."""

    sizes: Array
    counts: Array

    def error(self, reach: float) -> float:
        """What rounding can hide between two labellings, if the magnitudes that each pays are within `reach`."""
        return float((2.0**-52 * np.minimum(self.sizes, reach) * (self.counts + 1)).sum())


def make_plan(sizes: Array, order: Order) -> Plan:
    """Lay out the elimination of variables of these sizes."""
    count, first = len(sizes), order.scopes.first
    variables, owner = np.argsort(order.position), owners(first)
    scopes = Lists(first, np.sort(owner * count + order.position[order.scopes.items]) - owner * count)
    entries = np.rint(order.work / sizes).astype(np.int64)[variables]
    work = np.zeros((5, count + 1), np.int64)
    even, odd = _stack_messages(_parents(scopes, count), entries, *work)
    offsets, depths, visits = work[:3, :count]
    return Plan(
        variables, sizes[variables], scopes, entries, np.argsort(visits), offsets + depths % 2 * even, even + odd
    )


def _parents(scopes: Lists, count: int) -> Array:
    """The bucket that each message joins; `count` for a constant."""
    return np.where(np.diff(scopes.first) > 0, np.append(scopes.items, count)[scopes.first[:-1]], count)


@kernel
def _stack_messages(
    parents: Array, entries: Array, offsets: Array, depths: Array, visits: Array, below: Array, top: Array
) -> tuple[int, int]:
    """Number the buckets children first, and place each message above those that wait on its stack."""
    even = odd = 0
    for v in range(len(parents)):
        below[parents[v]] += below[v] + 1
    for v in range(len(parents) - 1, -1, -1):
        parent = parents[v]
        depths[v], offsets[v], top[v] = depths[parent] + 1, top[parent], offsets[parent]
        top[parent] += entries[v]
        even, odd = (even, max(odd, top[parent])) if depths[v] & 1 else (max(even, top[parent]), odd)
        start = visits[parent] - below[parent]  # `below` counts down as the children get their places
        below[parent] -= below[v] + 1
        visits[v] = start + below[v]
    return even, odd


class State(NamedTuple):
    """Tables and messages alike lie in `values`, with `scopes` and `offsets`; the messages are numbered first."""

    plan: Plan
    unary: Lists
    buckets: Lists
    scopes: Lists
    offsets: Array
    values: Array
    best: Lists
    strides: Array  # scratch: 0, but for the variables of the table being added
    places: Array  # scratch: where a chunk's entries lie in that table
    sums: Array  # scratch: a chunk for each label
    progress: Array  # the visit, and the entry of its message


@inline
def _locate(s: State, v: int, split: int, entry: int) -> int:
    """Fill `places` for the variables from `split` on, and return the place of the chunk that starts at `entry`."""
    scopes, filled, base = s.plan.scopes, 1, 0
    s.places[0] = 0
    for i in range(scopes.first[v + 1] - 1, scopes.first[v] - 1, -1):
        size, stride = s.plan.sizes[scopes.items[i]], s.strides[scopes.items[i]]
        if i >= split:
            for label in range(1, size):
                for j in range(filled):
                    s.places[unsigned(label * filled + j)] = s.places[unsigned(j)] + label * stride
            filled *= size
        elif stride:
            base += entry % size * stride
        entry = entry >> 1 if size == 2 else entry // size
    return base


@inline
def _add_table(s: State, v: int, own: int, table: int, split: int, entry: int, length: int) -> None:
    stride = 1
    for i in range(s.scopes.first[table + 1] - 1, s.scopes.first[table] - 1, -1):
        s.strides[s.scopes.items[i]] = stride
        stride *= s.plan.sizes[s.scopes.items[i]]
    base = s.offsets[table] + _locate(s, v, split, entry)
    for label in range(s.plan.sizes[own]):
        row, start = label * length, base + label * s.strides[own]
        if table < len(s.plan.entries) and s.places[length - 1] == length - 1:  # a message that has all inner axes
            for j in range(length):
                s.sums[unsigned(row + j)] += s.values[unsigned(start + j)]
        else:
            for j in range(length):
                s.sums[unsigned(row + j)] += s.values[unsigned(start + s.places[unsigned(j)])]
    for i in range(s.scopes.first[table], s.scopes.first[table + 1]):
        s.strides[s.scopes.items[i]] = 0


@inline
def add_up(s: State, v: int, own: int, entry: int) -> int:
    """Fill `sums` for some entries of bucket v's message, with a row per label of its variable `own`. Says how many."""
    plan, length = s.plan, 1
    split = plan.scopes.first[v + 1]
    while split > plan.scopes.first[v] and (length == 1 or length * plan.sizes[plan.scopes.items[split - 1]] <= CHUNK):
        split -= 1
        length *= plan.sizes[plan.scopes.items[split]]
    for label in range(plan.sizes[own]):
        cost = s.unary.items[s.unary.first[plan.variables[v]] + label]
        for j in range(length):
            s.sums[unsigned(label * length + j)] = cost
    for i in range(s.buckets.first[v], s.buckets.first[v + 1]):
        _add_table(s, v, own, s.buckets.items[i], split, entry, length)
    return length


@inline
def _chunk(s: State, v: int, entry: int) -> int:
    """Compute some entries of a message, and return how many."""
    plan, length = s.plan, add_up(s, v, v, entry)
    best, message = s.best.first[v] + entry, s.offsets[v] + entry
    for label in range(1, plan.sizes[v]):
        for j in range(length):
            least, other = s.sums[unsigned(j)], s.sums[unsigned(label * length + j)]
            s.best.items[unsigned(best + j)] = max(s.best.items[unsigned(best + j)], label * (other < least))
            s.sums[unsigned(j)] = other if other < least else least
    for j in range(length):
        s.values[unsigned(message + j)] = s.sums[unsigned(j)]
    return length


@inline
def _level(s: State, v: int, entry: int, length: int, lows: Array, highs: Array) -> None:
    """Take the least entries of the bucket's messages from a chunk of its own, and note that one's finite range."""
    least, low, high, first = 0.0, lows[v], highs[v], s.offsets[v] + entry
    for i in range(s.buckets.first[v], s.buckets.first[v + 1]):
        if s.buckets.items[i] < len(lows) and abs(lows[s.buckets.items[i]]) < np.inf:
            least += lows[s.buckets.items[i]]
    widens = False
    for j in range(length):  # this goes in vectors, unlike a running minimum of floats
        s.values[unsigned(first + j)] = value = s.values[unsigned(first + j)] - least
        widens |= (value < low) | ((high < value) & (value < np.inf))
    for j in range(length if widens else 0):
        value = s.values[unsigned(first + j)]
        low, high = min(low, value), max(high, value if value < np.inf else high)
    lows[v], highs[v] = low, high


@kernel
def _forward(s: State, lows: Array, highs: Array, budget: int) -> bool:
    while budget > 0 and s.progress[0] < len(s.plan.visits):
        v = s.plan.visits[s.progress[0]]
        length = _chunk(s, v, s.progress[1])
        if len(lows):
            _level(s, v, s.progress[1], length, lows, highs)
        budget -= (length * s.plan.sizes[v] + 50) * (s.buckets.first[v + 1] - s.buckets.first[v] + 2)
        s.progress[1] += length
        if s.progress[1] == s.plan.entries[v]:
            s.progress[0], s.progress[1] = s.progress[0] + 1, 0
    return bool(s.progress[0] == len(s.plan.visits))


@kernel
def _backward(plan: Plan, best: Lists, choices: Array) -> None:
    for v in range(len(plan.sizes) - 1, -1, -1):
        entry = 0
        for i in range(plan.scopes.first[v], plan.scopes.first[v + 1]):
            entry = entry * plan.sizes[plan.scopes.items[i]] + choices[plan.variables[plan.scopes.items[i]]]
        choices[plan.variables[v]] = best.items[best.first[v] + entry]


def make_state(plan: Plan, unary: Lists, homes: Array, scopes: Lists, entries: Lists, best: Lists) -> State:
    """The given tables have `scopes` by position. `homes` has the bucket of each message, and then of each of them."""
    largest, dtype = int(plan.sizes.max(initial=1)), entries.items.dtype
    widest = int((plan.entries * np.diff(unary.first)[plan.variables]).max(initial=0))
    values = np.empty(plan.stack + len(entries.items), dtype)
    values[plan.stack :] = entries.items
    return State(
        plan,
        unary,
        group(homes, len(plan.entries) + 1),
        Lists(
            np.concatenate([plan.scopes.first[:-1], plan.scopes.first[-1] + scopes.first]),
            np.concatenate([plan.scopes.items, scopes.items]),
        ),
        np.concatenate([plan.offsets, plan.stack + entries.first[:-1]]),
        values,
        best,
        np.zeros(len(plan.sizes), np.int64),
        np.empty(max(CHUNK, largest), np.int64),
        np.empty(min(largest * max(CHUNK, largest), widest), dtype),
        np.zeros(2, np.int64),
    )


def eliminate(plan: Plan, tables: FactorGraph, sums: Sums | None = None) -> Generator[None, None, Array]:
    """An optimal choice for each variable, the lowest on ties.

    Given `sums` of zeros, it keeps the float messages small, so that they round less, and fills that in.
    """
    count, scopes = len(plan.sizes), Lists(tables.scopes.first, np.argsort(plan.variables)[tables.scopes.items])
    homes = np.concatenate([_parents(plan.scopes, count), np.minimum.reduceat(scopes.items, scopes.first[:-1])])
    best = Lists(starts(plan.entries), np.zeros(plan.entries.sum(), plan.label_type))
    state = make_state(plan, tables.unary, homes, scopes, tables.entries, best)
    lows, highs = (np.full(0 if sums is None else count, start) for start in (np.inf, 0.0))
    yield
    while not _forward(state, lows, highs, BUDGET):
        yield
    if sums is not None:
        sums.sizes[:] = np.bincount(homes[:count], np.maximum(highs, -lows), count + 1)[:count]
        sums.counts[:] = np.diff(state.buckets.first)[:count]
    _backward(plan, state.best, choices := np.zeros(count, np.int64))
    return choices
