"""Energies that become a cut once each label is written as a few bits: the family F0.

With s = 2 * bit - 1, a member's canonical form is a ferromagnet: fields on the bits, and couplings -J s s' with
J >= 0 within a site and across an edge. These products are orthogonal, so coefficients are plain averages.
Throughout, `codes[p][c]` is the label of site p whose bits spell c.

Charpiat, "Exhaustive family of energies minimizable exactly by a graph cut", CVPR 2011.
"""

import math
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from minergy._arrays import Array, as_indices, first
from minergy._run import require_memory
from minergy.errors import InputError, UnsupportedError
from minergy.model import Model
from minergy.model.costs import read
from minergy.model.structure import pair_tables, permuted, two_colours
from minergy.solvers.base import extras_obstacle
from minergy.solvers.common import overflow_obstacle
from minergy.solvers.exact.pieces import gathered
from minergy.topology import Graph

_SAMPLE = 16  # sites that are looked at first, since nearly all models show at once that they are no members


class Canonical(NamedTuple):
    """constant + sum of unary[p][x_p] + sum of tables[e][x_tails[e], x_heads[e]], over flat sites.

    Every unary, row and column has mean 0, and each pair of sites has at most one table, lower site first.
    """

    constant: float
    unary: Array
    tails: Array
    heads: Array
    tables: Array


class Recognition(NamedTuple):
    """Whether a model is in F0: "yes" comes with (*shape, 2**q) `codes`, "no" and "unknown" with a `reason`."""

    answer: Literal["yes", "no", "unknown"]
    codes: Array | None = None
    reason: str = ""


class Magnet(NamedTuple):
    """Coefficients of the spins: (n, q) `field`, and couplings `within` sites and `across` edges, each q x q."""

    field: Array
    within: Array
    across: Array

    @classmethod
    def of(cls, form: Canonical) -> "Magnet":
        """The orthogonal projection of a canonical form whose labels are codes."""
        count = form.unary.shape[1]
        signs = spins(count.bit_length() - 1)
        within = -(form.unary @ _products(signs)).reshape(len(form.unary), *(signs.shape[1],) * 2) / count
        return cls(form.unary @ signs / count, np.triu(within, 1), -_both_sides(form.tables, signs) / count**2)

    def attractive(self) -> "Magnet":
        """The nearest ferromagnet."""
        return Magnet(self.field, np.maximum(self.within, 0), np.maximum(self.across, 0))

    def costs(self) -> tuple[Array, Array]:
        """The unaries and tables that the coefficients stand for."""
        sites, bits = self.field.shape
        signs = spins(bits)
        unary = self.field @ signs.T - self.within.reshape(sites, bits**2) @ _products(signs).T
        return unary, -_both_sides(self.across, signs.T)

    def links(self, form: Canonical, least: float = 0) -> tuple[Array, Array, Array]:
        """The two bits and the value of each coupling above `least` in size. Bit k of site p is number p * q + k."""
        bits = self.field.shape[1]
        (p, i, j), (e, a, b) = (np.nonzero(abs(x) > least) for x in (self.within, self.across))
        tails, heads = np.r_[p * bits + i, form.tails[e] * bits + a], np.r_[p * bits + j, form.heads[e] * bits + b]
        return tails, heads, np.r_[self.within[p, i, j], self.across[e, a, b]]


def spins(bits: int) -> Array:
    """(2**bits, bits): 1 where a code has a bit, and -1 where it has not."""
    return 2.0 * (np.arange(2**bits)[:, None] >> np.arange(bits) & 1) - 1


def canonical_form(model: Model) -> Canonical:
    """The form that two pairwise models share iff they are the same function; a table of zeros is no edge.

    Examples
    --------
    >>> from minergy import Grid
    >>> form = canonical_form(Model(Grid(2), [[0, 2], [0, 0]], [[0, 0], [8, 0]]))
    >>> form.constant, form.unary.tolist(), form.tables.tolist()
    (3.0, [[-3.0, 3.0], [2.0, -2.0]], [[[-2.0, 2.0], [2.0, -2.0]]])
    """
    _refuse(model)
    if model.unary_extent.infinite or model.fixed is not None:
        raise UnsupportedError("the model has forbidden or fixed labels, so its unaries have no mean")
    return coded_form(model, None)


def recognise_codes(model: Model) -> Recognition:
    """Decide whether some codes put a model in F0, in time linear in its size.

    "yes" is checked term by term. "unknown" is left where the tables do not tell some labels of a site apart.

    Examples
    --------
    >>> from minergy import Grid
    >>> table = [[-1, 0, 0, 1], [0, 1, -1, 0], [0, -1, 1, 0], [1, 0, 0, -1]]
    >>> [recognise_codes(Model(Grid(2), np.zeros((2, 4)), t)).answer for t in (table, 1 - np.eye(4))]
    ['yes', 'no']
    """
    if reason := coding_obstacle(model):
        return Recognition("unknown", None, reason)
    topology, mask = model.topology, model.topology.mask
    count = min(_SAMPLE, 1 + 2**14 // model.n_labels**2)
    sites = np.arange(min(topology.size, count)) if mask is None else np.flatnonzero(mask)[:count]
    if topology.size > 16 * count and sites.size:
        part, place, inner = gathered(model, sites)
        part = part if model.fixed is None else part.replace(fixed=model.fixed[place])
        names = np.ravel_multi_index(place, topology.shape)
        if (found := _recognise(part, inner, lambda p: topology.site_name(names[p]))).answer == "no":
            return found
    return _recognise(model, np.ones(topology.size, bool), topology.site_name)


def project_onto_codes(model: Model, codes: ArrayLike | None = None) -> Model:
    """The member of F0 that is nearest in least squares, on a `Graph` of the flat sites. Its labels are codes.

    `codes` is (2**q,) or (*shape, 2**q). By default the labels get a Gray code in their own order.
    """
    _refuse(model)
    form = coded_form(model, checked_codes(model, codes))
    unary, tables = Magnet.of(form).attractive().costs()
    unary[:1] += form.constant
    return Model(Graph(len(unary), np.c_[form.tails, form.heads]), unary, tables)


def coding_obstacle(model: Model) -> str | None:
    """Why a model has no canonical form that floats hold; None if it has one."""
    if model.pairwise_extent.infinite or model.weights_extent.infinite:
        return "its weighted tables hold inf"
    return extras_obstacle(model) or overflow_obstacle(model, 52)


def coded_bytes(model: Model) -> float:
    """The peak memory of a canonical form and its projection."""
    count = 1 << (model.n_labels - 1).bit_length()
    return 48.0 * math.prod(model.topology.edge_shape) * (count**2 + 4) + 100 * model.topology.size * count


def checked_codes(model: Model, codes: ArrayLike | None) -> Array:
    """(n, 2**q) codes that name just the allowed labels of each site; a Gray code by default."""
    allowed, shape = _allowed(model), model.topology.shape
    if codes is None:
        spread = _spread(allowed)
        ranks = np.arange(spread.shape[1])
        return np.asarray(spread[:, np.argsort(ranks ^ ranks >> 1)])
    given = as_indices(codes, "codes", 0, model.n_labels - 1)
    if not given.ndim or given.shape[:-1] not in ((), shape) or given.shape[-1].bit_count() != 1:
        raise InputError(f"codes has shape {given.shape}; expected shape (2**q,) or {shape} + (2**q,)")
    given = np.broadcast_to(given, (*shape, given.shape[-1])).reshape(-1, given.shape[-1])
    # A site with one label left needs no code, so one code can serve a model that has fixed sites.
    given = np.where(allowed.sum(axis=1, keepdims=True) == 1, allowed.argmax(axis=1)[:, None], given)
    named = np.zeros_like(allowed)
    np.put_along_axis(named, given, True, axis=1)
    if (named != allowed).any():
        site, label = first(named != allowed)
        fault = "leaves out" if allowed[site, label] else "names the forbidden"
        raise InputError(f"codes {fault} label {label} of site {model.topology.site_name(site)}; list the allowed ones")
    return given


def coded_form(model: Model, codes: Array | None) -> Canonical:
    """The canonical form of the energy as a function of (n, 2**q) codes, or else of the labels."""
    require_memory(coded_bytes(model), "the canonical form")
    unary, tails, heads, tables = pair_tables(model)
    if codes is not None:
        unary, tables = np.take_along_axis(unary, codes, axis=1), permuted(tables, codes[tails], codes[heads])
    unary, tables, count = unary.astype(np.float64), tables.astype(np.float64, copy=False), unary.shape[1]
    for sites, axes, spread in ((tails, "eab->ea", np.s_[:, :, None]), (heads, "eab->eb", np.s_[:, None])):
        means = np.einsum(axes, tables) / count
        tables -= means[spread]
        unary += np.bincount((sites[:, None] * count + np.arange(count)).ravel(), means.ravel(), unary.size).reshape(
            -1, count
        )
    means = unary.mean(axis=1, keepdims=True)
    if not (used := tables.any(axis=(1, 2))).all():
        tails, heads, tables = tails[used], heads[used], tables[used]
    return Canonical(math.fsum(means.ravel()), unary - means, tails, heads, tables)


def is_dyadic(model: Model) -> bool:
    """Whether floats hold the canonical form and its projection without any rounding."""
    pairs = model.weights_extent.magnitude * model.pairwise_extent.magnitude
    largest = model.unary_extent.magnitude + model.topology.degree * pairs
    return model.integral and largest * (2 * model.n_labels) ** 4 < 2**52


def _refuse(model: Model) -> None:
    if reason := coding_obstacle(model):
        raise UnsupportedError(f"the model has no canonical form: {reason}")


def _products(signs: Array) -> Array:
    return np.asarray((signs[:, :, None] * signs[:, None]).reshape(len(signs), -1))


def _both_sides(tables: Array, matrix: Array) -> Array:
    return np.asarray(matrix.T @ tables @ matrix)


def _allowed(model: Model) -> Array:
    allowed, labels = read(model.unary).reshape(-1, model.n_labels) < np.inf, np.arange(model.n_labels)
    if model.fixed is not None:
        allowed &= (model.fixed.reshape(-1, 1) < 0) | (model.fixed.reshape(-1, 1) == labels)
    if model.topology.mask is not None:
        allowed[~model.topology.mask.ravel()] = labels == 0
    return allowed


def _spread(allowed: Array) -> Array:
    """Each site's allowed labels in order, repeated evenly to fill a power of two."""
    counts = allowed.sum(axis=1, keepdims=True)
    size = 1 << (int(counts.max(initial=1)) - 1).bit_length()
    return np.take_along_axis(np.argsort(~allowed, axis=1, kind="stable"), np.arange(size) * counts // size, axis=1)


def _recognise(model: Model, inner: Array, name: Any) -> Recognition:
    """Sites that are not `inner` lack some of their edges, so their unaries say nothing."""
    allowed = _allowed(model)
    counts, codes = allowed.sum(axis=1), _spread(allowed)
    if (odd := np.flatnonzero(counts & (counts - 1))).size:
        return Recognition("no", None, f"site {name(odd[0])} has {counts[odd[0]]} labels, which is no power of two")
    form = coded_form(model, codes)
    pairs = model.weights_extent.magnitude * model.pairwise_extent.magnitude
    noise = model.precision * (0.25 if model.precision > 1e-9 else 2.0**-14)
    at_edge = noise * pairs
    at_site = noise * (abs(form.unary).max(axis=1, keepdims=True, initial=0) + model.topology.degree * pairs)
    signatures, close = _signatures(form), at_edge * codes.shape[1] * model.topology.degree
    distinct = 1 + (np.diff(np.sort(signatures)) > 8 * close).sum(axis=1)
    sure = (distinct >= counts) | (counts <= 2)
    order = _peel(signatures, close)
    tables = permuted(form.tables, order[form.tails], order[form.heads])
    form = form._replace(unary=np.take_along_axis(form.unary, order, axis=1), tables=tables)
    magnet = Magnet.of(form)
    unary, tables = magnet.costs()
    if is_dyadic(model):
        at_edge, at_site = 0, np.zeros(1)
    bad_edges = (abs(tables - form.tables) > at_edge).any(axis=(1, 2))
    bad_sites = (abs(unary - form.unary) > at_site).any(axis=1) & inner
    for answer, blamed in (("no", sure), ("unknown", np.ones_like(sure))):
        if (edges := np.flatnonzero(bad_edges & blamed[form.tails] & blamed[form.heads])).size:
            what = f"the table between {name(form.tails[edges[0]])} and {name(form.heads[edges[0]])}"
        elif (sites := np.flatnonzero(bad_sites & blamed)).size:
            what = f"the unary of site {name(sites[0])}"
        else:
            continue
        return Recognition(answer, None, f"{what} is no sum of products of bits under the codes found")  # type: ignore[arg-type]
    # Each bit is known only up to a flip, which must make all couplings attract.
    magnet.within[(abs(magnet.within) <= at_site[..., None]) | ~inner[:, None, None]] = 0
    tails, heads, values = magnet.links(form, at_edge)
    if (flips := two_colours(magnet.field.size, tails, heads, values < 0)) is None:
        return Recognition("no" if sure.all() else "unknown", None, "some of its bits repel, however they are flipped")
    flipped = flips.reshape(magnet.field.shape) @ (1 << np.arange(magnet.field.shape[1]))
    order = np.take_along_axis(order, np.arange(order.shape[1]) ^ flipped[:, None], axis=1)
    return Recognition("yes", np.take_along_axis(codes, order, axis=1).reshape(*model.topology.shape, order.shape[1]))


def _signatures(form: Canonical) -> Array:
    """A random mix of each label's table entries. In F0 it is a sum of one number per bit, with the bit's sign."""
    rng, signatures = np.random.default_rng(0), np.zeros_like(form.unary)
    for sites, axes in ((form.tails, "eab,eb->ea"), (form.heads, "eab,ea->eb")):
        np.add.at(signatures, sites, np.einsum(axes, form.tables, rng.uniform(-1, 1, form.tables.shape[:2])))
    return signatures


def _peel(signatures: Array, close: float) -> Array:
    """For each site, its labels in the order of their codes, if the signatures are such sums; else any order.

    The gap between the two least is the weight of one bit. Pair all labels across that gap, and go on with the lower.
    """
    sites = np.arange(len(signatures))
    groups = np.argsort(signatures, axis=1, kind="stable")[:, :, None]
    while (count := groups.shape[1]) > 1:
        values = np.take_along_axis(signatures, groups[:, :, 0], axis=1)
        gap, places = values[:, 1] - values[:, 0], np.zeros((len(sites), 2, count // 2), np.intp)
        lower, upper = np.zeros((2, len(sites)), np.intp)
        for i in range(count):
            waiting = values[sites, places[sites, 0, upper]]
            paired = ((upper < lower) & (waiting + gap - values[:, i] <= 4 * close)) | (lower == count // 2)
            places[sites, paired.astype(np.intp), np.where(paired, upper, lower)] = i
            lower, upper = lower + ~paired, upper + paired
        groups = np.concatenate([groups[sites[:, None], places[:, side]] for side in (0, 1)], axis=2)
    return np.asarray(groups[:, 0])
