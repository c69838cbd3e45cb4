"""The structured hinge: how far the true labelling is from beating every other by a margin for each wrong site.

    hinge = max over x of E(truth) - E(x) + margins of the sites at which x is wrong

The maximum is one call of `minimize`, with each wrong label made cheaper by its margin. E is linear in the costs, so
the hinge is convex in them, and its gradient is what the truth pays less what that rival pays.

Taskar, Guestrin and Koller, "Max-margin Markov networks", NIPS 2003; Szummer, Kohli and Hoiem, "Learning CRFs using
graph cuts", ECCV 2008.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from minergy._arrays import Array, as_numbers, check_shape, refuse
from minergy._run import Run
from minergy.errors import InputError
from minergy.model import Model, Potential, Potts
from minergy.model.costs import BLOCK, read
from minergy.solvers.base import Solver
from minergy.solvers.driver import minimize_within
from minergy.topology.base import Topology, check_topology

_POTTS = Potts()


def class_margins(given: ArrayLike, n_labels: int) -> Array:
    """The margin for a wrong site of each true class."""
    check_shape(margins := as_numbers(given, "margin"), "margin", (), (n_labels,))
    refuse(~((margins >= 0) & np.isfinite(margins)), margins, "margin", "it must be finite, and 0 or more")
    return np.broadcast_to(margins.astype(float), n_labels)


def strongest_rival(model: Model, truth: Array, margins: Array, start: Array, solver: str | Solver, run: Run) -> Array:
    """The labelling that attains the hinge, sought from `start`. Sites where `truth` is -1 have no margin."""
    at_sites = np.where(truth >= 0, margins[truth], 0)
    with run.reserve(9 * at_sites.size * model.n_labels, "this example"):
        unary = np.array(read(model.unary), np.float64)
        for label in range(model.n_labels):  # raising the true label is the same, and keeps the energy's gap relative
            unary[..., label] += at_sites * (truth == label)
        return minimize_within(run, model.replace(unary=unary), solver, init=start).labels


def loss_of(labels: Array, truth: Array, margins: Array) -> float:
    """The sum of the margins of the wrong sites."""
    return float(margins[truth[(labels != truth) & (truth >= 0)]].sum())


def count_sites(topology: Topology) -> int:
    """The sites within the mask, and at least 1."""
    return max(topology.size if topology.mask is None else int(np.count_nonzero(topology.mask)), 1)


def hinge_loss(
    topology: Topology,
    unary: Any,
    weights: Any,
    truth: ArrayLike,
    pairwise: Potential | ArrayLike = _POTTS,
    *,
    margin: ArrayLike = 1.0,
    solver: str | Solver = "auto",
    time_limit: float | None = None,
    memory_limit: float | None = None,
    threads: int | None = None,
) -> Any:
    """A PyTorch loss that falls as `minimize` comes to give the true labels. Gradients reach `unary` and `weights`.

    It is the structured hinge per site: 0 once the truth beats every other labelling by `margin` for each wrong site.
    Where the solver is exact, it is at least `margin` times the share of sites that `minimize` gets wrong.

    Parameters
    ----------
    topology : a `Grid` or a `Graph`.
    unary : a tensor of costs, (*shape, L), or (N, *shape, L) for a batch. It may be on any device.
    weights : a tensor or number that broadcasts to one value per edge, with the batch in front. Keep it from going
        negative, as by softplus, so that two labels take one cut.
    truth : the right labels, (*shape) or (N, *shape).
    pairwise : as in `Model`. It gets no gradient.
    margin : for a wrong site, or for one of each true class.
    solver, time_limit, memory_limit, threads : as in `minimize`. An inexact answer understates the loss.

    Returns
    -------
    A tensor with one value, the mean over the batch.
    """
    run = Run(threads, time_limit, memory_limit)
    check_topology(topology)
    if not (hasattr(unary, "new_tensor") and unary.is_floating_point()):
        raise InputError(f"unary is a {type(unary).__name__}; it must be a PyTorch tensor of floats")
    unary = unary.float() if unary.element_size() < 4 else unary  # sums over a picture overflow half precision
    weights = weights if hasattr(weights, "new_tensor") else unary.new_tensor(as_numbers(weights, "weights"))
    batch = tuple(unary.shape[:1]) if unary.ndim == len(topology.shape) + 2 else ()
    check_shape(labels := as_numbers(_on_cpu(truth), "truth"), "truth", (*batch, *topology.shape))
    if not labels.size:
        return unary.sum()
    try:
        weights = weights.expand(*batch, *topology.edge_shape)
    except RuntimeError:
        raise InputError(f"weights has shape {tuple(weights.shape)}; expected {batch + topology.edge_shape}") from None
    items: Any = zip(unary, weights, labels, strict=True) if batch else [(unary, weights, labels)]
    losses = [_hinge(topology, u, w, y, pairwise, margin, solver, run) for u, w, y in items]
    return sum(losses) / (len(losses) * count_sites(topology))


def _on_cpu(values: Any) -> Any:
    return values.detach().cpu() if hasattr(values, "detach") else values


def _hinge(
    topology: Topology, unary: Any, weights: Any, truth: Array, pairwise: Any, margin: Any, solver: Any, run: Run
) -> Any:
    model = Model(topology, _on_cpu(unary), _on_cpu(pairwise), _on_cpu(weights))
    truth = model.checked_labels(truth, "truth")
    margins = class_margins(_on_cpu(margin), model.n_labels)
    rival = strongest_rival(model, truth, margins, truth, solver, run)
    sites = np.flatnonzero(rival != truth)
    costs = unary.reshape(-1, model.n_labels)
    at_sites = costs[sites, truth.flat[sites].astype(np.int64)] - costs[sites, rival.flat[sites].astype(np.int64)]
    paid = (_pair_costs(model, truth) - _pair_costs(model, rival)).ravel()
    slots = np.flatnonzero(paid)
    at_edges = weights.reshape(-1)[slots] * unary.new_tensor(paid[slots])
    return at_sites.sum() + at_edges.sum() + loss_of(rival, truth, margins)


def _pair_costs(model: Model, labels: Array) -> Array:
    """What each edge pays for each unit of its weight."""
    unweighted, costs = model.replace(weights=1), np.zeros(model.topology.edge_shape)
    for block in model.topology.edge_blocks(BLOCK):
        costs[block.slots] = unweighted.pair_costs(block, labels[block.tails], labels[block.heads])
    return costs
