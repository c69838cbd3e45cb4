"""A model's sites and edges in blocks that suit its stores, and the pins and weights of a block."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from minergy._arrays import Array
from minergy.model.bricks import chunk_shape, edge_bricks, site_bricks
from minergy.model.costs import BLOCK, read
from minergy.topology.base import EdgeBlock, Window

if TYPE_CHECKING:
    from minergy.model.model import Model


def site_parts(model: "Model", share: float = 1) -> Iterator[tuple[Window, Array | None]]:
    """Windows that cover all sites, each with its part of the mask. `share` scales their usual size."""
    mask, size = model.topology.mask, max(int(4 * BLOCK * share) // max(model.n_labels, 4), 1)
    windows = site_bricks(model.topology, _chunk(model), size)
    return ((window, None if mask is None else mask[window]) for window in windows)


def edge_parts(model: "Model", size: int) -> Iterator[EdgeBlock]:
    """All edges, about `size` at a time."""
    return edge_bricks(model.topology, _chunk(model), size)


def edge_block_size(model: "Model") -> int:
    """How many edges' pairwise costs to read at a time."""
    return max(4 * BLOCK // model.n_labels**2, 1) if has_edge_tables(model) else BLOCK


def has_edge_tables(model: "Model") -> bool:
    """Whether each edge has a table of its own."""
    return len(getattr(model.pairwise, "shape", ())) > 2


def has_float_type(model: "Model") -> bool:
    """Whether the costs of sites or edges come as floats, whole numbers or not."""
    kinds = (np.dtype(getattr(costs, "dtype", int)).kind for costs in (model.unary, model.weights, model.pairwise))
    return "f" in kinds or isinstance(getattr(model.pairwise, "cap", None), float)


def fixed_in(model: "Model", window: Window, real: Array | None) -> Array:
    """The fixed labels in a part of `site_parts`, for a model that has some."""
    assert model.pins is not None
    block = read(model.pins, window)
    return block if real is None or isinstance(model.pins, np.ndarray) else np.where(real, block, np.int8(-1))


def block_weights(model: "Model", block: EdgeBlock) -> Array:
    """The weights of a block's slots, or the one that all share. Slots that are no edge may hold anything."""
    return read(model.weights, block.slots if model.weights.shape else ())


def real_weights(model: "Model", block: EdgeBlock) -> Array:
    """`block_weights`, with 0 where there is no edge."""
    weights = block_weights(model, block)
    return weights if block.real is None else np.where(block.real, weights, 0)


def _chunk(model: "Model") -> tuple[int, ...] | None:
    ndim = len(model.topology.shape)
    return chunk_shape(model.unary, ndim) or chunk_shape(model.weights, ndim, 1)
