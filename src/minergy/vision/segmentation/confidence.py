"""How sure a segmentation is at each site: how much evidence against its labels it takes to change that site.

Some nats are added to the cost of the present labels, in the background and then in the objects, and the model is
solved again, for a few amounts. A region gives way once the amount passes its mean evidence, net of its boundary.
That finds wrong regions better than min-marginals do, which mostly measure the edges around a single site.

Batra, Yadollahpour, Guzman-Rivera and Shakhnarovich, "Diverse M-best solutions in Markov random fields", ECCV 2012.
"""

from dataclasses import dataclass, replace

import numpy as np

from minergy._arrays import Array, integer_type
from minergy._run import Run
from minergy.model import Model
from minergy.model.costs import read
from minergy.solvers import Result
from minergy.solvers.driver import minimize_within
from minergy.solvers.uncertainty.whole_network import is_one_cut
from minergy.vision.segmentation.draft import Draft

_AMOUNTS = 0.4, 1, 2, 4  # nats


@dataclass(frozen=True, eq=False, repr=False)
class Segmentation(Result):
    """What `segment` returns with `confidence=True`: a `Result` with one more attribute.

    Attributes
    ----------
    confidence : for each site, from 0 where the least doubt would change its label to 1 where it is fixed or outside
        the mask. It ranks the sites, and is no probability.
    """

    confidence: Array


def with_confidence(draft: Draft, result: Result, run: Run) -> Segmentation:
    """`draft.finished(result)`, with the confidence of all sites."""
    if result.status in ("stopped", "time_limit", "no_solution"):  # nothing is sure then
        confidence = np.zeros(draft.domain.grid.shape, np.float32)
    else:
        confidence = confidence_everywhere(draft, result.labels, run)
    finished = replace(draft.finished(result), status=run.interruption or result.status)
    return Segmentation(**vars(finished), confidence=confidence)


def confidence_everywhere(draft: Draft, labels: Array, run: Run) -> Array:
    """For labels of the draft's model. Beyond its window the hint leaves no doubt."""
    if draft.members:  # each image has its own nat, and its own classes to change to
        maps = []
        for member, part in zip(draft.members, np.moveaxis(labels, draft.place, 0), strict=True):
            order = np.argsort(member.values)  # the background is label 0, whatever its value
            own = order.take(np.searchsorted(member.values[order], draft.values[part[member.window]]), mode="clip")
            maps.append(confidence_everywhere(member, member.model.masked(own), run))
        return np.stack(maps, draft.place)
    confidence = np.ones(draft.domain.grid.shape, np.float32)
    confidence[draft.window] = confidence_of(draft.model, draft.nat, labels, run)
    return confidence


def confidence_of(model: Model, nat: float, labels: Array, run: Run) -> Array:
    """tanh(v / 2) in float32, where it takes v nats to change a site. `nat` is what one costs in the model.

    If the run ends first, v is the largest amount that the site was seen to withstand.
    """
    with run.reserve(labels.size * (26 + 11 * model.n_labels), "the confidence"):
        unary, is_own = read(model.unary), labels[..., None] == np.arange(model.n_labels)
        lead = _lead(unary, is_own) / np.float32(nat)
        dtype = np.result_type(unary, integer_type(model.unary_extent.magnitude + nat * _AMOUNTS[-1] + 1))
        withstood, has_changed = np.zeros(labels.shape, np.float32), np.zeros(labels.shape, bool)
        solver = "auto" if model.n_labels == 2 or model.terms else "expansion"  # no bound is needed
        start = None if is_one_cut(model) else labels
        sides = [(doubted, is_own & doubted[..., None]) for doubted in (labels == 0, labels > 0)]
        for amount in _AMOUNTS:
            changes = np.zeros(labels.shape, bool)
            for doubted, is_raised in sides:
                costs = unary + is_raised * dtype.type(amount * nat)
                rival = minimize_within(run, model.replace(unary=costs).trusted(), solver, init=start).labels
                changes |= (rival != labels) & doubted & ~has_changed
            if run.interruption:
                break
            # Between two amounts, a site's own evidence says where it lies.
            withstood[changes] = lead[changes].clip(withstood[changes], amount)
            has_changed |= changes
            withstood[~has_changed] = amount
        else:
            np.maximum(withstood, lead, out=withstood, where=~has_changed)
        confidence = np.tanh(withstood / 2)
        confidence[labels < 0 if model.fixed is None else (labels < 0) | (model.fixed >= 0)] = 1
        return np.asarray(confidence)


def _lead(unary: Array, is_own: Array) -> Array:
    """How much cheaper each site's label is than its best other one."""
    own, other = np.zeros(unary.shape[:-1], np.float32), np.full(unary.shape[:-1], np.inf, np.float32)
    for label in range(unary.shape[-1]):
        np.copyto(own, unary[..., label], "unsafe", is_own[..., label])
        np.minimum(other, unary[..., label], out=other, where=~is_own[..., label], casting="unsafe")
    return other - own
