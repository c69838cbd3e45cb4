"""The spread of a clique's labels: a submodular higher-order term that has a graph."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from minergy._arrays import Array, Number, as_array, as_indices, as_numbers, check_shape, exact_sum, frozen, refuse
from minergy.errors import InputError
from minergy.model.costs import weigh
from minergy.model.terms import Term, check_sites
from minergy.topology import Topology


class Spread(Term):
    """For each clique, its weight times the difference between its highest and lowest label.

    Parameters
    ----------
    cliques : for each clique, the flat indices of its sites. Cliques may overlap.
    weights : a scalar, or one per clique; finite and not negative.

    Attributes
    ----------
    sites : the members, clique by clique.
    first : where each clique starts in `sites`, and one more entry for the end.

    Examples
    --------
    >>> Spread([[0, 1, 2], [2, 3]], weights=5).value(np.array([4, 1, 2, 2]))
    15
    """

    def __init__(self, cliques: Iterable[ArrayLike], weights: ArrayLike = 1) -> None:
        if not isinstance(cliques, Iterable):
            raise InputError(f"cliques is {cliques!r}; it must be a list of lists of sites")
        members = []
        for i, clique in enumerate(cliques):
            given = as_array(sorted(clique) if isinstance(clique, (set, frozenset)) else clique, f"cliques[{i}]")
            if given.dtype == bool or given.ndim != 1 or not given.size:
                raise InputError(f"cliques[{i}] must list one or more flat indices; for a mask use np.flatnonzero")
            members.append(as_indices(given, f"cliques[{i}]", 0, 2**62))
        self.sites = frozen(np.concatenate([np.empty(0, np.int64), *members], dtype=np.int64))
        self.first = frozen(np.cumsum([0, *map(len, members)]))
        values = as_numbers(weights, "weights")
        check_shape(values, "weights", (), (len(members),))
        refuse(~((values >= 0) & (values < np.inf)), values, "weights", "it must be finite, and 0 or more")
        self.weights = np.broadcast_to(values, len(members))

    @property
    def integral(self) -> bool:
        return not np.any(self.weights % 1)

    def check(self, topology: Topology, n_labels: int) -> None:
        check_sites(self.sites, "a Spread's cliques", topology)

    def value(self, labels: Array) -> Number:
        return self.least(labels.reshape(-1), labels.reshape(-1))

    def least(self, low: Array, high: Array) -> Number:
        """The lowest value among the labellings between two flat ones."""
        top = np.maximum.reduceat(low[self.sites].astype(np.int64), self.first[:-1])
        bottom = np.minimum.reduceat(high[self.sites].astype(np.int64), self.first[:-1])
        return exact_sum(weigh(self.weights, np.maximum(top - bottom, 0)))

    def __repr__(self) -> str:
        return f"Spread({len(self.weights)} cliques)"
