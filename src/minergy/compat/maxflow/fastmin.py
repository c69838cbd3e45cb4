"""PyMaxflow's expansion and swap on grids.

`unary` has shape (*shape, L). Neighbours along an axis pay `binary[later label, earlier label]`.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from minergy._arrays import Array, as_numbers
from minergy.compat._moves import descend, scalar
from minergy.compat.maxflow.move import Outcome, expand, swap
from minergy.model import Model
from minergy.solvers import Expansion, Swap
from minergy.topology import Grid


def aexpansion_grid(
    unary: ArrayLike, binary: ArrayLike, max_cycles: int | None = None, labels: Array | None = None
) -> Array:
    """Labels from at most `max_cycles` cycles of expansions. `labels` is the start, and is overwritten."""
    return _minimized(Expansion, unary, binary, max_cycles, labels)


def abswap_grid(
    unary: ArrayLike, binary: ArrayLike, max_cycles: int | None = None, labels: Array | None = None
) -> Array:
    """Labels from at most `max_cycles` cycles of swaps. `labels` is the start, and is overwritten."""
    return _minimized(Swap, unary, binary, max_cycles, labels)


def energy_of_grid_labeling(unary: ArrayLike, binary: ArrayLike, labels: ArrayLike) -> Any:
    """The energy of the labels, as a NumPy scalar."""
    return scalar(_model(unary, binary).energy(labels))


def aexpansion_grid_step(alpha: int, D: Array, V: Array, labels: Array) -> Outcome:
    """Make the best expansion of `alpha` in `labels`. Returns the new energy, and the graph that was cut."""
    return expand(_model(D, V), labels, alpha)


def abswap_grid_step(alpha: int, beta: int, D: Array, V: Array, labels: Array) -> Outcome:
    """Make the best swap of `alpha` and `beta` in `labels`.

    Returns the part of the new energy that involves sites with these labels, and the graph that was cut.
    """
    moving = (labels == alpha) | (labels == beta)
    _, graph = swap(_model(D, V), labels, alpha, beta)
    grid = Grid(labels.shape)
    involved = np.stack([moving | np.roll(moving, -1, axis) for axis in range(grid.ndim)])
    return Model(grid, np.where(moving[..., None], D, 0), V.T, involved).energy(labels), graph


def _model(unary: ArrayLike, binary: ArrayLike) -> Model:
    costs = as_numbers(unary, "unary")
    return Model(Grid(costs.shape[:-1]), costs, as_numbers(binary, "binary").T)


def _minimized(
    method: type[Expansion | Swap], unary: ArrayLike, binary: ArrayLike, cycles: int | None, labels: Array | None
) -> Array:
    costs = as_numbers(unary, "unary")
    model = _model(costs, binary)
    if cycles is not None and cycles <= 0:
        found = costs.argmin(axis=-1) if labels is None else labels
    else:
        found = descend(model, method(cycles=cycles), labels)
    if labels is None:
        return found.astype(np.int8 if costs.shape[-1] <= 127 else np.int64)
    labels[...] = found
    return labels
