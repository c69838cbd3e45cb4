"""Small tools for writing solvers."""

import math
from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np

from minergy._arrays import Array, Number
from minergy.errors import InputError
from minergy.model import Factor, Model, Spread
from minergy.model.blocks import has_float_type
from minergy.model.factor_graph.domains import Domains
from minergy.solvers.trivial_bound import negative_costs

ROUNDING = 2.0**-46
"""The rounding of a sum of floats, as a share of the sum of their magnitudes."""


def check_count(value: Any, name: str, meaning: str = "", *, low: int = 0, high: float = math.inf) -> None:
    """Refuse an option that is not a whole number from `low` to `high`, both included."""
    if not (isinstance(value, Integral) and low <= int(value) <= high):
        wanted = f"a whole number from {low}" + (f" to {high}" if high < math.inf else "")
        raise InputError(f"{name} is {value!r}; it must be {meaning + ', ' if meaning else ''}{wanted}")


def largest_cost(model: Model) -> Number:
    """The magnitude of the largest finite cost of a site, edge or `Factor`: an int only if all have integer types."""
    factors = [term for term in model.terms if isinstance(term, Factor)]
    pairs = model.weights_extent.magnitude * model.pairwise_extent.magnitude
    largest = max(model.unary_extent.magnitude, pairs, *(factor.extent.magnitude for factor in factors))
    floating = not model.integral or has_float_type(model) or any(f.table.dtype.kind == "f" for f in factors)
    return float(largest) if floating else int(largest)


def is_negligible(error: float, model: Model, labels: Array, energy: Number) -> bool:
    """Whether a method that was rounded by at most so much may call these labels optimal.

    Where the costs that they pay cancel, the error may be as large as the rounding of their sum, and no larger.
    """
    return error <= model.precision * abs(energy) or error <= (paid_rounding(model, labels) or gain_rounding(model))


def paid_rounding(model: Model, labels: Array) -> float:
    """The rounding of the sum that labels pay."""
    return ROUNDING * sum(float(sizes.sum()) for sizes in paid_sizes(model, labels))


def paid_sizes(model: Model, labels: Array) -> Iterator[Array]:
    """The magnitudes of the costs that labels pay, some at a time. A site at -1 pays nothing, nor do its terms."""
    for costs in Domains(model.replace(fixed=model.masked(labels))).decided_costs():
        yield np.abs(costs, dtype=np.float64)


def gain_rounding(model: Model) -> float:
    """The measure for labels that pay nothing; inf if no cost is negative.

    Whatever beats them pays a negative cost. This is the rounding of the mildest, once for each term of the sum.
    """
    mildest = min((-float(some.max()) for some in negative_costs(model, mildest=True)), default=math.inf)
    return ROUNDING * mildest * (model.topology.size + math.prod(model.topology.edge_shape) or 1)


def hub_rounding(model: Model) -> float:
    """The share of its terms that the sum at a *hub*, a site with very many, can lose; 0 if there is no such site.

    Most methods add up a site's terms one by one before they choose their units, and every addition may round alike.
    """
    if model.integral:
        return 0.0
    sites = [term.sites for term in model.terms if isinstance(term, (Factor, Spread))]
    most = model.topology.degree + (int(np.bincount(np.concatenate(sites)).max(initial=0)) if sites else 0)
    return share if (share := 2.0**-52 * most) > ROUNDING else 0.0


def overflow_obstacle(model: Model, bits: int) -> str | None:
    """The obstacle for a method whose exact integers leave room for costs of so many bits."""
    if isinstance(largest := largest_cost(model), int) and largest >= 2**bits:
        return f"its integer costs reach 2**{bits} (use floats, or inf for a hard constraint)"
    return None
