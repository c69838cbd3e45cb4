"""Walking a grid in step with the chunks of a store, which unpacks a whole chunk for any entry that is asked of it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

from minergy._survey import Extent
from minergy.model.costs import Computed
from minergy.topology import Grid, Topology
from minergy.topology.base import EdgeBlock, Window, blocks

LARGEST = 1 << 22
"""The sites beyond which a chunk is taken in several blocks after all."""


@dataclass(frozen=True)
class Bounded(Computed):
    """`Computed` costs that tell a `Model` their range, so that it need not read them all, and their best windows."""

    extent: Extent
    chunks: tuple[int, ...] | None


def chunk_shape(store: Any, ndim: int, skip: int = 0) -> tuple[int, ...] | None:
    """The size of a store's chunks along `ndim` axes after the first `skip`; None if it has no chunks."""
    if not (chunks := getattr(store, "chunks", None)):
        return None
    sides = tuple(max(max(side) if isinstance(side, tuple) else side, 1) for side in chunks[skip : skip + ndim])
    return sides if len(sides) == ndim else None


def site_bricks(topology: Topology, chunk: tuple[int, ...] | None, size: int) -> Iterator[Window]:
    """All sites, in windows of whole chunks that hold about `size` sites unless a chunk holds more."""
    if chunk is None:
        yield from topology.site_blocks(size)
        return
    count, spans = max(size // math.prod(chunk), 1), []
    for n, side in zip(topology.shape[::-1], chunk[::-1], strict=True):
        taken = max(min(count, -(-n // side)), 1)
        spans.append([slice(i, min(i + taken * side, n)) for i in range(0, n, taken * side)])
        count //= taken
    for brick in product(*spans[::-1]):
        yield from blocks(brick, max(size, LARGEST))


def edge_bricks(topology: Topology, chunk: tuple[int, ...] | None, size: int) -> Iterator[EdgeBlock]:
    """All edges, by the brick that holds their first end."""
    if chunk is None or not isinstance(topology, Grid):
        yield from topology.edge_blocks(size)
        return
    mask = topology.mask
    for brick, (k, offset) in product(site_bricks(topology, chunk, size), enumerate(topology.offsets.tolist())):
        spans = zip(brick, topology.edge_windows(k)[0], strict=True)
        here = tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in spans)
        if all(span.start < span.stop for span in here):
            there = tuple(slice(span.start + o, span.stop + o) for span, o in zip(here, offset, strict=True))
            yield EdgeBlock((k, *here), here, there, None if mask is None else mask[here] & mask[there])
