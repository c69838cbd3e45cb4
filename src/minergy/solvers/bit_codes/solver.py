"""`bit-codes`: one cut with log2(L) nodes a site, for the energies that `codes.py` describes (Charpiat, 2011).

The cut minimises the model's projection P onto that family. Each term of the model exceeds its projection by a
remainder, so min P plus the least remainder of each term is a lower bound. For a member the two are the same.
"""

import math
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from minergy._arrays import Array
from minergy._finish import finish
from minergy._run import SERIAL, Run
from minergy.errors import TooLargeError
from minergy.model import Model
from minergy.model.blocks import by_rows
from minergy.solvers.base import Job, Solver, Step, Steps
from minergy.solvers.bit_codes.codes import (
    IsingCoefficients,
    checked_codes,
    coded_bytes,
    coded_form,
    coding_obstacle,
    edge_costs,
    is_dyadic,
    site_costs,
)
from minergy.solvers.bit_codes.recognition import recognition
from minergy.solvers.incumbent import best_of
from minergy.solvers.mincut.cut import MinCut
from minergy.solvers.trivial_bound import negative_mass
from minergy.topology import Graph


@dataclass(frozen=True)
class BitCodes(Solver):
    """Exact for the family F0, which holds energies that no order of the labels makes submodular.

    Parameters
    ----------
    codes : (2**q,) or (*shape, 2**q), the label of each code. Several codes may share a label. By default they
        are found. With given codes any model is taken, and the result says how near to optimal it is.
    project : take any model, under a Gray code. This is exact for the nearest member only, and often poor.
    """

    name: ClassVar[str] = "bit-codes"
    codes: ArrayLike | None = field(default=None, compare=False, repr=False)
    project: bool = False

    def obstacle(self, model: Model) -> str | None:
        try:
            return finish(self.examine(model, SERIAL))
        except TooLargeError as refusal:
            return str(refusal)

    def examine(self, model: Model, run: Run) -> Generator[None, None, str | None]:
        if (reason := coding_obstacle(model)) or self.project or self.codes is not None:
            return reason
        found = yield from recognition(model, run)
        return None if found.answer == "yes" else f"{found.reason} (BitCodes(project=True) approximates it)"

    def steps(self, model: Model, job: Job) -> Steps:
        given = self.codes
        if given is None and not self.project:
            given = (yield from recognition(model, job.run)).codes
        with job.run.reserve(coded_bytes(model), "coding this model in bits"):
            yield None
            yield from _cut_projection(model, checked_codes(model, given), job)


def _cut_projection(model: Model, codes: Array, job: Job) -> Steps:
    """Project the model under these codes, cut the projection, and bound what that leaves out."""
    form = yield from coded_form(model, codes)
    ising, (sites, count) = (yield from IsingCoefficients.of(form)).attractive(), codes.shape
    tails, heads, couplings = yield from ising.links(form)
    yield None

    scale = count**2  # makes whole numbers of an integer model's averages
    fields = np.c_[np.zeros(ising.field.size), ising.field.ravel()]
    bits = Model(Graph(len(fields), np.c_[tails, heads]), fields * scale, weights=couplings * scale)
    cut = yield from best_of(bits, MinCut().steps(bits, job))
    assert cut.labels is not None
    chosen = cut.labels.reshape(ising.field.shape) @ (1 << np.arange(ising.field.shape[1]))
    labels = codes[np.arange(sites), chosen].reshape(model.topology.shape)
    energy = model.score(model.masked(labels))

    at_sites = yield from by_rows(_site_excess, form.unary, ising.field, ising.within, chosen)
    at_edges = yield from by_rows(
        _edge_excess, form.tables, ising.across, chosen[form.tails] * count + chosen[form.heads]
    )
    gap = at_sites.sum() + 2 * (cut.energy - cut.bound) / scale + at_edges.sum()
    if not is_dyadic(model):
        sizes = yield from by_rows(lambda tables: abs(tables).sum(axis=(1, 2)), form.tables)
        gap += 2.0**-47 * (abs(energy) + abs(form.unary).sum() + sizes.sum() + negative_mass(model))
    yield Step(labels, energy, energy - (math.floor(gap) if model.integral else float(gap)), scored=True)


def _site_excess(unary: Array, field: Array, within: Array, chosen: Array) -> Array:
    return _excess(unary - site_costs(field, within), chosen)


def _edge_excess(tables: Array, across: Array, chosen: Array) -> Array:
    return _excess((tables - edge_costs(across)).reshape(-1, tables.shape[1] ** 2), chosen)


def _excess(remainders: Array, chosen: Array) -> Array:
    """By how much the chosen entry of each row exceeds its least."""
    return np.asarray(remainders[np.arange(len(chosen)), chosen] - remainders.min(axis=1))
