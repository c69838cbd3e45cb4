"""Energies that become a cut once each label is written as a few bits: the family F0.

With s = 2 * bit - 1, a member's canonical form is a ferromagnet: fields on the bits, and couplings -J s s' with
J >= 0 within a site and across an edge. These products are orthogonal, so coefficients are plain averages.
Throughout, `codes[p][c]` is the label of site p whose bits spell c.

Charpiat, "Exhaustive family of energies minimizable exactly by a graph cut", CVPR 2011.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from minergy._arrays import Array, as_indices, first
from minergy._run import require_memory
from minergy.errors import InputError, UnsupportedError
from minergy.model import Model
from minergy.model.costs import read
from minergy.model.structure import pair_tables
from minergy.model.tables import permuted
from minergy.solvers.base import extras_obstacle
from minergy.solvers.common import overflow_obstacle
from minergy.topology import Graph


class Canonical(NamedTuple):
    """constant + sum of unary[p][x_p] + sum of tables[e][x_tails[e], x_heads[e]], over flat sites.

    Every unary, row and column has mean 0, and each pair of sites has at most one table, lower site first.
    """

    constant: float
    unary: Array
    tails: Array
    heads: Array
    tables: Array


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
    allowed, shape = allowed_labels(model), model.topology.shape
    if codes is None:
        spread = spread_labels(allowed)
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


def allowed_labels(model: Model) -> Array:
    """(n, L): the labels that `fixed` and inf leave to each site; outside the mask, 0 alone."""
    allowed, labels = read(model.unary).reshape(-1, model.n_labels) < np.inf, np.arange(model.n_labels)
    if model.fixed is not None:
        allowed &= (model.fixed.reshape(-1, 1) < 0) | (model.fixed.reshape(-1, 1) == labels)
    if model.topology.mask is not None:
        allowed[~model.topology.mask.ravel()] = labels == 0
    return allowed


def spread_labels(allowed: Array) -> Array:
    """Each site's allowed labels in order, repeated evenly to fill a power of two."""
    counts = allowed.sum(axis=1, keepdims=True)
    size = 1 << (int(counts.max(initial=1)) - 1).bit_length()
    return np.take_along_axis(np.argsort(~allowed, axis=1, kind="stable"), np.arange(size) * counts // size, axis=1)
