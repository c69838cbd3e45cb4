"""AND/OR branch and bound: the least sum of the residuals that `mini_buckets.py` leaves.

An order of elimination makes a tree, in which a variable's parent is the next in the scope of its message. That scope
is its *context*: the ancestors on which its subtree's costs depend. So subtrees are searched apart, and what is
found out about one is cached under the labels of its context. A subtree without a split bucket costs nothing.

Invariant: a subtree that is searched with a budget gives its optimum if that is less, and else a lower bound that is
at least the budget. Either may be too high by `slack` for each variable, so that near ties need no search.

Marinescu and Dechter, "Memory intensive AND/OR search for combinatorial optimization in graphical models", 2009.
"""

from collections.abc import Generator
from typing import Any, NamedTuple

import numpy as np

from minergy._arrays import Array
from minergy._jit import inline, kernel, unsigned
from minergy.model.factor_graph.tables import FactorGraph, Lists, owners, picked, starts
from minergy.solvers.search.mini_buckets import Residuals
from minergy.solvers.search.ordering import best_order

WIDEST = 2.0**50
"""All contexts have about so many labellings at most, so that 64 bits number them. Wider variables form a chain."""
BUDGET = 4_000_000  # work between yields
MIX = 0x2545F4914F6CDD1D

NODE = np.dtype(
    [(name, np.float64) for name in ("budget", "value", "paid")]
    + [(name, np.int64) for name in ("parent", "child", "sibling", "next", "base", "key", "best")],
    align=True,
)
"""A variable in the search. With its present label it has `paid` so much, and the child that comes `next` is left.
`value` is the cost with the `best` label, or while that is -1 the least bound on the labels so far. Its `key` in the
cache is `base` plus the number of its context's labelling. With a `base` of -1 the key is a negative hash, which
serves only to recall a label."""
ENTRY = np.dtype([("key", np.int64), ("value", np.float64), ("best", np.int64)], align=True)
TALLY = np.dtype([("slack", np.float64), ("budget", np.float64), *((name, np.int64) for name in ("top", "at", "work"))])


class Tree(NamedTuple):
    """Tables whose variables are numbered children first, what each was called before, and those that have contexts.

    Trees are ranked by `width`: the variables without a context, and then the entries that elimination would take.
    """

    tables: FactorGraph
    variables: Array
    contexts: Lists
    width: tuple[int, float]


class State(NamedTuple):
    """The last node is a root with one label. `untried` has the residuals of the labels on the present branch."""

    residuals: Residuals
    contexts: Lists
    sizes: Array
    nodes: Any
    labels: Array
    untried: Array
    cache: Any
    tally: Any


def make_tree(tables: FactorGraph, rng: np.random.Generator | None = None) -> Generator[None, None, Tree]:
    """Order the variables, with random ties if there is an `rng`. Those that are too wide go by their degree."""
    sizes = np.diff(tables.unary.first)
    shuffled = np.arange(len(sizes)) if rng is None else rng.permutation(len(sizes))
    members = np.argsort(shuffled)[tables.scopes.items]
    order = yield from best_order(sizes[shuffled], Lists(tables.scopes.first, members), WIDEST)
    is_wide, degrees = order.position < 0, np.bincount(members, minlength=len(sizes))
    variables = shuffled[np.argsort(np.where(is_wide, len(sizes) + degrees, order.position), kind="stable")]
    position, first = np.argsort(variables), order.scopes.first[: np.count_nonzero(~is_wide) + 1]
    scopes = Lists(tables.scopes.first, position[tables.scopes.items])
    contexts = Lists(first, position[shuffled[order.scopes.items[: first[-1]]]])
    width = int(is_wide.sum()), order.work[~is_wide].sum()
    return Tree(FactorGraph(picked(tables.unary, variables), scopes, tables.entries), variables, contexts, width)


@inline
def _place(s: State, scopes: Lists, scope: int, v: int) -> tuple[int, int]:
    """The number of a scope's present labelling, in which v has label 0, and what each further label of v adds."""
    place = stride = 0
    for i in range(scopes.first[unsigned(scope)], scopes.first[unsigned(scope + 1)]):
        u = unsigned(scopes.items[unsigned(i)])
        place, stride = place * s.sizes[u] + s.labels[u], stride * s.sizes[u] + (u == unsigned(v))
    s.tally[0].work += 10 + 2 * (scopes.first[unsigned(scope + 1)] - scopes.first[unsigned(scope)])
    return place, stride


@inline
def _entry(s: State, key: int) -> Any:
    return s.cache[unsigned(key * MIX >> 32 & len(s.cache) - 1)]


@inline
def _recall(s: State, v: int, wants_label: bool) -> bool:
    """Give a node its key, and whether the cache has its answer."""
    node = s.nodes[v]
    if node.base >= 0:
        node.key = node.base + _place(s, s.contexts, v, v)[0]
    else:
        # The parent's key may be a small number like its label, so it is mixed before the two meet.
        key = (s.nodes[node.parent].key * MIX + (v << 32) + s.labels[node.parent]) * MIX
        node.key = key ^ key >> 31 | -1 << 63
    if node.base < 0 and not wants_label:
        return False
    entry = _entry(s, node.key)
    node.value, node.best = entry.value, entry.best
    return bool(entry.key == node.key and (entry.best >= 0 or entry.value >= node.budget))


@inline
def _remember(s: State, node: Any) -> None:
    """An optimum is worth more than a bound, since it spares a search for the labels."""
    if node.best >= 0 or node.base >= 0:
        entry = _entry(s, node.key)
        if node.best >= 0 or entry.best < 0:
            entry.key, entry.value, entry.best = node.key, node.value, node.best


@inline
def _find_residuals(s: State, v: int) -> None:
    r, start, sent = s.residuals, s.residuals.unary.first[v], 0.0
    for message in range(r.siblings[v], r.siblings[v + 1]):
        sent += r.values[unsigned(r.offsets[message] + _place(s, r.scopes, message, v)[0])]
    for label in range(s.sizes[v]):
        s.untried[unsigned(start + label)] = r.unary.items[unsigned(start + label)] - sent if sent < np.inf else np.inf
    for i in range(r.buckets.first[v], r.buckets.first[v + 1]):
        table = r.buckets.items[unsigned(i)]
        place, stride = _place(s, r.scopes, table, v)
        for label in range(s.sizes[v]):
            s.untried[unsigned(start + label)] += r.values[unsigned(r.offsets[table] + place + label * stride)]
        s.tally[0].work += s.sizes[v]


@inline
def _next_label(s: State, v: int) -> bool:
    """Note how the present label has fared, and go on to the cheapest of the others if it is within the budget."""
    node, start, best = s.nodes[v], s.residuals.unary.first[v], 0
    if node.paid < node.budget:
        node.value, node.best, node.budget = node.paid, s.labels[v], node.paid - s.tally[0].slack
    for label in range(1, s.sizes[v]):
        best = label if s.untried[unsigned(start + label)] < s.untried[unsigned(start + best)] else best
    residual = s.untried[unsigned(start + best)]
    if node.best < 0:
        node.value = min(node.value, node.paid, residual if residual >= node.budget else np.inf)
    s.labels[v], node.paid, node.next, s.untried[unsigned(start + best)] = best, residual, node.child, np.inf
    s.tally[0].work += 20 + s.sizes[v]
    return bool(residual < node.budget)


@kernel
def _search(s: State, last: int, stop: int) -> bool:
    """Search the subtree of each variable from `top` down to `last`, and give it its best label.

    `at` is the node in hand, or -1 - that node if it has not been entered.
    """
    tally = s.tally[0]
    while tally.top >= last and tally.work < stop:
        v = max(tally.at, -1 - tally.at)
        node, is_done = s.nodes[v], False
        if tally.at < 0:
            parent = s.nodes[node.parent]
            node.budget = tally.budget if v == tally.top else parent.budget - parent.paid
            tally.at, s.labels[v] = v, 0
            is_done = _recall(s, v, v == tally.top)
            if not is_done:
                _find_residuals(s, v)
                node.value, node.paid, node.best = np.inf, np.inf, -1
        elif node.paid < node.budget and node.next >= 0:
            tally.at, node.next = -1 - node.next, s.nodes[node.next].sibling
        elif not _next_label(s, v):
            _remember(s, node)
            is_done = True
        if is_done and v == tally.top:
            s.labels[v], tally.top, tally.at = min(max(node.best, 0), s.sizes[v] - 1), v - 1, -v
        elif is_done:
            s.nodes[node.parent].paid += node.value
            tally.at = node.parent
    return bool(tally.top < last)


@kernel
def _link(nodes: Any, weights: Array) -> None:
    """List the children that have split buckets below them, with the one that has most at the end."""
    for v in range(len(weights) - 1):
        node, parent = nodes[v], nodes[nodes[v].parent]
        if weights[v]:
            weights[node.parent] += weights[v]
            if parent.child >= 0 and weights[v] > weights[parent.next]:
                nodes[parent.next].sibling, parent.next = v, v
            else:
                node.sibling, parent.next, parent.child = parent.child, parent.next if parent.child >= 0 else v, v


def _nodes(tree: Tree, residuals: Residuals) -> Any:
    sizes, (first, members) = np.diff(tree.tables.unary.first), tree.contexts
    count, narrow, owner = len(sizes), len(first) - 1, owners(first)
    nodes, parents, labellings = np.zeros(count + 2, NODE), np.full(narrow, count), np.ones(narrow, np.int64)
    np.minimum.at(parents, owner, members)
    np.multiply.at(labellings, owner, sizes[members])
    nodes["parent"], nodes["child"], nodes["sibling"], nodes["base"] = np.arange(count + 2) + 1, -1, -1, -1
    # A context that is its parent's and the parent itself never comes up twice.
    lengths = np.append(np.diff(first), np.full(count + 1 - narrow, count))
    nodes["parent"][:narrow] = parents
    nodes["base"][:narrow] = np.where(lengths[:narrow] <= lengths[parents], 1 + starts(labellings)[:-1], -1)
    _link(nodes, np.append(np.diff(residuals.siblings) - 1, 0))
    return nodes


class AndOr:
    """Searches of one tree that share a cache of `slots` entries, a power of two. Each may be `loss` too high."""

    def __init__(self, tree: Tree, residuals: Residuals, slots: int, loss: float) -> None:
        (first, costs), count = residuals.unary, len(tree.variables)
        rooted = residuals._replace(
            unary=Lists(np.append(first, first[-1] + 1), np.append(costs, 0)),
            buckets=Lists(np.append(residuals.buckets.first, residuals.buckets.first[-1]), residuals.buckets.items),
            siblings=np.append(residuals.siblings, residuals.siblings[-1]),
        )
        cache, tally, sizes = np.zeros(slots, ENTRY), np.zeros(1, TALLY), np.diff(rooted.unary.first)
        cache["best"], tally["slack"] = -1, loss // (count + 1)
        nodes, labels = _nodes(tree, residuals), np.zeros(count + 2, np.int64)
        self._state = State(rooted, tree.contexts, sizes, nodes, labels, rooted.unary.items.copy(), cache, tally)
        self._variables, self.loss = tree.variables, loss

    @property
    def work(self) -> int:
        """About the time that all searches have taken, in visits to a table entry."""
        return int(self._state.tally["work"][0])

    def least(self, budget: float) -> Generator[None, None, float]:
        """The least sum of residuals if that is below the budget, and else a bound that is at least the budget."""
        root = len(self._variables)
        yield from _run(self._state, budget, root)
        return float(self._state.nodes["value"][root])

    def choices(self, budget: float) -> Generator[None, None, Array]:
        """The best labelling, which must be within the budget, by the variables' former numbers."""
        yield from _run(self._state, budget, 0)
        return self._labelling()

    def guess(self) -> Generator[None, None, Array]:
        """The labelling in which each variable has its least residual, given its ancestors."""
        nodes, cache = self._state.nodes.copy(), self._state.cache[:1].copy()
        nodes["child"], cache["key"] = -1, 0
        yield from _run(self._state._replace(nodes=nodes, cache=cache), np.inf, 0)
        return self._labelling()

    def _labelling(self) -> Array:
        choices = np.empty_like(self._variables)
        choices[self._variables] = self._state.labels[: len(choices)]
        return choices


def _run(state: State, budget: float, last: int) -> Generator[None, None, None]:
    tally, root = state.tally, len(state.sizes) - 1
    tally["budget"], tally["top"], tally["at"] = budget, root, -1 - root
    while not _search(state, last, int(tally["work"][0]) + BUDGET):
        yield
