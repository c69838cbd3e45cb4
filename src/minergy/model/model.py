"""The energy to minimise, and the one definition of its value.

A model borrows its arrays of costs, and solvers rely on what it has found in them: their ranges, and whether they are
whole numbers. So every solve starts from `refreshed()`, which finds that again and is *trusted* for the solve's length.
"""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from minergy._arrays import Array, Number, frozen, integer_type
from minergy.errors import InputError
from minergy.model.base import ModelCosts, arguments_on, is_in_memory
from minergy.model.blocks import candidates_in, fixed_in, listed_parts
from minergy.model.candidates import Candidates
from minergy.model.checks import (
    LabelCosts,
    check_domains,
    check_signs,
    checked_fixed,
    checked_label_costs,
    checked_labels,
    checked_terms,
    checked_unary,
    checked_weights,
    extent_of,
)
from minergy.model.costs import Costs, add_up, read
from minergy.model.energy import pair_costs, partial_energies
from minergy.model.pairwise import as_pairwise
from minergy.model.potentials import Potential, Potts
from minergy.model.terms.base import Term
from minergy.topology.base import EdgeBlock, Topology, check_topology
from minergy.topology.grid import Grid
from minergy.topology.masked import graph_bytes, is_sparse, mask_graph

_POTTS = Potts()
_ARGUMENTS = frozenset(["topology", "unary", "pairwise", "weights", "fixed", "label_costs", "terms"])


class Model(ModelCosts):
    """E(x) = sum of unary[p][x_p] + sum of weights[pq] * pairwise(x_p, x_q) + label costs + terms.

    A cost of inf forbids, and 0 times inf is 0. The model borrows the arrays of costs, and each call uses them as
    they are then; each may also be a store on disk or `Computed`. It keeps a copy of an array `fixed`.

    Parameters
    ----------
    topology : a `Grid` or a `Graph`.
    unary : (*shape, L). A site with fewer labels pads with inf. If each has few of many, give `Candidates`.
    pairwise : `Potts()`, `Linear(cap)`, `Quadratic(cap)` or another `Potential`, an (L, L) table, or a table per
        edge. The first index is the label at the edge's first end.
    weights : a scalar, or one value per edge. Negative ones are allowed.
    fixed : a label per site, -1 where it is free. It too may be a store.
    label_costs : (L,), or pairs of a set of labels and a cost. Each is paid once if any of its labels is used.
    terms : higher-order terms.

    Attributes
    ----------
    n_labels : L.
    pairs : the pairwise costs of any form behind one interface, for solvers.
    pins : `fixed`, to be read by block. Where it is a store, only the attribute `fixed` loads all of it.
    label_costs : pairs of a sorted tuple of labels and a positive cost.
    unary_extent, pairwise_extent, weights_extent : the range of each kind of cost, and whether it holds inf.
    integral : whether every finite energy is a whole number. After a write, `refreshed()` has the new value.

    Examples
    --------
    >>> from minergy import Grid
    >>> Model(Grid(3), [[0, 5], [2, 1], [5, 0]], weights=2).energy([0, 1, 1])
    3
    """

    pairwise: Potential | Costs
    label_costs: LabelCosts
    terms: tuple[Term, ...]
    integral: bool
    memo: dict[tuple[Any, frozenset[str]], Any] | None = None  # for `memo.once`; None unless the model is trusted

    def __init__(
        self,
        topology: Topology,
        unary: ArrayLike | Costs,
        pairwise: Potential | ArrayLike | Costs = _POTTS,
        weights: ArrayLike | Costs = 1,
        *,
        fixed: ArrayLike | Costs | None = None,
        label_costs: Any = None,
        terms: Iterable[Term] = (),
    ) -> None:
        check_topology(topology)
        vars(self)["topology"] = topology
        self._take_unary(unary, pairwise)
        self._take(pairwise=pairwise, weights=weights, fixed=fixed, label_costs=label_costs, terms=terms)
        self._find(_ARGUMENTS)

    def _take_unary(self, unary: Any, pairwise: Any) -> None:
        unary = checked_unary(unary, self.topology, pairwise)
        vars(self).update(unary=unary, n_labels=unary.shape[-1])

    def _take(self, **given: Any) -> None:
        """Convert those of the other arguments that are given, and check their shapes."""
        fields = vars(self)
        if "pairwise" in given:
            fields["pairs"] = as_pairwise(given["pairwise"], self.topology.edge_shape, self.n_labels)
            fields["pairwise"] = self.pairs.given
        if "weights" in given:
            fields["weights"] = checked_weights(given["weights"], self.topology)
        if "label_costs" in given:
            fields["label_costs"] = checked_label_costs(given["label_costs"], self.n_labels)
        if "terms" in given:
            fields["terms"] = checked_terms(given["terms"], self.topology, self.n_labels)
        if "fixed" in given:
            fields["pins"] = None if given["fixed"] is None else checked_fixed(self, given["fixed"])

    def _find(self, names: frozenset[str] | set[str]) -> None:
        """Survey the costs of these names, and refuse what is wrong with their values."""
        fields = vars(self)
        for name in ("unary", "weights", "pairwise"):
            if name in names:
                fields[f"{name}_extent"] = extent_of(self, name)
        fields["integral"] = (
            not (self.unary_extent.fractional or self.pairwise_extent.fractional or self.weights_extent.fractional)
            and (not self.label_costs or all(cost % 1 == 0 for _, cost in self.label_costs if cost < math.inf))
            and (not self.terms or all(term.integral for term in self.terms))
        )
        if "weights" in names or "pairwise" in names:
            check_signs(self)
        if self.unary_extent.infinite and ("unary" in names or "fixed" in names):
            check_domains(self)

    def _copy(self, memo: dict[Any, Any] | None) -> "Model":
        model = object.__new__(Model)
        vars(model).update(vars(self), memo=memo)
        return model

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"a Model is immutable; use model.replace({name}=...)")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"memo": None}

    def __repr__(self) -> str:
        pairwise = self.pairwise if isinstance(self.pairwise, Potential) else f"tables {self.pairwise.shape}"
        more = ["fixed sites"] * (self.pins is not None) + ["label costs"] * bool(self.label_costs)
        more += [f"{count} {kind}" for kind, count in Counter(type(term).__name__ for term in self.terms).items()]
        return f"Model({', '.join([repr(self.topology), f'{self.n_labels} labels', str(pairwise), *more])})"

    def replace(self, **changes: Any) -> "Model":
        """A new model with some of the constructor's arguments changed. Only what they affect is checked."""
        if unknown := changes.keys() - _ARGUMENTS:
            raise TypeError(f"replace() got an unexpected keyword argument {min(unknown)!r}")
        model = self._copy(None)
        if "topology" in changes:
            check_topology(changes["topology"])
            vars(model)["topology"] = changes["topology"]
        if "topology" in changes or "unary" in changes:
            model._take_unary(changes.get("unary", self.unary), changes.get("pairwise", self.pairwise))
        if "topology" in changes or model.n_labels != self.n_labels:
            changes = {name: getattr(self, name) for name in _ARGUMENTS - {"fixed"}} | {"fixed": self.pins} | changes
        model._take(**changes)
        model._find(set(changes))
        if self.memo is not None:
            kept = [key for key in list(self.memo) if key[1] and key[1].isdisjoint(changes)]
            vars(model)["memo"] = {key: self.memo[key] for key in kept}
        return model

    def refreshed(self) -> "Model":
        """The model with its extents and `integral` found anew in the arrays, which must then stay as they are."""
        if self.memo is not None:
            return self
        model, borrowed = self._copy({}), {"unary"}
        if self.weights.shape:  # a scalar was copied
            borrowed.add("weights")
        if self.pairs.distance is None:
            borrowed.add("pairwise")
        if self.terms:
            vars(model)["terms"] = tuple(term.refreshed() for term in self.terms)
        if self.pins is not None and not isinstance(self.pins, np.ndarray):
            checked_fixed(self, self.pins)
        model._find(borrowed)
        return model

    def trusted(self) -> "Model":
        """`refreshed`, without the pass over the costs, for a caller who knows that nothing has written to them."""
        return self if self.memo is not None else self._copy({})

    def untrusted(self) -> "Model":
        """The reverse of `trusted`, for a model that is handed to someone who may write to its arrays."""
        return self if self.memo is None else self._copy(None)

    @property
    def twin(self) -> "Model | None":
        """None, or the same model on the graph of a sparse mask. Each use copies the costs within the mask."""
        if not _has_twin(self) or (graph := mask_graph(self.topology)) is None:
            return None
        try:
            return self.replace(**arguments_on(self, graph))
        except InputError:
            self.refreshed()  # names the fault by its place in the grid
            raise

    @property
    def fixed(self) -> Array | None:
        """The label that each site must take; -1 where it is free or outside the mask."""
        if self.pins is None or isinstance(self.pins, np.ndarray):
            return self.pins
        memo, key = {} if self.memo is None else self.memo, ("fixed", frozenset(["topology", "fixed"]))
        if key not in memo:
            memo[key] = frozen(self.masked(read(self.pins).astype(integer_type(self.n_labels), order="C")))
        loaded: Array = memo[key]
        return loaded

    @property
    def precision(self) -> float:
        """The relative error within which exact methods are exact on fractional costs."""
        return 1e-6 if np.float32 in (self.unary.dtype, self.pairs.dtype, self.weights.dtype) else 1e-9

    def energy(self, labels: ArrayLike) -> Number:
        """The energy of a labelling: an exact int if all costs have integer types, and inf if it is forbidden."""
        energy = self.score(self.checked_labels(labels, "labels"))
        if not energy > -math.inf:
            self.refreshed()  # names the NaN or -inf that has been written to the costs
        return energy

    def score(self, labels: Array) -> Number:
        """`energy`, for labels that are known to be valid. They are read by block, and so may be a store."""
        parts = partial_energies(self, labels)
        if self.label_costs:
            used = np.bincount(labels[labels >= 0], minlength=self.n_labels) > 0
            parts += [cost for group, cost in self.label_costs if used[list(group)].any()]
        energy = add_up([*parts, *(np.asarray(term.value(labels)).item() for term in self.terms)])
        return energy if self.integral else float(energy)  # also where no edge is left to pay a fraction

    def masked(self, labels: Array) -> Array:
        """The labels with -1 outside the mask."""
        return labels if self.topology.mask is None else np.where(self.topology.mask, labels, np.int8(-1))

    def rounded_up(self, bound: Number) -> Number:
        """A lower bound, raised to the next whole number if every energy is one."""
        return math.ceil(bound) if self.integral and math.isfinite(bound) else bound

    def closes(self, energy: Number, bound: Number) -> bool:
        """Whether a lower bound proves an energy optimal, to the model's precision."""
        return energy < math.inf and energy - bound <= (0 if self.integral else self.precision * abs(energy))

    def checked_labels(self, labels: ArrayLike, name: str, lowest: int = 0) -> Array:
        """A labelling with -1 outside the mask, whatever stood there. Labels out of range are refused."""
        return checked_labels(self, labels, name, lowest)

    def cheapest_labels(self, out: Any = None) -> Array:
        """Each site's fixed label, or else its lowest label of least unary cost; written by block to `out` if given."""
        labels: Array = np.empty(self.topology.shape, np.int32) if out is None else out
        for window, real in listed_parts(self, 1 / 8):  # argmin copies a read-only block
            if isinstance(self.unary, Candidates):
                listed, costs = candidates_in(self, window, real)
                block = np.take_along_axis(listed, costs.argmin(axis=-1, keepdims=True), axis=-1)[..., 0]
            else:
                block = read(self.unary, window).argmin(axis=-1)
            if real is not None:
                block[~real] = -1
            if self.pins is not None:
                np.copyto(block, fixed := fixed_in(self, window, real), "unsafe", fixed >= 0)
            labels[window] = block
        return labels

    def pair_costs(self, block: EdgeBlock, a: Any, b: Any) -> Array:
        """The weighted costs of a block's edges with labels `a` and `b` at their ends."""
        return pair_costs(self, block, a, b)


def _has_twin(model: Model) -> bool:
    return is_sparse(model.topology) and not model.terms and is_in_memory(model)


def twin_bytes(model: Model) -> int | None:
    """About the bytes that `model.twin` takes, or None if there is none."""
    if not (_has_twin(model) and isinstance(model.topology, Grid)):
        return None
    per_site = model.n_labels * model.unary.dtype.itemsize
    per_edge = model.weights.dtype.itemsize + model.pairs.per_edge * model.n_labels**2 * model.pairs.dtype.itemsize
    return graph_bytes(model.topology, per_site, per_edge)
