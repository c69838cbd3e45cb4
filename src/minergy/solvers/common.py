"""Small tools for writing solvers."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from minergy._arrays import Array, Number
from minergy.errors import InputError
from minergy.model import Factor, Model
from minergy.model.blocks import has_float_type
from minergy.model.factor_graph.domains import Domains
from minergy.solvers.trivial_bound import negative_costs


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
    """Whether a method that was rounded by so much may call these labels optimal.

    Where the costs that they pay cancel, the precision is a share of those. A huge negative cost that they do not pay
    is no excuse, although it has swamped the sums. Labels that pay nothing are measured by `small_gains`.
    """
    if error <= model.precision * abs(energy):
        return True
    costs = Domains(model.replace(fixed=model.masked(labels))).decided_costs()
    paid = sum(float(np.abs(some, dtype=np.float64).sum()) for some in costs)
    return error <= model.precision * (paid or small_gains(model))


def small_gains(model: Model) -> float:
    """The scale of what could beat an energy of 0: all negative costs, each counted as a small one; inf without any."""
    gains = [(some.size, -float(np.quantile(some, 0.9, method="higher"))) for some in negative_costs(model)]
    return sum(count for count, _ in gains) * min(small for _, small in gains) if gains else math.inf


def overflow_obstacle(model: Model, bits: int) -> str | None:
    """The obstacle for a method whose exact integers leave room for costs of so many bits."""
    if isinstance(largest := largest_cost(model), int) and largest >= 2**bits:
        return f"its integer costs reach 2**{bits} (use floats, or inf for a hard constraint)"
    return None
