"""Costs of very different sizes, such as 1e18 for "must" beside ordinary ones, which 64 bits cannot hold together.

If the huge costs are multiples of a step that outweighs all small ones together, then the best clustering disobeys the
fewest steps, and among those it pays the least small costs. Any other such step gives the same order, so a short one
stands in for the true one.
"""

import math
from typing import NamedTuple

import numpy as np

from minergy._arrays import Array, Number

FAR_ABOVE = 2.0**20
"""Costs that are this many times the sum of all smaller ones would leave those too few bits."""
FINEST = 2.0**-36
"""Huge floats without a common step are rounded down to this share of their sum."""


class Scale(NamedTuple):
    """A true step, the one that stands in for it, and the sum of what rounding to whole steps has taken off."""

    true: Number = 0
    short: Number = 1
    rest: Number = 0

    def widened(self, gap: Number) -> Number:
        """How far above the optimum a clustering can truly be, if it is `gap` above it with the short step."""
        # The small costs, at most a quarter of a short step, may hide part of the difference in steps.
        return gap + self.rest + self.true * ((4 * gap + self.short) // (4 * self.short))


def gaps(sizes: Array, least: float) -> list[float]:
    """Powers of two, of which each lies far above the sum of all finite sizes below it. At most three are given."""
    if sizes.max(initial=0) <= FAR_ABOVE * least:
        return []
    sums = np.bincount(sizes.view(np.int64) >> 52, sizes)[:2047]  # by the exponent's bits, of which inf has all
    used = np.flatnonzero(sums)
    powers = np.ldexp(1.0, used[1:] - 1023)
    return list(powers[powers / FAR_ABOVE > np.cumsum(sums[used[:-1]])][-3:])


def shortened(costs: Array, sizes: Array, thresholds: list[float]) -> tuple[Array, Scale]:
    """Finite costs with a short step for those above the highest gap that any passes. `sizes` are their magnitudes."""
    if not (threshold := max((gap for gap in thresholds if gap <= sizes.max()), default=0)):
        return costs, Scale()
    is_huge = sizes >= threshold
    huge, short = np.abs(costs[is_huge]), 4 * np.abs(costs[~is_huge]).sum().item()
    if costs.dtype.kind == "f":
        shift = 62 - math.frexp(huge.max())[1]
        common = math.ldexp(np.gcd.reduce(np.ldexp(huge, shift).astype(np.int64)), -shift)
        true = max(common, FINEST * float(huge.sum()))
    else:
        true = int(np.gcd.reduce(huge))
    if true <= short:
        return costs, Scale()
    counts, rests = np.divmod(huge, true)
    costs = costs.copy()
    costs[is_huge] = np.sign(costs[is_huge]) * counts * short
    return costs, Scale(true, short, rests.sum().item())
