"""Submodular tables over three or more sites, written as what a cut can hold.

A *literal* says that a site's label is at least some k. Differencing a table along each axis gives its coefficients
as a polynomial in literals: index k of an axis stands for that literal, and 0 for none. A *gadget* costs
c min(0, t - S), where S counts the true ones of some literals and c >= 0. That is the least of c w (t - S) over one
added bit w, so its pairs are submodular. A table *has a graph* here if gadgets leave only submodular pairs of it.

All submodular tables of three binary sites have one (Kolmogorov and Zabih, 2004). From four sites on, some have none
at all (Živný, Cohen and Jeavons, 2009), and a linear program looks for the weights.
"""

import math
from collections.abc import Generator
from functools import lru_cache, reduce
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from minergy._arrays import Array
from minergy.model.tables import ROUNDING

MOST_ENTRIES = 1024
"""In a table that goes to the linear program, which then takes about a second."""
_NEGLIGIBLE = 2.0**-36  # of a table's largest coefficient


class Gadgets(NamedTuple):
    """The gadgets for tables of one shape, one in each row.

    Attributes
    ----------
    levels : the k of the literal on each axis, or 0 for none.
    multiples : how often S counts each literal.
    thresholds : t.
    """

    levels: Array
    multiples: Array
    thresholds: Array


class Decomposition(NamedTuple):
    """Table `owner[i]` has row i of `gadgets` with weight `weights[i]`. What remains of it is in `coefficients`.

    Of those, only the ones of at most two literals are other than 0. No table's values are off by more than its
    entry of `errors`.
    """

    owner: Array
    gadgets: Gadgets
    weights: Array
    coefficients: Array
    errors: Array


def are_submodular(tables: Array) -> Array:
    """Whether each of (count, *shape) tables passes on every two axes, in the blocks that hold no inf."""
    passed = np.ones(len(tables), bool)
    for axes in combinations(range(1, tables.ndim), 2):
        planes = np.moveaxis(tables, axes, (1, 2))
        a, b, c, d = planes[:, :-1, :-1], planes[:, :-1, 1:], planes[:, 1:, :-1], planes[:, 1:, 1:]
        with np.errstate(invalid="ignore"):
            frustrated = (b + c) - (a + d) < -ROUNDING * np.maximum(abs(a), abs(d))
        passed &= ~frustrated.any(axis=tuple(range(1, tables.ndim)))
    return passed


def decompose(tables: Array) -> Generator[None, None, Decomposition | int]:
    """The graphs of (count, *shape) float tables, or the number of one that has none. Entries of inf are ignored."""
    shape, hard = tables.shape[1:], (tables == np.inf).reshape(len(tables), -1)
    least = tables.min(axis=tuple(range(1, tables.ndim)), keepdims=True)
    filled = np.where(tables < np.inf, tables, np.where(least < np.inf, least, 0))
    given, degrees = _coefficients(filled).reshape(len(tables), -1), _degrees(shape)
    gadgets, columns = _catalogue(shape)
    # Costs of single labels need no gadget. However large, they matter only where they bring rounding into the rest.
    rounds = (given % 1).any(axis=1, keepdims=True) | (abs(given).sum(axis=1, keepdims=True) >= 2**52)
    scales = abs(given).max(axis=1, where=rounds | (degrees > 1), initial=0)

    def are_left_over(rest: Array) -> Array:
        return np.asarray(np.where(degrees > 2, abs(rest), rest * (degrees == 2)))

    owner, kind, weights = _one_for_each_monomial(given, shape)
    rest = given - _summed(columns, owner, kind, weights, len(tables))
    unsolved = are_left_over(rest).max(axis=1) > _NEGLIGIBLE * scales
    parts, solved = [tuple(part[~unsolved[owner]] for part in (owner, kind, weights))], {}
    for table in np.flatnonzero(unsolved).tolist():
        # Tables that are multiples of each other, as under weights by contrast, share one linear program.
        scaled = given[table] / scales[table]
        key = np.rint(scaled[degrees > 1] * 2**44).astype(np.int64).tobytes(), hard[table].tobytes()
        if key not in solved:
            solved[key] = _by_linear_program(scaled, np.flatnonzero(hard[table]), shape)
            yield
        if (found := solved[key]) is None:
            return int(table)
        values = found[0] * scales[table]
        values = np.where(abs(values - np.rint(values)) < 2.0**-44 * scales[table], np.rint(values), values)
        all_weights, fillings = np.split(values, [columns.shape[0]])
        given[table] += found[1] @ fillings
        used = np.flatnonzero(all_weights)
        parts.append((np.full(len(used), table), used, all_weights[used]))
    owner, kind, weights = map(np.concatenate, zip(*parts, strict=True))
    rest = given - _summed(columns, owner, kind, weights, len(tables))
    left_over = np.maximum(are_left_over(rest), 0)
    rest = np.where(left_over > 0, 0, rest)
    size = abs(given).sum(axis=1) + np.bincount(owner, weights, len(tables)) * len(shape) ** 2
    is_whole = ~(given % 1).any(axis=1) & (np.bincount(owner, weights % 1, len(tables)) == 0) & (size < 2**52)
    errors = left_over.sum(axis=1) + np.where(is_whole, 0, 2.0**-50 * len(shape) * size)
    chosen = Gadgets(*(part[kind] for part in gadgets))
    return Decomposition(owner, chosen, weights, rest.reshape(tables.shape), errors)


def _coefficients(tables: Array) -> Array:
    for axis in range(1, tables.ndim):
        tables = np.diff(tables, axis=axis, prepend=0)
    return tables


def _degrees(shape: tuple[int, ...]) -> Array:
    """The number of literals in each flat monomial."""
    return np.asarray(np.count_nonzero(np.indices(shape), axis=0)).ravel()


def _forms(degree: int, all_of_them: bool) -> list[tuple[tuple[int, ...], int]]:
    """The multiples and threshold of each gadget on so many literals. First come "all are true" and "some is"."""
    ones = (1,) * degree
    forms = [(ones, degree - 1), (ones, 1)]
    if all_of_them:
        forms += [(ones, threshold) for threshold in range(2, degree - 1)]
    if all_of_them and degree == 4:
        forms += [((*ones[:i], 2, *ones[i + 1 :]), threshold) for i in range(4) for threshold in (2, 3)]
    return forms


@lru_cache(16)
def _catalogue(shape: tuple[int, ...]) -> tuple[Gadgets, Any]:
    """All gadgets, and their flat coefficients as the rows of a sparse matrix.

    They come by degree, then by form, and then in the order of the monomials that have their literals.
    """
    from scipy.sparse import csr_array

    size, degrees, places = math.prod(shape), _degrees(shape), np.argwhere(np.ones(shape))
    strides = np.array([math.prod(shape[axis + 1 :]) for axis in range(len(shape))])
    described, entries, count = [(places[:0], places[:0], degrees[:0])], [(degrees[:0],) * 3], 0
    for degree in range(3, len(shape) + 1):
        levels, cube = places[degrees == degree], np.indices((2,) * degree).reshape(degree, -1)
        subsets = (levels * strides)[levels > 0].reshape(-1, degree) @ cube
        for multiples, threshold in _forms(degree, size <= MOST_ENTRIES):
            values = np.minimum(threshold - np.array(multiples) @ cube, 0)
            values = _coefficients(values.reshape(1, *(2,) * degree)).ravel()
            used, counted = np.flatnonzero(values), np.zeros_like(levels)
            counted[levels > 0] = np.tile(multiples, len(levels))
            described.append((levels, counted, np.full(len(levels), threshold)))
            rows = np.arange(count, count := count + len(levels)).repeat(len(used))
            entries.append((np.tile(values[used], len(levels)), rows, subsets[:, used].ravel()))
    values, rows, monomials = map(np.concatenate, zip(*entries, strict=True))
    gadgets = Gadgets(*map(np.concatenate, zip(*described, strict=True)))
    return gadgets, csr_array((values.astype(float), (rows, monomials)), (count, size))


def _summed(columns: Any, owner: Array, kind: Array, weights: Array, count: int) -> Array:
    """The flat coefficients of each table's gadgets."""
    from scipy.sparse import csr_array

    return np.asarray((csr_array((weights, (owner, kind)), (count, columns.shape[0])) @ columns).toarray())


def _one_for_each_monomial(given: Array, shape: tuple[int, ...]) -> tuple[Array, Array, Array]:
    """The owner, row and weight of gadgets that remove all cubic monomials, and the negative ones of higher degree."""
    degrees, first = _degrees(shape), 0
    parts = [(degrees[:0], degrees[:0], np.empty(0))]
    for degree in range(3, len(shape) + 1):
        monomials = given[:, degrees == degree]
        owner, place = np.nonzero(monomials if degree == 3 else monomials < 0)
        values = monomials[owner, place]
        parts.append((owner, first + place + (values > 0) * monomials.shape[1], abs(values)))
        first += monomials.shape[1] * len(_forms(degree, given.shape[1] <= MOST_ENTRIES))
    owner, kind, weights = map(np.concatenate, zip(*parts, strict=True))
    return owner, kind, weights


def _by_linear_program(given: Array, hard: Array, shape: tuple[int, ...]) -> tuple[Array, Any] | None:
    """The weight of every gadget and then what to add to each `hard` entry, and the coefficients of those entries."""
    if len(given) > MOST_ENTRIES:
        return None
    from scipy.optimize import linprog
    from scipy.sparse import csr_array, hstack, kron

    degrees, columns = _degrees(shape), _catalogue(shape)[1].T
    differences = (csr_array(np.eye(length) - np.eye(length, k=-1)) for length in shape)
    changes = reduce(kron, differences).tocsc()[:, hard]
    matrix = hstack([columns, -changes, changes]).tocsr()
    high, pairs = np.flatnonzero(degrees > 2), np.flatnonzero(degrees == 2)
    constraints = -matrix[pairs], -given[pairs], matrix[high], given[high]
    for tolerance in (1e-10, 1e-7):  # small costs beside huge ones can be too near the first to be seen clearly
        options = {"primal_feasibility_tolerance": tolerance}
        if not (found := linprog(np.ones(matrix.shape[1]), *constraints, method="highs-ds", options=options)).status:
            break
    else:
        return None
    weights, rises, falls = np.split(np.maximum(found.x, 0), [columns.shape[1], columns.shape[1] + len(hard)])
    return np.r_[weights, rises - falls], changes
