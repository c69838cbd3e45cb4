"""Awkward numbers, arrays and topologies."""

import contextlib
import math
from unittest import mock

import numpy as np

import minergy as mg
from tests.brute_force import random_topology

TYPES = [np.dtype(code) for code in ("?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8")]
LANE_BITS = 7, 8, 14, 15, 16, 30, 31, 32, 53, 62


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def near_a_limit(rng, degree):
    """A whole number at which a lane is about to overflow, at an edge or summed over a node's edges."""
    return max(2 ** pick(rng, *LANE_BITS) // pick(rng, 1, 2, degree or 1, degree + 1) + int(rng.integers(-3, 2)), 1)


def disguised(rng, values, real=True):
    """The same numbers in any type that holds them and any layout, with rubbish wherever `real` is false."""
    values = np.asarray(values)
    if rng.random() < 0.5:
        kinds = "f" if values.dtype.kind == "f" else "biu"
        with np.errstate(all="ignore"):
            fits = [kind for kind in TYPES if kind.kind in kinds and np.array_equal(values.astype(kind), values)]
        values = values.astype(pick(rng, *fits))
    if not values.ndim:
        return values
    if values.dtype.kind != "b" and rng.random() < 0.3:
        floating = values.dtype.kind == "f"
        rubbish = pick(rng, np.nan, -np.inf, np.inf, -7) if floating else min(np.iinfo(values.dtype).max, 2**63 - 1)
        real = np.reshape(real, np.shape(real) + (1,) * (values.ndim - np.ndim(real)))
        values = np.where(real, values, values.dtype.type(rubbish))
    layouts = (
        np.asfortranarray,
        lambda x: x[::-1].copy()[::-1],
        lambda x: x.repeat(2, axis=-1)[..., ::2],
        lambda x: x.astype(x.dtype.newbyteorder()),
    )
    return pick(rng, *layouts)(values) if rng.random() < 0.3 else values.copy()


@contextlib.contextmanager
def unmodified(*inputs):
    arrays = [array for array in inputs if isinstance(array, np.ndarray)]
    before = [array.tobytes() for array in arrays]
    yield
    assert [array.tobytes() for array in arrays] == before, "an input was modified"


@contextlib.contextmanager
def handicapped(rng, changes):
    """Make each change of (chance, owner, name, value) by its chance, so small cases take large ones' paths."""
    with contextlib.ExitStack() as stack:
        for chance, *change in changes:
            if rng.random() < chance:
                stack.enter_context(mock.patch.object(*change))
        yield


def inside(topology):
    """Which sites take part, in the topology's shape."""
    return np.ones(topology.shape, bool) if topology.mask is None else topology.mask


def small_topology(rng, most_sites):
    return hubs(rng, int(rng.integers(1, most_sites + 1))) if rng.random() < 0.1 else random_topology(rng, most_sites)


def hubs(rng, n):
    """Most edges meet at a few nodes. Loops and parallel edges come by themselves."""
    edges = rng.integers(0, n, (rng.integers(n, 4 * n), 2))
    edges[:, 0] = np.where(rng.random(len(edges)) < 0.7, edges[:, 0] % rng.integers(1, 4), edges[:, 0])
    return mg.Graph(n, rng.permuted(edges, axis=1))


def larger_grid(rng, sites, ndim=None):
    """About so many sites, with rows that end near a vector's end, short axes, any offsets, and perhaps a mask."""
    ndim = ndim or pick(rng, 1, 2, 2, 2, 2, 3, 3, 4)
    side = sites ** (1 / ndim)
    width = pick(rng, round(side), round(side), 16 * math.ceil(side / 16) + rng.integers(-2, 3), rng.integers(1, 5))
    shape = [max(round((sites / width) ** (1 / max(ndim - 1, 1))), 1)] * (ndim - 1) + [int(width)]
    if rng.random() < 0.15:
        shape.insert(rng.integers(ndim + 1), pick(rng, 1, 1, 2))
    offsets = rng.integers(-3, 4, (rng.integers(1, 6), len(shape)))
    offsets[:, -1] *= pick(rng, 1, 1, 1, 8)
    return mg.Grid(
        shape,
        min(pick(rng, 1, 1, 1, 2, 2, 3), len(shape)),
        offsets=offsets[offsets.any(axis=1)] if rng.random() < 0.2 else None,
        mask=rng.random(shape) < pick(rng, 0.65, 0.95) if rng.random() < 0.25 else None,
    )


def as_graph(rng, grid):
    """The grid's edges in any order and direction, with some loops and copies."""
    edges = np.transpose(grid.edge_list()[1:])
    if rng.random() < 0.5:
        loops = rng.integers(0, grid.size, (grid.size // 3, 1)).repeat(2, axis=1)
        edges = np.concatenate([edges, loops, edges[rng.random(len(edges)) < 0.1]])
    if rng.random() < 0.5:
        edges = rng.permuted(rng.permutation(edges), axis=1)
    return mg.Graph(grid.size, edges)


def larger_graph(rng, sites):
    if rng.random() < 0.6:
        return as_graph(rng, larger_grid(rng, sites))
    return hubs(rng, sites) if rng.random() < 0.5 else mg.Graph(sites, rng.integers(0, sites, (3 * sites, 2)))
