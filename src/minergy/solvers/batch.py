"""Many small models in one call: those of one kind are laid side by side and solved as one."""

import math
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress

import numpy as np

from minergy._arrays import Array, Number
from minergy._run import Progress, Run, check_amount
from minergy.errors import InputError
from minergy.model import Candidates, Model
from minergy.model.blocks import has_float_type
from minergy.model.costs import read
from minergy.model.restrict import side_by_side
from minergy.solvers.base import Solver
from minergy.solvers.driver import checked_solver, minimize_within
from minergy.solvers.mincut.cut import MinCut
from minergy.solvers.moves.base import MoveMaker
from minergy.solvers.moves.expansion import Expansion
from minergy.solvers.result import Result
from minergy.topology import Grid
from minergy.topology.windows import SideBySide

STACK = 1 << 19
"""Sites and edges solved at once: enough to hide the cost of a call, and few enough to stay in the cache."""


def minimize_many(
    models: Iterable[Model],
    solver: str | Solver = "auto",
    *,
    tolerance: float = 0.01,
    time_limit: float | None = None,
    memory_limit: float | None = None,
    threads: int | None = None,
) -> list[Result]:
    """Minimise each of many models, much faster than a loop over `minimize` if they are small.

    Parameters
    ----------
    models : any models. They need not be alike.
    solver : as in `minimize`. Here "auto" puts speed first where the pairwise cost is `Potts` or `Linear` and no
        weight is negative: it takes `cut` for two labels, and otherwise `expansion`, which gives no bound.
    tolerance, memory_limit, threads : as in `minimize`.
    time_limit : seconds for all models together.

    Examples
    --------
    >>> pair = [Model(Grid(2), [[0, 3, 9], [9, 3, 0]], weights=weight) for weight in (1, 8)]
    >>> [result.labels.tolist() for result in minimize_many(pair)]
    [[0, 2], [1, 1]]
    """
    if not isinstance(models, Iterable):
        raise InputError(f"models is a {type(models).__name__}; pass a list of Models, or call minimize")
    models, run = list(models), Run(threads, time_limit, memory_limit)
    check_amount(tolerance, "tolerance", "a relative gap")
    results: dict[int, Result] = {}

    def solve_stack(stack: list[int]) -> None:
        with suppress(InputError):  # alone, the model at fault is named, and the others may fit in memory
            shares = _solve_together([models[i] for i in stack], solver, tolerance, run.on_one_thread())
            results.update((i, share) for i, share in zip(stack, shares, strict=False) if share is not None)

    stacks = list(_stacks(models, solver))
    at_once = run.threads if memory_limit is None and len(stacks) > 1 else 1  # what fits must not depend on a race
    for first in range(0, len(stacks), at_once):
        run.map(solve_stack, stacks[first : first + at_once])
    for i in sorted(set(range(len(models))) - results.keys()):
        try:
            model = models[i].refreshed()
            results[i] = minimize_within(run, model, _chosen(solver, model), tolerance=tolerance)
        except InputError as error:
            raise type(error)(f"models[{i}]: {error}") from None
    return [results[i] for i in range(len(models))]


def _size(model: Model) -> int:
    return model.topology.size + math.prod(model.topology.edge_shape)


def _is_small_and_whole(model: Model) -> bool:
    """Whether solvers take the pairwise costs as they are, without rounding."""
    return model.integral and model.weights_extent.magnitude * model.pairwise_extent.magnitude < 2**31


def _kind(model: Model) -> Hashable | None:
    """Equal for models that can be joined; None for one that must stay alone."""
    topology, weights = model.topology, model.weights_extent
    if model.terms or model.label_costs or model.pairs.per_edge or weights.infinite or model.pairwise_extent.infinite:
        return None
    if isinstance(model.unary, Candidates):
        return None
    return (
        model.n_labels,
        model.pairs.key,
        (topology.shape, topology.offsets.tobytes()) if isinstance(topology, Grid) else None,
        (model.unary.dtype, model.weights.dtype, weights.low < 0),
        None if _is_small_and_whole(model) else math.frexp(weights.magnitude)[1] // 4,  # they will share one unit
    )


def _chosen(solver: str | Solver, model: Model) -> Solver:
    """The solver as an object. Under a metric, "auto" stands for a method that can take many models at once."""
    distance = model.pairs.distance
    if solver == "auto" and distance and distance.power == 1 and model.weights_extent.low == 0 and _kind(model):
        return MinCut() if model.n_labels <= 2 else Expansion()
    return checked_solver(solver)


def _keeps_parts_apart(method: Solver) -> bool:
    """Whether a method gives each unconnected part of a model the labels that it would get alone."""
    return isinstance(method, (MoveMaker, MinCut))


def _stacks(models: list[Model], solver: str | Solver) -> Iterator[list[int]]:
    """The numbers of two or more models of one kind at a time, which together are about as large as `STACK`."""
    groups: dict[Hashable, list[int]] = {}
    for i, model in enumerate(models):
        if not isinstance(model, Model):
            raise InputError(f"models[{i}] is a {type(model).__name__}; it must be a Model")
        groups.setdefault(_kind(model) or i, []).append(i)
    for group in groups.values():
        if not _keeps_parts_apart(_chosen(solver, models[group[0]])):
            continue
        stacks: list[list[int]] = [[]]
        filled = 0
        for i in group:
            if filled + (size := _size(models[i])) > STACK:
                stacks, filled = [*stacks, []], 0
            stacks[-1].append(i)
            filled += size
        yield from (stack for stack in stacks if len(stack) > 1)


def _solve_together(members: list[Model], solver: str | Solver, tolerance: float, run: Run) -> list[Result | None]:
    """Each member's result, or None where it must be solved again alone."""
    with run.reserve(8 * members[0].n_labels * sum(map(_size, members)), "this stack of models"):
        # The members' arrays may have changed since they were grouped. The joined model has just read them.
        joined, layout = side_by_side(members)
        if _kind(joined) is None or not _keeps_parts_apart(method := _chosen(solver, joined)):
            return [None] * len(members)
        whole = minimize_within(run, joined.trusted(), method, tolerance=tolerance)
        parts = layout.split_sites(whole.labels)
        energies = _shares_of_energy(whole, joined, layout)
    energies = energies or [model.score(labels) for model, labels in zip(members, parts, strict=True)]

    optimal, gap = whole.status == "optimal", whole.energy - whole.bound
    seconds = max((progress.seconds for progress in whole.history), default=0.0)
    # Rounded costs share one unit, which may be too coarse for a member whose energy is far below the others'.
    least_resolved = 0 if _is_small_and_whole(joined) else sum(map(abs, energies)) / len(members) / 64

    def share(model: Model, labels: Array, energy: Number) -> Result | None:
        if abs(energy) < least_resolved:
            return None
        if optimal and gap and not model.refreshed().closes(energy, energy - gap):
            return None
        bound = energy - gap if math.isfinite(gap) else -math.inf
        progress = Progress(seconds, energy, bound, whole.solver)
        return Result(labels, energy, bound, (labels >= 0) & optimal, whole.status, whole.solver, (progress,))

    return list(map(share, members, parts, energies))


def _shares_of_energy(whole: Result, joined: Model, layout: SideBySide) -> list[Number] | None:
    """The score of the joined model split among its members, if it is a sum of small integers. Else None.

    On small models, a call of `Model.score` for each would take as long as solving them.
    """
    if has_float_type(joined) or not _is_small_and_whole(joined) or joined.unary_extent.magnitude >= 2**31:
        return None
    labels = whole.labels
    unary = read(joined.unary).take(np.arange(0, labels.size * joined.n_labels, joined.n_labels) + labels.ravel())
    at_sites = np.multiply(unary.reshape(labels.shape), labels >= 0, dtype=np.int64)
    for edges in joined.topology.edge_blocks(STACK):  # each edge is charged to its first end
        costs = joined.pair_costs(edges, labels[edges.tails], labels[edges.heads]).astype(np.int64, copy=False)
        if isinstance(edges.tails, np.ndarray):
            np.add.at(at_sites, edges.tails, costs)
        else:
            at_sites[edges.tails] += costs
    sums = np.concatenate([[0], at_sites.cumsum()])
    assert sums[-1] == whole.energy
    shares: list[Number] = np.diff(sums[layout.starts]).tolist()
    return shares
