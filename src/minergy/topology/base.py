"""What grids and graphs have in common."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from minergy._arrays import Array
from minergy.errors import InputError

Window = tuple[slice, ...]


def blocks(window: Window, size: int) -> Iterator[Window]:
    """Cut a window into windows of at most `size` entries, as long as possible along the last axes."""
    if 0 < math.prod([span.stop - span.start for span in window]) <= size:
        return iter([window])
    pieces: list[list[slice]] = []
    for span in reversed(window):
        step = max(1, min(size, span.stop - span.start))
        pieces.append([slice(i, min(i + step, span.stop)) for i in range(span.start, span.stop, step)])
        size //= step
    return product(*reversed(pieces))


class EdgeBlock(NamedTuple):
    """Some edges: an index into values per edge, and two that give their ends from values per site.

    All three select arrays of one shape. `real` says which entries are edges; None stands for all.
    """

    slots: tuple[Any, ...]
    tails: Any
    heads: Any
    real: Array | None


class Topology(ABC):
    """Sites, and edges between them. A *slot* is a flat index into an array of one value per edge.

    Attributes
    ----------
    shape : the shape of an array of one value per site.
    size : the number of sites.
    edge_shape : the shape of an array of one value per edge.
    mask : the sites that take part, or None for all.
    """

    shape: tuple[int, ...]
    size: int
    edge_shape: tuple[int, ...]
    mask: Array | None = None

    @property
    @abstractmethod
    def degree(self) -> int:
        """No site has more edge ends than this."""

    @abstractmethod
    def edge_mask(self) -> Array:
        """True at the slots that are edges, in `edge_shape`."""

    @abstractmethod
    def edge_ends(self, slots: Array) -> tuple[Array, Array]:
        """The flat indices of the first and second end of each slot; the second is -1 where it is no edge."""

    def site_blocks(self, size: int) -> Iterator[Window]:
        """All sites, in windows of at most `size`."""
        return blocks(tuple(slice(0, n) for n in self.shape), size)

    @abstractmethod
    def edge_blocks(self, size: int) -> Iterator[EdgeBlock]:
        """All edges, in blocks of at most `size`."""

    def edge_list(self) -> tuple[Array, Array, Array]:
        """The slot, first end and second end of every edge."""
        slots = np.flatnonzero(self.edge_mask())
        return slots, *self.edge_ends(slots)

    def site_name(self, site: int) -> str:
        """A flat index as it appears in messages."""
        index = tuple(int(i) for i in np.unravel_index(site, self.shape))
        return str(index if len(index) > 1 else index[0])

    def edge_name(self, slot: int) -> str:
        """A slot as it appears in messages."""
        tails, heads = self.edge_ends(np.array([slot]))
        return f"the edge from {self.site_name(tails[0])} to {self.site_name(heads[0])}"


def check_topology(topology: Any) -> None:
    """Refuse anything but a Grid or a Graph."""
    if not isinstance(topology, Topology):
        advice = "Grid(shape) or Graph(n, edges)"
        if hasattr(topology, "tocoo") or hasattr(topology, "is_multigraph"):
            advice = f"{'sparse' if hasattr(topology, 'tocoo') else 'networkx'}_graph(topology).graph"
        elif isinstance(getattr(topology, "graph", None), Topology):
            advice = "its attribute graph"
        kind = "NetworkX graph" if hasattr(topology, "is_multigraph") else type(topology).__name__
        raise InputError(f"topology is a {kind}; pass {advice}")
