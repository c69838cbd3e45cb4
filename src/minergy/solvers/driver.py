"""`minimize`, the one driver of all solvers.

It checks the arguments and asks the solver for its obstacle. An `Incumbent` then takes the solver's steps until they
end or a limit is met, and scores the best labels with the model. So a solver needs no clock, callback or result.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from minergy._arrays import Array, as_array, check_shape
from minergy._run import Callback, Run, check_amount
from minergy.errors import InputError, UnsupportedError
from minergy.model import Candidates, Model
from minergy.model.model import twin_bytes
from minergy.model.ranks import RankedPairs, ranked, ranked_bytes
from minergy.solvers.auto.solver import Auto
from minergy.solvers.base import Job, Solver, Steps
from minergy.solvers.incumbent import Incumbent
from minergy.solvers.mincut.cut import MinCut
from minergy.solvers.registry import SOLVERS, applicable
from minergy.solvers.rerun import prove_by_rerun
from minergy.solvers.result import Result
from minergy.topology.masked import MaskGraph

SMALL = 4096
"""A model with at most so many unary costs is worth proving, whatever the tolerance."""


def minimize(
    model: Model,
    solver: str | Solver = "auto",
    *,
    init: ArrayLike | None = None,
    tolerance: float = 0.01,
    time_limit: float | None = None,
    memory_limit: float | None = None,
    threads: int | None = None,
    callback: Callback | None = None,
    out: Any = None,
) -> Result:
    """Find a labelling of low energy, and say how far from optimal it can be.

    Parameters
    ----------
    model : the energy.
    solver : a name, or an object from `minergy.solvers` with options.
    init : labels to start from; `fixed` overrides them. The result is never worse.
    tolerance : the gap at which a method with a bound may stop; 0 asks for all that it can do. The gap must also
        be within this share of the energy above the sum of each term's minimum. Exact methods and small models
        ignore it.
    time_limit : the most seconds to take, compilation aside. The best answer so far is returned.
    memory_limit : bytes that the process may grow by, leaving out inputs, labels and compilation.
    threads : by default all cores that a CPU quota and OMP_NUM_THREADS allow. The labels do not depend on it.
    callback : receives a `Progress` now and then, and stops the run by returning True.
    out : an integer array in the topology's shape that receives the labels. It may be a store such as a Zarr array.

    Examples
    --------
    >>> from minergy import Grid, Model
    >>> result = minimize(Model(Grid(3), [[0, 5], [2, 1], [5, 0]], weights=2))
    >>> result.labels.tolist(), result.energy, result.status
    ([0, 1, 1], 3, 'optimal')
    """
    run = Run(threads, time_limit, memory_limit, callback)
    model = model.untrusted() if isinstance(model, Model) else model  # a user's own solver may pass on a trusted one
    return minimize_within(run, model, solver, init=init, tolerance=tolerance, out=out)


def minimize_within(
    run: Run,
    model: Model,
    solver: str | Solver = "auto",
    *,
    init: ArrayLike | None = None,
    tolerance: float = 0.01,
    out: Any = None,
) -> Result:
    """`minimize` as one part of a longer call, whose clock, threads, callback and reserved memory it shares."""
    if not isinstance(model, Model):
        raise InputError(f"model is a {type(model).__name__}; pass a Model (a Network has its own solve method)")
    check_amount(tolerance, "tolerance", "a relative gap")
    if out is not None:
        out = as_array(out, "out") if hasattr(out, "detach") else out  # a view of the tensor
        _check_out(out, model)
    method = checked_solver(solver)
    listed = model.unary.costs if isinstance(model.unary, Candidates) else model.unary
    job = Job(_checked_init(init, model), tolerance if math.prod(listed.shape) > SMALL else 0, run, out)
    if method.works_on_ranks and (size := ranked_bytes(model)) is not None:
        with run.reserve(size, "sorting the candidates"):
            return _drive_on_ranks(model.refreshed(), method, job)
    size = twin_bytes(model) if method.at_home_on_graphs else None
    # Labels on the grid may differ from those on the graph, unless they are a cut's or `auto` names other methods.
    if size is None or (isinstance(method, (Auto, MinCut)) and not run.fits(size)):
        return _drive(model.refreshed(), method, job)
    with run.reserve(size, "the graph of this mask"):
        return _drive_on_graph(model, method, job)


def _drive(model: Model, method: Solver, job: Job) -> Result:
    tolerance = 0 if method.exact or method.heeds_tolerance else job.tolerance
    best = Incumbent(model, job.init, method.loss(model))
    return best.drive(_steps(method, model, best, job), job.run, method.name, tolerance, job.out)


def _drive_on_graph(model: Model, method: Solver, job: Job) -> Result:
    """Solve a model with a sparse mask on the graph of its sites, and put the answer back on the grid."""
    twin = model.twin
    assert twin is not None
    graph = twin.topology
    assert isinstance(graph, MaskGraph)
    init = None if job.init is None else graph.gather(job.init)
    result = _drive(twin.trusted(), method, job._replace(init=init, out=None))  # its costs were copied just now
    return _translated(result, model, graph.scatter(result.labels, -1), graph.scatter(result.proven, False), job)


def _drive_on_ranks(model: Model, method: Solver, job: Job) -> Result:
    """Solve a model with `Candidates` in the ranks of each site's own labels, and name them again."""
    twin = ranked(model)
    assert isinstance(twin.pairs, RankedPairs)
    init = None if job.init is None else model.masked(twin.pairs.rank(job.init))
    result = _drive(twin, method, job._replace(init=init, out=None))
    return _translated(result, model, model.masked(twin.pairs.name(result.labels)), result.proven, job)


def _translated(result: Result, model: Model, labels: Array, proven: Array, job: Job) -> Result:
    """The result on a twin as one on the model itself."""
    energy = result.energy if isinstance(result.energy, int) else model.score(labels)  # sums of floats depend on order
    if job.out is not None:
        job.out[...], labels = labels, job.out
    return replace(result, labels=labels, energy=energy, bound=min(result.bound, energy), proven=proven)


def checked_solver(solver: str | Solver) -> Solver:
    """The solver as an object; a name gives its default options."""
    if isinstance(solver, str) and solver in SOLVERS:
        solver = SOLVERS[solver]()
    if not isinstance(solver, Solver):
        raise InputError(f"solver is {solver!r}; choose from {', '.join(SOLVERS)}")
    return solver


def _steps(solver: Solver, model: Model, best: Incumbent, job: Job) -> Steps:
    if obstacle := (yield from solver.examine(model, job.run)):
        others = [name for name in applicable(model) if name != solver.name]
        advice = f"these solvers apply: {', '.join(others)}" if others else "no other solver applies"
        raise UnsupportedError(f"solver {solver.name!r} cannot take this model: {obstacle}; {advice}")
    yield from solver.steps(model, job)
    if solver.reruns:
        yield from prove_by_rerun(solver, best, job)


def _checked_init(init: ArrayLike | None, model: Model) -> Array | None:
    if init is None:
        return None
    labels = model.checked_labels(init, "init").astype(np.int32, order="C")
    if model.fixed is not None:
        np.copyto(labels, model.fixed, where=model.fixed >= 0)
    return labels


def _check_out(out: Any, model: Model) -> None:
    if not (hasattr(out, "shape") and isinstance(getattr(out, "dtype", None), np.dtype)):
        raise InputError(f"out is a {type(out).__name__}; it must be an integer array")
    check_shape(out, "out", model.topology.shape)
    ends = np.array([0 if model.topology.mask is None else -1, model.n_labels - 1])
    if out.dtype.kind not in "biu" or (ends.astype(out.dtype) != ends).any():
        raise InputError(f"out has type {out.dtype}; it must hold the integers from {ends[0]} to {ends[1]}")
    check_writable(out, {"the model's unary": model.unary, "its weights": model.weights, "fixed": model.pins})


def check_writable(out: Any, inputs: dict[str, Any]) -> None:
    """Labels are written only after the whole solve, and while the inputs are still being read."""
    read_only = not out.flags.writeable if isinstance(out, np.ndarray) else getattr(out, "read_only", False)
    if read_only or not (hasattr(out, "dtype") and hasattr(out, "__setitem__")):
        raise InputError("out is read-only; pass an array that can be written, such as one from new_zarr")
    for name, given in inputs.items():
        arrays = isinstance(out, np.ndarray) and isinstance(given, np.ndarray)
        if given is out or (arrays and np.may_share_memory(out, given)):
            raise InputError(f"out would overwrite {name}; pass an array of its own")
