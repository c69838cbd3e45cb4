"""`bit-codes`: one cut with log2(L) nodes a site, for the energies that `codes.py` describes (Charpiat, 2011).

The cut minimises the model's projection P onto that family. Each term of the model exceeds its projection by a
remainder, so min P plus the least remainder of each term is a lower bound. For a member the two are the same.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from minergy._arrays import Array
from minergy.errors import TooLargeError
from minergy.model import Model
from minergy.solvers.base import TICK, Job, Solver, Step
from minergy.solvers.exact.codes import Magnet, checked_codes, coded_bytes, coded_form, coding_obstacle, is_dyadic
from minergy.solvers.exact.cut import MinCut
from minergy.solvers.exact.recognition import recognise_codes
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
        if (reason := coding_obstacle(model)) or self.project or self.codes is not None:
            return reason
        try:
            found = recognise_codes(model)
        except TooLargeError as refusal:
            return str(refusal)
        return None if found.answer == "yes" else f"{found.reason} (BitCodes(project=True) approximates it)"

    def steps(self, model: Model, job: Job) -> Iterator[Step]:
        job.run.require_memory(coded_bytes(model), "coding this model in bits")
        recognised = self.codes is None and not self.project
        codes = checked_codes(model, recognise_codes(model).codes if recognised else self.codes)
        yield TICK
        form = coded_form(model, codes)
        magnet, (sites, count) = Magnet.of(form).attractive(), codes.shape
        yield TICK
        tails, heads, couplings = magnet.links(form)
        # The scale makes whole numbers of an integer model's averages.
        scale, fields = count**2, np.c_[np.zeros(magnet.field.size), magnet.field.ravel()]
        bits = Model(Graph(len(fields), np.c_[tails, heads]), fields * scale, weights=couplings * scale)
        last = TICK
        for step in MinCut().steps(bits, job):
            last = step
            yield TICK
        assert last.labels is not None
        assert last.energy is not None
        chosen = last.labels.reshape(magnet.field.shape) @ (1 << np.arange(magnet.field.shape[1]))
        unary, tables = magnet.costs()
        gap = _excess(form.unary - unary, chosen) + 2 * (last.energy - last.bound) / scale
        gap += _excess((form.tables - tables).reshape(-1, count**2), chosen[form.tails] * count + chosen[form.heads])
        labels = codes[np.arange(sites), chosen].reshape(model.topology.shape)
        energy = model.score(model.masked(labels))
        if not is_dyadic(model):
            gap += 2.0**-47 * (abs(energy) + abs(form.unary).sum() + abs(form.tables).sum())
        bound = energy - (math.floor(gap) if model.integral else float(gap))
        yield Step(labels, energy, bound, scored=True)


def _excess(remainders: Array, chosen: Array) -> float:
    """By how much the chosen entries of the rows exceed their least."""
    return float((remainders[np.arange(len(chosen)), chosen] - remainders.min(axis=1)).sum())
