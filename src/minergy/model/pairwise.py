"""A model's pairwise costs behind one interface, whether they are a distance, one table or a table per edge.

All costs here are unweighted. The first label, or the row of a table, belongs to the edge's first end.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from minergy._arrays import Array, check_shape
from minergy._memory import require_memory
from minergy.errors import InputError
from minergy.model.costs import Costs, as_costs, read
from minergy.model.potentials import Distance, Potential
from minergy.topology.parts import gather

Slots = tuple[Any, ...]
"""An index into values per edge, such as `EdgeBlock.slots`. The empty one stands for all edges."""


class Pairwise(ABC):
    """What `Model.pairs` offers to solvers.

    Attributes
    ----------
    given : the same costs as a user gives them, which is `Model.pairwise`.
    dtype : the type of the costs.
    per_edge : whether each edge has a table of its own.
    distance : the `Distance` that the costs are, or None. It is there to choose a kernel made for distances.
    """

    given: Any
    n_labels: int
    dtype: np.dtype[Any]
    per_edge = False
    distance: Distance | None = None

    @abstractmethod
    def costs(self, a: Any, b: Any, slots: Slots = ()) -> Array:
        """The costs of labels `a` and `b`, whose last axes run over the edges at `slots` or are broadcast to them."""

    @abstractmethod
    def tables(self, slots: Slots = ()) -> Array:
        """The (L, L) table that all edges share, or else those at `slots` as (..., L, L)."""

    def tables_at(self, slots: Array) -> Array:
        """The tables at flat slots as (len(slots), L, L), or as (1, L, L) if all edges share one."""
        return self.tables()[None]

    def by_difference(self) -> Array | None:
        """The costs at a - b = 1 - L, ..., L - 1, if all edges share costs that depend on nothing but a - b."""
        return None

    @abstractmethod
    def restrict(self, of_edges: Callable[[Any], Any] | None = None) -> Any:
        """The `pairwise` of a submodel. `of_edges` selects its part of values per edge."""

    @property
    def named(self) -> "Pairwise":
        """The costs between the user's labels: these, unless the model's labels are ranks (`ranks.py`)."""
        return self

    def name(self, labels: Array) -> Array:
        """A labelling in the labels of `named`."""
        return labels

    @property
    def key(self) -> Hashable | None:
        """Equal for equal costs that all edges share; None if each edge has its own."""
        return None


class Distances(Pairwise):
    """A `Distance`, which needs no table."""

    distance: Distance

    def __init__(self, distance: Distance, n_labels: int) -> None:
        self.given = self.distance = distance
        self.n_labels, self.dtype = n_labels, np.dtype(np.float64 if isinstance(distance.cap, float) else np.int64)

    def costs(self, a: Any, b: Any, slots: Slots = ()) -> Array:
        return np.asarray(self.distance(a, b))

    def tables(self, slots: Slots = ()) -> Array:
        return self.distance.table(self.n_labels)

    def by_difference(self) -> Array:
        return self.costs(np.arange(1 - self.n_labels, self.n_labels), 0)

    def restrict(self, of_edges: Callable[[Any], Any] | None = None) -> Any:
        return self.distance

    @property
    def key(self) -> Hashable:
        return self.distance

    def __str__(self) -> str:
        return repr(self.distance)


class SharedTable(Pairwise):
    """One table for all edges, given as such or filled in by a `Potential`."""

    def __init__(self, table: Costs, potential: Potential | None = None) -> None:
        self.given, self.stored = table if potential is None else potential, table
        self.n_labels, self.dtype = table.shape[-1], np.dtype(table.dtype)

    def costs(self, a: Any, b: Any, slots: Slots = ()) -> Array:
        return np.asarray(self.tables()[a, b])

    def tables(self, slots: Slots = ()) -> Array:
        return read(self.stored)

    def by_difference(self) -> Array | None:
        table = self.tables()
        if not np.array_equal(table[1:, 1:], table[:-1, :-1]):
            return None
        return np.concatenate([table[0, :0:-1], table[:, 0]])

    def restrict(self, of_edges: Callable[[Any], Any] | None = None) -> Array:
        return self.tables()

    @property
    def key(self) -> Hashable:
        return self.dtype, self.tables().tobytes()

    def __str__(self) -> str:
        return repr(self.given) if isinstance(self.given, Potential) else "one table"


class EdgeTables(Pairwise):
    """A table for each edge, read by block. Slots that are no edge may hold anything."""

    per_edge = True

    def __init__(self, tables: Costs) -> None:
        self.given, self.n_labels, self.dtype = tables, tables.shape[-1], np.dtype(tables.dtype)

    def costs(self, a: Any, b: Any, slots: Slots = ()) -> Array:
        tables = self.tables(slots)
        return np.asarray(tables[(*np.indices(tables.shape[:-2], sparse=True), a, b)])

    def tables(self, slots: Slots = ()) -> Array:
        return read(self.given, slots)

    def tables_at(self, slots: Array) -> Array:
        return gather(self.given, self.given.shape[:-2], slots)

    def restrict(self, of_edges: Callable[[Any], Any] | None = None) -> Any:
        return self.given if of_edges is None else of_edges(self.given)

    def __str__(self) -> str:
        return "a table per edge"


def as_pairwise(given: Any, edge_shape: tuple[int, ...], n_labels: int) -> Pairwise:
    """The argument `pairwise` of a model as one of the three kinds, refusing a wrong shape."""
    if isinstance(given, Pairwise):
        return given
    if isinstance(given, type):
        raise InputError(f"pairwise is the class {given.__name__}; call it, as in {given.__name__}()")
    # The kernels for distances know only the formula of `Distance` itself, with a power of 1 or 2.
    if isinstance(given, Distance) and given.power in (1, 2) and type(given).__call__ is Distance.__call__:
        return Distances(given, n_labels)
    square = n_labels, n_labels
    if isinstance(given, Potential):
        require_memory(24 * n_labels**2, f"the table of {type(given).__name__}")
        table = as_costs(given.table(n_labels), "pairwise")
        check_shape(table, f"the table of {type(given).__name__}", square)
        return SharedTable(table, given)
    tables = as_costs(given, "pairwise")
    check_shape(tables, "pairwise", square, (*edge_shape, *square))
    return SharedTable(tables) if len(tables.shape) == 2 else EdgeTables(tables)
