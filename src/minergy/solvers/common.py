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
    """Whether a method that was rounded by at most so much may call these labels optimal.

    Where the costs that they pay cancel, the error may be as large as the rounding of their sum, or tiny beside even
    the small ones. A huge cost is no other excuse, paid or not. `small_gains` measures labels that pay nothing.
    """
    if error <= model.precision * abs(energy):
        return True
    total, ordinary = paid_rounding(model, labels)
    return error <= (max(total, ordinary) or model.precision * small_gains(model))


def paid_rounding(model: Model, labels: Array) -> tuple[float, float]:
    """The rounding of the sum that feasible labels pay, and an error that is tiny beside the small costs.

    For the second, each paid cost counts as the smallest, and each gain as the mildest, since nearly all may be huge.
    It is also within the model's precision of the sizes that are paid.
    """
    total, count, smallest = 0.0, 0, math.inf
    for costs in Domains(model.replace(fixed=model.masked(labels))).decided_costs():
        sizes = np.abs(costs[costs != 0], dtype=np.float64)
        total, count = total + float(sizes.sum()), count + sizes.size
        smallest = float(sizes.min(initial=smallest))
    small = min(count * smallest, small_gains(model)) if count else 0.0
    return 2.0**-46 * total, min(2.0**-15 * small, model.precision * total)


def small_gains(model: Model) -> float:
    """The scale of what could beat an energy of 0: all negative costs, each as the mildest; inf without any."""
    gains = [(some.size, -float(some.max())) for some in negative_costs(model, mildest=True)]
    return sum(count for count, _ in gains) * min(small for _, small in gains) if gains else math.inf


def overflow_obstacle(model: Model, bits: int) -> str | None:
    """The obstacle for a method whose exact integers leave room for costs of so many bits."""
    if isinstance(largest := largest_cost(model), int) and largest >= 2**bits:
        return f"its integer costs reach 2**{bits} (use floats, or inf for a hard constraint)"
    return None
