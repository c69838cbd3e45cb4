"""The costs of a `BinaryProblem` as an `Ising` function F of integers, with E >= floor + unit * F / 2.

Integers of moderate size go in as they are. Otherwise each term loses its least entry, is clamped to a ceiling,
and is rounded down to a multiple of a power of two. The ceiling is more than twice what some labelling costs above
the floor. That changes neither the optima nor the roof dual, whose solutions are multiples of one half, and it is how
inf is absorbed.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from minergy._arrays import INT64_MAX, Array, Number, exact_sum, for_kernel, integer_type
from minergy._jit import kernel, signed, unsigned
from minergy._survey import EVERYWHERE
from minergy.flow.fixed_point import DOWN, FixedPoint, finest_shift, fixed_format, in_units
from minergy.model.binary import UNDECIDED, BinaryForm
from minergy.model.costs import add_up, weigh
from minergy.solvers.common import ROUNDING, largest_cost
from minergy.solvers.qpbo.binary_problem import BinaryProblem
from minergy.solvers.qpbo.ising import Ising, add_wide, merged, wide_value
from minergy.solvers.qpbo.reduction import Factors, growth, reduce_factors
from minergy.topology import Graph, Grid, Topology
from minergy.topology.accessors import edge_runs, ends


class Encoding(NamedTuple):
    """F, and how its values relate to energies.

    Attributes
    ----------
    floor : the sum of the terms' least entries.
    floor_size : the sum of their magnitudes if `floor` was rounded, else 0.
    shift : the unit is 2**-shift.
    error : how much rounding can have taken from an energy.
    smallest, largest : the smallest positive entry and the largest, after clamping.
    """

    form: Ising
    floor: Number = 0
    floor_size: float = 0
    shift: int = 0
    error: float = 0
    smallest: float = 0
    largest: float = 0

    def above_floor(self, value: int) -> float:
        """A value of F, in the model's units."""
        return math.ldexp(value, -self.shift - 1)

    def bound(self, value: int) -> Number:
        """A lower bound on the energy from one on F."""
        if not self.error and not self.floor_size:
            return int(self.floor) - (-value // 2)
        rest = self.above_floor(value)
        return self.floor + rest - ROUNDING * (self.floor_size + abs(rest) + abs(self.floor))


def encode(problem: BinaryProblem, ceiling: float = math.inf, spare_bits: int = 0) -> Encoding:
    """F for a problem, with `spare_bits` of room for sums of its coefficients."""
    topology, factors = problem.model.topology, problem.factors
    real = for_kernel(topology.edge_mask()).reshape(-1).view(np.uint8) if isinstance(topology, Grid) else EVERYWHERE
    # No coefficient of F is more than `load` times the largest entry of a term.
    load = 8 * (topology.degree + 1)
    for sites, _ in factors:
        load += 4 * growth(sites.shape[1]) * int(np.unique(sites, return_counts=True)[1].max(initial=1))
    costs = problem.costs
    arrays = costs.unary, costs.tables, costs.weights, *(group.tables for group in factors)
    if all(x.dtype.kind != "f" for x in arrays) and (largest := int(largest_cost(problem.model)) * load) < 2**61:
        return Encoding(_ising(problem, real, np.promote_types(integer_type(largest), np.int32)))
    # The engine needs room for the largest coupling times the largest degree, which the added variables raise.
    added = sum(len(sites) * growth(sites.shape[1]) for sites, _ in factors)
    lost_bits = (load * (min(load, added) if factors else 1)).bit_length()
    return _quantised(problem, real, ceiling, 60 - spare_bits - lost_bits)


def _quantised(problem: BinaryProblem, real: Array, ceiling: float, bits: int) -> Encoding:
    """F from entries that are rounded down to so many bits."""
    model = problem.model
    parts = [_Terms(problem.costs.unary, EVERYWHERE), _Terms(_weighted_tables(problem), real)]
    parts += [_Terms(group.tables, EVERYWHERE) for group in problem.factors]
    top = max(part.widest for part in parts)
    if any(part.infinite for part in parts):
        top = 4 * sum(part.total for part in parts) or 1.0
    top = min(top, ceiling, 2.0**1000)
    shift = finest_shift(top, 2**bits) if bits >= 0 else finest_shift(top, 1) + bits
    exact = model.integral and shift >= 0 and top < 2**53
    if exact:
        shift, top = 0, math.ceil(top)

    unary, tables, *others = (part.in_units(top, fixed_format(shift, INT64_MAX, DOWN)) for part in parts)
    factors = [Factors(group.sites, table) for group, table in zip(problem.factors, others, strict=True)]
    rounded = BinaryProblem(model, BinaryForm(unary, tables, np.ones(1, np.int64), problem.costs.decided), factors)
    floor_size, terms = sum(part.floor_size for part in parts), sum(len(part.costs) for part in parts)
    is_whole = model.integral and floor_size < 2**53  # a float among the floors must not round a huge integer
    return Encoding(
        _ising(rounded, real, np.dtype(np.int64)),
        floor=add_up(int(part.floor) if is_whole else part.floor for part in parts),
        floor_size=0 if is_whole else floor_size,
        shift=shift,
        error=0 if exact or not top else terms * max(2.0**-shift, top * 2.0**-60),
        smallest=min(top, *(part.finest for part in parts)),
        largest=top,
    )


def _weighted_tables(problem: BinaryProblem) -> Array:
    """(slots, 4)."""
    model, tables, weights = problem.model, problem.costs.tables, problem.costs.weights[:, None]
    if weights.size != 1 or weights[0] != 1:
        if model.weights_extent.infinite or model.pairwise_extent.infinite or weights.dtype.kind != "f":
            tables = weigh(weights, tables)
        else:
            with np.errstate(invalid="ignore", over="ignore"):  # slots that are no edge may hold anything
                tables = np.multiply(weights, tables, dtype=np.float64)
    return np.broadcast_to(tables, (math.prod(model.topology.edge_shape), 4))


class _Terms:
    """Terms of one size, one to a row. Rows at which `real` is 0 are ignored.

    Attributes
    ----------
    least, floor, floor_size : each row's least entry, their sum, and the sum of their magnitudes.
    finest, widest, total : the smallest and largest finite distance from a row's least, and the sum of the largest.
    """

    def __init__(self, costs: Array, real: Array) -> None:
        self.floor: Number = 0
        if costs.dtype == object and real.size:  # slots that are no edge may hold anything
            costs = np.where(real[:, None] != 0, costs, 0)
        if costs.dtype.kind != "f":  # the least entries must go before floats round the rest
            least = costs.min(axis=1).astype(np.int64)
            self.floor, costs = exact_sum(least[real != 0] if real.size else least), costs - least[:, None]
        self.costs, self.real, self.least = for_kernel(costs, np.float64), real, np.zeros(len(costs))
        self.finest, self.widest, self.total, self.infinite = _ranges(self.costs, real, self.least)
        self.floor_size = float(np.abs(self.least).sum())
        if self.floor_size:
            self.floor = float(self.least.sum())

    def in_units(self, top: float, form: FixedPoint) -> Array:
        """Each entry's distance from its row's least, clamped to `top`."""
        out = np.zeros(self.costs.shape, np.int64)
        _round_down(self.costs, self.real, self.least, float(top), form, out)
        return out


@kernel
def _ranges(costs: Array, real: Array, least: Array) -> tuple[float, float, float, bool]:
    finest, widest, total, infinite = np.inf, 0.0, 0.0, False
    for i in range(len(costs)):
        if real.size == 0 or real[i]:
            low, high = np.inf, -np.inf
            for j in range(costs.shape[1]):
                cost = costs[i, j]
                infinite |= cost == np.inf
                low, high = min(low, cost), max(high, cost if cost < np.inf else high)
            if low < np.inf:
                least[i], widest, total = low, max(widest, high - low), total + (high - low)
                for j in range(costs.shape[1]):
                    finest = min(finest, costs[i, j] - low if costs[i, j] > low else finest)
    return finest, widest, total, infinite


@kernel
def _round_down(costs: Array, real: Array, least: Array, top: float, form: FixedPoint, out: Array) -> None:
    for i in range(len(costs)):
        if real.size == 0 or real[i]:
            for j in range(costs.shape[1]):
                out[i, j] = in_units(form, min(costs[i, j] - least[i], top))


def _ising(problem: BinaryProblem, real: Array, wide: np.dtype[np.generic]) -> Ising:
    """Twice the energy of a problem whose costs are integers."""
    topology, fixed = problem.model.topology, problem.costs.decided
    field = np.subtract(problem.costs.unary[:, 1], problem.costs.unary[:, 0], dtype=wide, casting="unsafe")
    field *= 2
    coupling, weights = np.zeros(math.prod(topology.edge_shape), wide), for_kernel(problem.costs.weights, wide)
    tables = for_kernel(
        problem.costs.tables, np.int32 if np.can_cast(problem.costs.tables.dtype, np.int32) else np.int64
    )
    constant = 2 * int(exact_sum(problem.costs.unary[:, 0]))
    for edges, count in edge_runs(topology):
        constant += 2 * wide_value(_split_tables(edges, count, real, tables.reshape(-1), weights, field, coupling))
    if not problem.factors:
        if isinstance(topology, Graph):
            return merged(Ising(topology, field, coupling, constant, fixed))
        if _is_simple(topology):
            return Ising(topology, field, coupling, constant, fixed)
    # Added variables need a graph, and so do parallel edges, which must be merged.
    slots, tails, heads = topology.edge_list()
    extra = reduce_factors(problem.factors, topology.size)
    added = len(extra.linear) - topology.size
    field = np.pad(field, (0, added)) + 2 * extra.linear
    np.add.at(field, extra.pairs, extra.products[:, None])  # 2 x y = x + y - [x != y]
    form = Ising(
        Graph(len(field), np.concatenate([np.stack([tails, heads], axis=1), extra.pairs])),
        field,
        np.concatenate([coupling[slots], -extra.products]),
        constant + 2 * extra.constant,
        None if fixed is None else np.pad(fixed, (0, added), constant_values=UNDECIDED),
    )
    return merged(form)


def _is_simple(grid: Topology) -> bool:
    """Whether no two offsets join the same sites."""
    assert isinstance(grid, Grid)
    return len({tuple(o) for o in (*grid.offsets.tolist(), *(-grid.offsets).tolist())}) == grid.degree


@kernel
def _split_tables(
    edges: Any, count: int, real: Array, tables: Array, weights: Array, field: Array, coupling: Array
) -> tuple[int, int]:
    """Twice each table is twice its first entry, a field at either end, and a coupling. Sums the first entries."""
    gained, table_stride, weight_stride = (0, 0), 4 * (len(tables) > 4), int(len(weights) > 1)
    for i in range(count):
        slot = edges.slot + i
        if real.size and not real[unsigned(slot)]:
            continue
        at, weight = slot * table_stride, signed(weights[unsigned(slot * weight_stride)])
        a, b = weight * tables[unsigned(at)], weight * tables[unsigned(at + 1)]
        c, d = weight * tables[unsigned(at + 2)], weight * tables[unsigned(at + 3)]
        p, q = ends(edges, i)
        field[p] += (d - a) + (c - b)
        field[q] += (d - a) - (c - b)
        coupling[unsigned(slot)] = 0 if p == q else (b + c) - (a + d)
        gained = add_wide(gained, a)
    return gained
