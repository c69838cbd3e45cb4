"""The energy to minimise, checked once, and the one definition of its value."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from minergy._arrays import (
    Array,
    Number,
    as_indices,
    as_numbers,
    check_shape,
    exact_sum,
    first,
    frozen,
    integer_type,
    is_boolean,
    refuse,
)
from minergy._survey import Extent
from minergy.errors import InfeasibleError, InputError
from minergy.model.bricks import chunk_shape, edge_bricks, site_bricks
from minergy.model.costs import BLOCK, Costs, add_up, as_costs, check_costs, locate, read, weigh
from minergy.model.potentials import Distance, Potts
from minergy.model.terms import Term
from minergy.topology.base import EdgeBlock, Topology, Window, check_topology

LabelCosts = tuple[tuple[tuple[int, ...], Number], ...]
_POTTS = Potts()


class Model:
    """E(x) = sum of unary[p][x_p] + sum of weights[pq] * pairwise(x_p, x_q) + label costs + terms.

    A cost of inf forbids, and 0 times inf is 0. The model is immutable. It borrows the arrays of costs, which
    must stay as they are while it is in use; each may also be a store on disk or `Computed`.

    Parameters
    ----------
    topology : a `Grid` or a `Graph`.
    unary : (*shape, L). A site with fewer labels pads with inf.
    pairwise : `Potts()`, `Linear(cap)`, `Quadratic(cap)`, an (L, L) table, or a table per edge. The first index
        is the label at the edge's first end.
    weights : a scalar, or one value per edge. Negative ones are allowed.
    fixed : a label per site, -1 where it is free. It too may be a store.
    label_costs : (L,), or pairs of a set of labels and a cost. Each is paid once if any of its labels is used.
    terms : higher-order terms.

    Attributes
    ----------
    n_labels : L.
    pins : `fixed`, to be read by block. Where it is a store, only the attribute `fixed` loads all of it.
    label_costs : pairs of a sorted tuple of labels and a positive cost.
    unary_extent, pairwise_extent, weights_extent : the range of each kind of cost, and whether it holds inf.
    integral : whether every finite energy is a whole number.

    Examples
    --------
    >>> from minergy import Grid
    >>> Model(Grid(3), [[0, 5], [2, 1], [5, 0]], weights=2).energy([0, 1, 1])
    3
    """

    topology: Topology
    unary: Costs
    pairwise: Distance | Costs
    weights: Costs
    pins: Costs | None
    label_costs: LabelCosts
    terms: tuple[Term, ...]
    n_labels: int
    unary_extent: Extent
    pairwise_extent: Extent
    weights_extent: Extent
    integral: bool

    def __init__(
        self,
        topology: Topology,
        unary: ArrayLike | Costs,
        pairwise: Distance | ArrayLike | Costs = _POTTS,
        weights: ArrayLike | Costs = 1,
        *,
        fixed: ArrayLike | Costs | None = None,
        label_costs: Any = None,
        terms: Iterable[Term] = (),
    ) -> None:
        check_topology(topology)
        unary = as_costs(unary, "unary")
        if tuple(unary.shape[:-1]) != topology.shape or not unary.shape[-1]:
            raise InputError(
                f"unary has shape {unary.shape}; expected shape ({', '.join(map(str, topology.shape))}, L), "
                "with the costs of the L labels along the last axis"
                + ("; move the first axis there" if tuple(unary.shape[1:]) == topology.shape else "")
            )
        if isinstance(pairwise, type):
            raise InputError(f"pairwise is the class {pairwise.__name__}; call it, as in {pairwise.__name__}()")
        fields = vars(self)
        fields.update(
            topology=topology,
            unary=unary,
            n_labels=unary.shape[-1],
            pairwise=pairwise if isinstance(pairwise, Distance) else as_costs(pairwise, "pairwise"),
            weights=as_costs(weights, "weights"),
            label_costs=_checked_label_costs(label_costs, unary.shape[-1]),
            terms=_checked_terms(terms, topology, unary.shape[-1]),
        )
        fields["pins"] = None if fixed is None else self._checked_fixed(fixed)
        fields["unary_extent"] = _vouched(unary) or check_costs(unary, "unary", self._site_parts())
        check_shape(self.weights, "weights", (), topology.edge_shape)
        fields["weights_extent"] = _vouched(self.weights) or self._check_edge_costs(self.weights, "weights", ())
        fields["pairwise_extent"] = self._check_pairwise()
        fields["integral"] = (
            not (self.unary_extent.fractional or self.pairwise_extent.fractional or self.weights_extent.fractional)
            and all(cost % 1 == 0 for _, cost in self.label_costs if cost < math.inf)
            and all(term.integral for term in self.terms)
        )
        self._check_signs()
        self._check_domains()

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"a Model is immutable; use model.replace({name}=...)")

    def __repr__(self) -> str:
        pairwise = self.pairwise if isinstance(self.pairwise, Distance) else f"tables {self.pairwise.shape}"
        more = ["fixed sites"] * (self.pins is not None) + ["label costs"] * bool(self.label_costs)
        more += [f"{count} {kind}" for kind, count in Counter(type(term).__name__ for term in self.terms).items()]
        return f"Model({', '.join([repr(self.topology), f'{self.n_labels} labels', str(pairwise), *more])})"

    def replace(self, **changes: Any) -> "Model":
        """A new model with some of the constructor's arguments changed."""
        names = "topology", "unary", "pairwise", "weights", "label_costs", "terms"
        changes.setdefault("fixed", self.pins)
        return Model(**{name: getattr(self, name) for name in names} | changes)

    @cached_property
    def fixed(self) -> Array | None:
        """The label that each site must take; -1 where it is free or outside the mask."""
        if self.pins is None or isinstance(self.pins, np.ndarray):
            return self.pins
        return frozen(self.masked(read(self.pins).astype(integer_type(self.n_labels), order="C")))

    @property
    def precision(self) -> float:
        """The relative error within which exact methods are exact on fractional costs."""
        single = any(getattr(c, "dtype", None) == np.float32 for c in (self.unary, self.pairwise, self.weights))
        return 1e-6 if single else 1e-9

    def energy(self, labels: ArrayLike) -> Number:
        """The energy of a labelling: an exact int if all costs have integer types, and inf if it is forbidden."""
        return self.score(self.checked_labels(labels, "labels"))

    def score(self, labels: Array) -> Number:
        """`energy`, for labels that are known to be valid. They are read by block, and so may be a store."""
        for window, real in () if self.pins is None else self._site_parts():
            if (((fixed := self._fixed_in(window, real)) >= 0) & (fixed != labels[window])).any():
                return math.inf
        parts = [self._unary_energy(labels, window, real) for window, real in self._site_parts()]
        parts += [self._pair_energy(labels, block) for block in self._edge_parts(self._edge_block_size())]
        if self.label_costs:
            used = np.bincount(labels[labels >= 0], minlength=self.n_labels) > 0
            parts += [cost for group, cost in self.label_costs if used[list(group)].any()]
        return add_up([*parts, *(np.asarray(term.value(labels)).item() for term in self.terms)])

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
        values, mask = as_numbers(labels, name), self.topology.mask
        check_shape(values, name, self.topology.shape)
        values = as_indices(values if mask is None else np.where(mask, values, 0), name, lowest, self.n_labels - 1)
        return self.masked(values)

    def cheapest_labels(self, out: Any = None) -> Array:
        """Each site's fixed label, or else its lowest label of least unary cost; written by block to `out` if given."""
        labels: Array = np.empty(self.topology.shape, np.int32) if out is None else out
        for window, real in self._site_parts():
            block = read(self.unary, window).argmin(axis=-1)
            if real is not None:
                block[~real] = -1
            if self.pins is not None:
                np.copyto(block, fixed := self._fixed_in(window, real), "unsafe", fixed >= 0)
            labels[window] = block
        return labels

    def pair_costs(self, block: EdgeBlock, a: Any, b: Any) -> Array:
        """The weighted costs of a block's edges with labels `a` and `b` at their ends."""
        if isinstance(self.pairwise, Distance):
            costs = self.pairwise(a, b)
        elif len(self.pairwise.shape) == 2:
            costs = read(self.pairwise)[a, b]
        else:
            tables = read(self.pairwise, block.slots)
            costs = tables[(*np.indices(tables.shape[:-2], sparse=True), a, b)]
        costs = weigh(self._block_weights(block), np.asarray(costs))
        return costs if block.real is None else np.where(block.real, costs, 0)

    def _block_weights(self, block: EdgeBlock) -> Array:
        return read(self.weights, block.slots if self.weights.shape else ())

    def _site_parts(self) -> Iterator[tuple[Window, Array | None]]:
        mask, size = self.topology.mask, max(4 * BLOCK // max(self.n_labels, 4), 1)
        windows = site_bricks(self.topology, self._chunk(), size)
        return ((window, None if mask is None else mask[window]) for window in windows)

    def _edge_parts(self, size: int) -> Iterator[EdgeBlock]:
        return edge_bricks(self.topology, self._chunk(), size)

    def _chunk(self) -> tuple[int, ...] | None:
        ndim = len(self.topology.shape)
        return chunk_shape(self.unary, ndim) or chunk_shape(self.weights, ndim, 1)

    def _fixed_in(self, window: Window, real: Array | None) -> Array:
        assert self.pins is not None
        block = read(self.pins, window)
        return block if real is None or isinstance(self.pins, np.ndarray) else np.where(real, block, np.int8(-1))

    def _edge_block_size(self) -> int:
        per_edge = len(getattr(self.pairwise, "shape", ())) > 2
        return max(4 * BLOCK // self.n_labels**2, 1) if per_edge else BLOCK

    def _unary_energy(self, labels: Array, window: Window, real: Array | None) -> Number:
        block = read(self.unary, window)
        if block.flags.c_contiguous:
            index = np.arange(0, block.size, self.n_labels)
            costs = block.reshape(-1).take(np.add(index, labels[window].reshape(-1), out=index))
        else:
            costs = np.take_along_axis(block, labels[window][..., None], axis=-1).reshape(-1)
        return exact_sum(costs if real is None else costs[real.reshape(-1)])

    def _pair_energy(self, labels: Array, block: EdgeBlock) -> Number:
        a, b = labels[block.tails], labels[block.heads]
        if not isinstance(self.pairwise, Distance):
            return exact_sum(self.pair_costs(block, a, b))
        # Equal labels cost nothing, and in a good labelling nearly all are equal.
        apart = np.unravel_index(np.flatnonzero(a != b if block.real is None else (a != b) & block.real), a.shape)
        weights = self._block_weights(block)
        return exact_sum(weigh(weights[apart] if weights.ndim else weights, self.pairwise(a[apart], b[apart])))

    def _checked_fixed(self, fixed: Any) -> Costs:
        pins = as_costs(fixed, "fixed")
        in_memory = isinstance(pins, np.ndarray)
        if is_boolean(fixed) if in_memory else pins.dtype == bool:
            raise InputError("fixed is boolean; give a label per site and -1 where free, as np.where(mask, label, -1)")
        if in_memory:
            return frozen(self.checked_labels(read(pins), "fixed", -1).astype(integer_type(self.n_labels), order="C"))
        check_shape(pins, "fixed", self.topology.shape)
        for window, real in () if _vouched(pins) else self._site_parts():
            block = read(pins, window)
            bad = ~((block >= -1) & (block < self.n_labels) & (block % 1 == 0)) & (True if real is None else real)
            if bad.any():
                site, wanted = locate(window, first(bad)), f"a whole number from -1 to {self.n_labels - 1}"
                raise InputError(f"fixed{list(site)} is {block[first(bad)]}; it must be {wanted}")
        return pins

    def _check_edge_costs(self, costs: Costs, name: str, shared_shape: tuple[int, ...]) -> Extent:
        if costs.shape == shared_shape:
            return check_costs(costs, name)
        size = max(BLOCK // math.prod(shared_shape), 1)
        return check_costs(costs, name, ((block.slots, block.real) for block in self._edge_parts(size)))

    def _check_pairwise(self) -> Extent:
        if isinstance(self.pairwise, Distance):
            largest = self.pairwise.largest(self.n_labels)
            return Extent(0, largest, fractional=largest % 1 != 0)
        square = self.n_labels, self.n_labels
        check_shape(self.pairwise, "pairwise", square, (*self.topology.edge_shape, *square))
        return self._check_edge_costs(self.pairwise, "pairwise", square)

    def _check_signs(self) -> None:
        """Refuse a negative number times inf."""
        weights, pairwise = self.weights_extent, self.pairwise_extent
        if isinstance(self.pairwise, Distance):
            return
        if (weights.low < 0 and pairwise.infinite) or (weights.infinite and pairwise.low < 0):
            for block in self.topology.edge_blocks(self._edge_block_size()):
                tables = read(self.pairwise, block.slots if len(self.pairwise.shape) > 2 else ())
                ends = (weigh(self._block_weights(block), end((-2, -1))) for end in (tables.min, tables.max))
                if np.any(bad := (np.minimum(*ends) == -np.inf) & (True if block.real is None else block.real)):
                    edge = f" on edge {list(locate(block.slots, first(bad)))}" if np.ndim(bad) else ""
                    raise InputError(f"weights times pairwise is -inf{edge}; only a positive number may multiply inf")

    def _check_domains(self) -> None:
        """Refuse a site that has no label left."""
        for window, real in self._site_parts() if self.unary_extent.infinite else ():
            allowed = read(self.unary, window) < np.inf
            if self.pins is not None:
                fixed = self._fixed_in(window, real)[..., None]
                allowed &= (fixed < 0) | (fixed == np.arange(self.n_labels))
            if np.any(empty := ~allowed.any(axis=-1) & (True if real is None else real)):
                site = locate(window, first(empty))
                what = "every label" if self.pins is None or read(self.pins, site) < 0 else "the fixed label"
                raise InfeasibleError(f"infeasible: unary{list(site)} is inf for {what}; allow that site a label")


def _vouched(costs: Costs) -> Extent | None:
    """A store that knows bounds on its values says so, which spares a pass over all of it."""
    extent = getattr(costs, "extent", None)
    return extent if isinstance(extent, Extent) else None


def _checked_label_costs(label_costs: Any, n_labels: int) -> LabelCosts:
    if label_costs is None:
        return ()
    paired = isinstance(label_costs, (list, tuple)) and all(isinstance(x, (list, tuple)) for x in label_costs)
    if paired and any(len(pair) != 2 for pair in label_costs):
        raise InputError("label_costs must be one cost per label, or pairs of a set of labels and a cost")
    costs = as_numbers([cost for _, cost in label_costs] if paired else label_costs, "label_costs")
    check_shape(costs, "label_costs", (len(label_costs) if paired else n_labels,))
    refuse(~(costs >= 0), costs, "label_costs", "a label cost must be 0 or more")
    checked = []
    for i, cost in enumerate(costs.tolist()):
        group = label_costs[i][0] if paired else i
        labels = as_indices(
            list(group) if isinstance(group, Iterable) else [group], f"label_costs[{i}][0]", 0, n_labels - 1
        )
        if cost and labels.size:
            checked.append((tuple(np.unique(labels).tolist()), cost))
    return tuple(checked)


def _checked_terms(terms: Iterable[Term], topology: Topology, n_labels: int) -> tuple[Term, ...]:
    checked = tuple(terms) if isinstance(terms, Iterable) else (terms,)
    for i, term in enumerate(checked):
        if not isinstance(term, Term):
            raise InputError(f"terms[{i}] is a {type(term).__name__}; it must be a Term, such as Factor(sites, table)")
        term.check(topology, n_labels)
    return checked
