"""Mini-buckets: a lower bound from elimination with tables of limited size.

A bucket whose sum would be too large is split into mini-buckets, and each is minimised over the variable on its own.
Before that, costs move between them until they agree on the least cost of each label.

Invariant: a variable's *residual*, the sum of its bucket less the messages that leave it, is never negative. The
energy is the sum of all residuals and of the messages without a scope, which are therefore a bound.

Costs are whole numbers from 0 in float64, or inf. Messages above a ceiling of at most 2**52 become inf, so all sums
that matter are exact.

Dechter and Rish, "Mini-buckets", 2003; Ihler, Flerova, Dechter and Otten, "Join-graph based cost-shifting", 2012.
"""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from minergy._arrays import Array
from minergy._jit import inline, kernel, unsigned
from minergy.model.factor_graph.tables import FactorGraph, Lists, owners, starts
from minergy.solvers.search.buckets import BUDGET, Plan, State, add_up, make_state

VARIABLE, TABLES = range(2)


class Partition(NamedTuple):
    """Tables and their mini-buckets. The given tables are numbered first, and then the message of each mini-bucket.

    Attributes
    ----------
    bits : the logarithm of each variable's number of labels. Variables are eliminated by rising number.
    waiting, following : for each variable, a linked list of the tables in its bucket that have no mini-bucket yet.
    homes : each table's mini-bucket, or -1.
    heads : the variable that each message has been minimised over.
    marks : for each variable, the latest message whose mini-bucket holds it.
    progress : the VARIABLE in hand, and the number of TABLES.
    """

    bits: Array
    scopes: Lists
    waiting: Array
    following: Array
    homes: Array
    heads: Array
    marks: Array
    progress: Array


@inline
def _take_covered(p: Partition, v: int, message: int, room: float) -> int:
    """Put the tables into a mini-bucket that add no variable to it. Returns the best of the others that fits, or -1."""
    table, last, best, highest = p.waiting[v], -1, -1, -1.0
    while table >= 0:
        shared = new = 0.0
        for i in range(p.scopes.first[table], p.scopes.first[table + 1]):
            u = p.scopes.items[unsigned(i)]
            shared, new = (shared + p.bits[u], new) if p.marks[u] == message else (shared, new + p.bits[u])
        if new:
            last = table
            if new <= room and shared + new / 64 > highest:
                best, highest = table, shared + new / 64
        elif last < 0:
            p.homes[table], p.waiting[v] = message, p.following[table]
        else:
            p.homes[table], p.following[last] = message, p.following[table]
        table = p.following[table]
    return best


@kernel
def _partition(p: Partition, most_bits: float, budget: int) -> bool:
    """Make mini-buckets one by one. Each starts with the largest table, and then takes those that overlap most."""
    first, items = p.scopes
    while budget > 0 and p.progress[VARIABLE] < len(p.bits):
        v, message = p.progress[VARIABLE], p.progress[TABLES]
        p.marks[v], p.heads[message], end, bits = message, v, first[message], p.bits[v]
        while True:
            table = _take_covered(p, v, message, np.inf if end == first[message] else most_bits - bits)
            if table < 0:
                break
            for i in range(first[table], first[table + 1]):
                u, place = items[i], end
                if p.marks[u] != message:
                    while place > first[message] and items[place - 1] > u:
                        items[place], place = items[place - 1], place - 1
                    items[place], p.marks[u], end, bits = u, message, end + 1, bits + p.bits[u]
            budget -= len(p.bits)
        first[message + 1] = end
        if end > first[message]:
            p.following[message], p.waiting[items[first[message]]] = p.waiting[items[first[message]]], message
        p.progress[VARIABLE], p.progress[TABLES] = v + (p.waiting[v] < 0), message + 1
    return bool(p.progress[VARIABLE] == len(p.bits))


class Layout(NamedTuple):
    """A plan whose buckets are mini-buckets, the variable of each, and the mini-bucket of each message and table.

    Those that have siblings are visited twice: as -1 - number for their least costs, and then for their messages.
    """

    plan: Plan
    heads: Array
    homes: Array
    work: float


def lay_out(sizes: Array, scopes: Lists, most_bits: float) -> Generator[None, None, Layout]:
    """Mini-buckets of at most 2**`most_bits` entries, or of one table. Each variable has several labels."""
    count, given = len(sizes), len(scopes.first) - 1
    most = given + count + len(scopes.items)  # every further mini-bucket has its own member of a given scope
    width = max(int(most_bits), int(np.diff(scopes.first).max(initial=0)))
    room = Lists(np.empty(most + 1, np.int64), np.empty(len(scopes.items) + (most - given) * width, np.int64))
    room.first[: given + 1], room.items[: len(scopes.items)] = scopes
    (waiting, marks), (following, homes, heads) = np.full((2, count), -1), np.full((3, most), -1)
    buckets = np.minimum.reduceat(scopes.items, scopes.first[:-1])
    tables = np.argsort(buckets, kind="stable")
    following[tables[1:]] = np.where(np.diff(buckets[tables]) == 0, tables[:-1], -1)
    np.maximum.at(waiting, buckets, np.arange(given))
    partition = Partition(np.log2(sizes), room, waiting, following, homes, heads, marks, np.array([0, given]))
    while not _partition(partition, most_bits, BUDGET):
        yield
    end = partition.progress[TABLES]
    messages = Lists(room.first[given : end + 1] - room.first[given], room.items[room.first[given] : room.first[end]])
    heads, numbers, entries = heads[given:end], np.arange(end - given), np.ones(end - given, np.int64)
    np.multiply.at(entries, owners(messages.first), sizes[messages.items])
    homes = np.where(homes[:end] < 0, end, homes[:end]) - given
    is_split = np.bincount(heads)[heads] > 1
    visits = np.append(-1 - numbers[is_split], numbers)[np.argsort(np.append(heads[is_split], heads), kind="stable")]
    plan = Plan(numbers, sizes, messages, entries, visits, starts(entries)[:-1], int(entries.sum()))
    work = (entries * sizes[heads] + 50) * (np.bincount(homes, minlength=len(heads))[: len(heads)] + 2) * (1 + is_split)
    return Layout(plan, heads, np.roll(homes, -given), float(work.sum()))


@inline
def _match(s: State, least: Array, start: int, stop: int, ceiling: float) -> None:
    """Give each of these mini-buckets an equal share of their least costs, by changing their unary costs."""
    first, unary = s.unary
    for label in range(first[start + 1] - first[start]):
        total = 0.0
        for bucket in range(start, stop):
            total += least[first[bucket] + label]
        for bucket in range(start, stop):
            at, share = first[bucket] + label, np.floor(total / (stop - bucket))
            if total > ceiling:
                unary[at] = np.inf
            else:
                unary[at], total = unary[at] + (share - least[at]), total - share


@kernel
def _forward(s: State, heads: Array, siblings: Array, least: Array, ceiling: float, budget: int) -> bool:
    plan = s.plan
    while budget > 0 and s.progress[0] < len(plan.visits):
        visit, entry = plan.visits[s.progress[0]], s.progress[1]
        bucket = max(visit, -1 - visit)
        v = heads[bucket]
        length = add_up(s, bucket, v, entry)
        for label in range(plan.sizes[v]):
            if visit < 0:
                low = least[s.unary.first[bucket] + label]
                for j in range(length):
                    low = min(low, s.sums[unsigned(label * length + j)])
                least[s.unary.first[bucket] + label] = low
            elif label:
                for j in range(length):
                    low, other = s.sums[unsigned(j)], s.sums[unsigned(label * length + j)]
                    s.sums[unsigned(j)] = other if other < low else low
        for j in range(length if visit >= 0 else 0):
            low = s.sums[unsigned(j)]
            s.values[unsigned(s.offsets[bucket] + entry + j)] = low if low <= ceiling else np.inf
        budget -= (length * plan.sizes[v] + 50) * (s.buckets.first[bucket + 1] - s.buckets.first[bucket] + 2)
        s.progress[1] += length
        if s.progress[1] == plan.entries[bucket]:
            s.progress[0], s.progress[1] = s.progress[0] + 1, 0
            if visit == -siblings[v + 1]:
                _match(s, least, siblings[v], siblings[v + 1], ceiling)
    return bool(s.progress[0] == len(plan.visits))


class Residuals(NamedTuple):
    """The energy as a sum of residuals. Messages and given tables lie in `values`, and the messages are numbered first.

    Attributes
    ----------
    buckets : the tables that each variable's residual adds to its `unary`.
    siblings : it takes off the messages `siblings[v]:siblings[v + 1]`.
    """

    unary: Lists
    buckets: Lists
    siblings: Array
    scopes: Lists
    offsets: Array
    values: Array


def pass_messages(
    layout: Layout, tables: FactorGraph, ceiling: float
) -> Generator[None, None, tuple[float, Residuals]]:
    """A bound on the labellings that cost at most `ceiling`, and what each of them costs above that."""
    plan, heads, homes, _ = layout
    siblings = starts(np.bincount(heads, minlength=len(plan.sizes)))
    unary = Lists(first := starts(plan.sizes[heads]), np.zeros(first[-1]))
    unary.items[np.repeat(np.diff(heads, prepend=-1) > 0, plan.sizes[heads])] = tables.unary.items
    s = make_state(plan, unary, homes, tables.scopes, tables.entries, Lists(first, np.empty(0, np.uint8)))
    least = np.full(first[-1], np.inf)
    while not _forward(s, heads, siblings, least, float(ceiling), BUDGET):
        yield
    bound = float(s.values[plan.offsets[np.diff(plan.scopes.first) == 0]].sum())
    buckets = Lists(s.buckets.first[siblings], s.buckets.items)
    return bound, Residuals(tables.unary, buckets, siblings, s.scopes, s.offsets, s.values)
