"""Codes for *twins*: labels of a site that no table tells apart, as where couplings between bits are sparse or equal.

The tables fit however twins share out their codes, so the unary must decide. Backtracking finds an order in which it is
a ferromagnet, given which of the site's bits are flipped. Bits that edges join flip together, as one *group*, so the
sites then constrain the groups' flips, and a second search satisfies them all.
"""

import math
from collections.abc import Generator
from typing import Literal, NamedTuple

import numpy as np

from minergy._arrays import Array
from minergy._jit import inline, kernel
from minergy._run import Run
from minergy.errors import InfeasibleError
from minergy.model import Factor, Model
from minergy.solvers.base import Job
from minergy.solvers.incumbent import best_of
from minergy.solvers.search.lns import Lns
from minergy.topology import Graph

NONE, FOUND, GAVE_UP = range(3)
_TRIALS = 2**26  # labels tried for one site and one choice of flips; about a third of a second
_MOST_GIVEN_UP = 4


class Twins(NamedTuple):
    """Some sites, with their labels in an order of codes that the tables accept.

    Attributes
    ----------
    unary, signatures : (n, 2**q). Twins have signatures within `close` of each other.
    slack : (n,), how far rounding can have moved a second difference of each unary.
    groups : (n, q), the group of each bit, or -1 if nothing couples it to another site.
    """

    unary: Array
    signatures: Array
    close: float
    slack: Array
    groups: Array


class Untied(NamedTuple):
    """The groups to flip, and for each site the present place of the label that gets each code."""

    flipped: Array
    order: Array


@inline
def _bend(unary: Array, chosen: Array, code: int, a: int, b: int) -> float:
    """The second difference along the bits a and b, which the code has."""
    costs = unary[chosen[code]] + unary[chosen[code ^ a ^ b]]
    return float(costs - unary[chosen[code ^ a]] - unary[chosen[code ^ b]])


@inline
def _keeps_a_ferromagnet(unary: Array, chosen: Array, code: int, slack: float) -> bool:
    """Given that all lower codes do: two bits must attract, and alike whatever the higher bits are."""
    a = code & -code
    b = (code ^ a) & -(code ^ a)
    if b == 0:
        return True
    if code == a | b:
        return _bend(unary, chosen, code, a, b) <= slack
    return abs(_bend(unary, chosen, code, a, b) - _bend(unary, chosen, a | b, a, b)) <= 2 * slack


@inline
def _is_in_turn(unary: Array, signatures: Array, close: float, chosen: Array, code: int) -> bool:
    """Two bits that the tables treat alike can be exchanged, so only the order of rising costs need be tried."""
    bit, in_turn = code >> 1 if code & (code - 1) == 0 else 0, True
    while bit:
        are_alike = abs(signatures[chosen[bit]] - signatures[chosen[code]]) <= close
        bit, in_turn = bit >> 1, in_turn and not (are_alike and unary[chosen[bit]] > unary[chosen[code]])
    return in_turn


@inline
def _backtrack(
    unary: Array, signatures: Array, close: float, slack: float, flips: int, chosen: Array, used: Array
) -> tuple[int, int]:
    """Give each code in turn a label that is a twin of the one at code ^ flips. Returns the outcome and the trials."""
    count, code, trials = len(unary), 0, 0
    for label in range(count):
        chosen[label], used[label] = -1, False
    while 0 <= code < count and trials < _TRIALS:
        last, fits = chosen[code], False
        if last >= 0:
            used[last] = False
        while not fits and chosen[code] + 1 < count:
            chosen[code] += 1
            label, trials = chosen[code], trials + 1
            is_free = not used[label] and abs(signatures[label] - signatures[code ^ flips]) <= close
            is_new = last < 0 or unary[label] != unary[last]  # a twin of equal cost would fail in the same way
            fits = is_free and is_new and _keeps_a_ferromagnet(unary, chosen, code, slack)
            fits = fits and _is_in_turn(unary, signatures, close, chosen, code)
        if fits:
            used[chosen[code]] = True
        else:
            chosen[code] = -1
        code += 1 if fits else -1
    return FOUND if code == count else NONE if code < 0 else GAVE_UP, trials


@kernel
def _find_orders(twins: Twins, sites: Array, flips: Array, orders: Array, outcomes: Array, used: Array, i: int) -> int:
    """Search for some of the sites from the i-th on, and return where to go on."""
    spent = 0
    while i < len(sites) and spent < _TRIALS:
        p = sites[i]
        outcomes[i], trials = _backtrack(
            twins.unary[p], twins.signatures[p], twins.close, twins.slack[p], flips[i], orders[i], used
        )
        i, spent = i + 1, spent + trials
    return i


def _orders(twins: Twins, sites: Array, flips: Array) -> Generator[None, None, tuple[Array, Array]]:
    """For each pair of a site and its flips, the outcome of the search and the order found."""
    count, done, given_up = twins.unary.shape[1], 0, 0
    outcomes, orders = np.full(len(sites), GAVE_UP, np.int8), np.empty((len(sites), count), np.int32)
    while done < len(sites) and given_up < _MOST_GIVEN_UP:
        done = _find_orders(twins, sites, flips, orders, outcomes, np.empty(count, bool), done)
        given_up += outcomes[done - 1] == GAVE_UP
        yield
    return outcomes, orders


def untie(twins: Twins, run: Run) -> Generator[None, None, Untied | Literal["no", "unknown"]]:
    """Flips and orders that make all these unaries ferromagnets; "no" if there are none."""
    sites, bits = twins.groups.shape
    outcomes, orders = yield from _orders(twins, np.arange(sites), np.zeros(sites, np.int64))
    if (outcomes == FOUND).all():
        return Untied(np.empty(0, np.int64), orders)

    # Try each site with all flips that keep its groups whole. Flipping an uncoupled bit only exchanges twins.
    patterns, groups = np.arange(2**bits)[:, None] >> np.arange(bits) & 1, twins.groups
    first = (groups[:, :, None] == groups[:, None]).argmax(axis=2)
    is_whole = ((patterns[:, first] == patterns[:, None]) & ((groups >= 0) | (patterns[:, None] == 0))).all(axis=2).T
    site, flips = (np.array(index, np.int64) for index in np.nonzero(is_whole))
    outcomes, _ = yield from _orders(twins, site, flips)
    allowed, failure = np.zeros(is_whole.shape, bool), "unknown" if (outcomes == GAVE_UP).any() else "no"
    allowed[site, flips] = outcomes == FOUND
    flipped = (yield from _flips_of_groups(groups, allowed, is_whole, run)) if allowed.any(axis=1).all() else "no"
    if isinstance(flipped, str):
        return "no" if flipped == failure == "no" else "unknown"
    outcomes, orders = yield from _orders(twins, np.arange(sites), np.isin(groups, flipped) @ (1 << np.arange(bits)))
    return Untied(flipped, orders) if (outcomes == FOUND).all() else "unknown"


def _flips_of_groups(groups: Array, allowed: Array, is_whole: Array, run: Run) -> Generator[None, None, Array | str]:
    """The groups to flip so that each site gets one of its `allowed` choices; else "no" or "unknown"."""
    binding = np.flatnonzero((allowed != is_whole).any(axis=1))
    names, factors = np.unique(groups[binding]), []
    for p in binding:
        own = np.unique(groups[p][groups[p] >= 0])
        masks = (groups[p] == own[:, None]) @ (1 << np.arange(groups.shape[1]))
        choices = np.tensordot(masks, np.indices((2,) * len(own)), 1)
        factors.append(Factor(np.searchsorted(names, own), np.where(allowed[p][choices], 0, np.inf)))
        if len(factors) % 1024 == 0:
            yield
    model = Model(Graph(len(names), []), np.zeros((len(names), 2)), terms=factors).trusted()
    try:
        best = yield from best_of(model, Lns(bounded=False).steps(model, Job(None, 0, run)))
    except InfeasibleError:
        return "no"
    if best.labels is None or best.energy == math.inf:
        return "no" if best.bound == math.inf else "unknown"
    return np.asarray(names[best.labels == 1])
