"""Samples by perturbing and minimising: each is the optimum once Gumbel noise has been taken off every unary cost.

Without edges that draws exactly from the Gibbs distribution, and with them approximately. With two labels the noise
on the difference is logistic, and only terminal capacities change, so each cut starts from the last one's flow.

Papandreou and Yuille, "Perturb-and-MAP random fields", ICCV 2011.
"""

import math
from collections.abc import Iterator
from numbers import Real

import numpy as np

from minergy._arrays import Array, integer_type
from minergy._run import Callback, Run
from minergy.errors import InfeasibleError, InputError
from minergy.model import Model
from minergy.model.costs import read
from minergy.solvers.base import Solver
from minergy.solvers.common import check_count
from minergy.solvers.driver import checked_solver, minimize_within
from minergy.solvers.uncertainty.whole_network import is_one_cut, whole_network

_RESOLUTION = 2.0**-12  # in temperatures
_LARGEST_NOISE = 40  # in temperatures; float64 has no uniform number near enough to 0 or 1 to give more


def sample(
    model: Model,
    count: int,
    *,
    temperature: float = 1.0,
    seed: int | None = 0,
    solver: str | Solver = "auto",
    time_limit: float | None = None,
    memory_limit: float | None = None,
    threads: int | None = None,
    callback: Callback | None = None,
) -> Array:
    """Labellings drawn with probabilities near exp(-energy / temperature), by perturbing the costs and minimising.

    Parameters
    ----------
    model : the energy.
    count : the number of samples.
    temperature : the scale of the noise, in the units of the costs.
    seed : of the noise; None for a fresh one.
    solver : minimises each perturbed model, as in `minimize`.
    time_limit, memory_limit, threads, callback : as in `minimize`, for all samples together. A run that is stopped
        returns those that it has finished.

    Returns
    -------
    Labels of shape (count, *shape); -1 outside the mask.

    Examples
    --------
    >>> from minergy import Grid, Model
    >>> samples = sample(Model(Grid(3), [[0, 9], [1, 1], [9, 0]], weights=2), 400)
    >>> samples.mean(axis=0).round(1).tolist()
    [0.0, 0.5, 1.0]
    """
    run = Run(threads, time_limit, memory_limit, callback)
    if not isinstance(model, Model):
        raise InputError(f"model is a {type(model).__name__}; pass a Model")
    check_count(count, "count")
    check_count(0 if seed is None else seed, "seed")
    if not (isinstance(temperature, Real) and 0 < float(temperature) < math.inf):
        raise InputError(f"temperature is {temperature!r}; it must be a finite number above 0")
    model, method, rng = model.untrusted().refreshed(), checked_solver(solver), np.random.default_rng(seed)
    dtype, done = np.dtype(np.int8) if model.n_labels < 128 else integer_type(model.n_labels), 0
    with run.reserve(count * model.topology.size * dtype.itemsize + 24 * math.prod(model.unary.shape), "the samples"):
        samples = np.empty((count, *model.topology.shape), dtype)
        if method.name in ("auto", "cut") and is_one_cut(model):
            draws = _by_one_flow(model, float(temperature), rng, run)
        else:
            draws = _by_solver(model, float(temperature), rng, method, run)
        while done < count and not run.interrupts("sample"):
            if (labels := next(draws)) is not None:
                samples[done], done = labels, done + 1
    return samples[:done]


def _by_one_flow(model: Model, temperature: float, rng: np.random.Generator, run: Run) -> Iterator[Array | None]:
    """Samples without end, and None at pauses."""
    rise = 2 * _LARGEST_NOISE * temperature * model.topology.size
    problem, form, balance, *_ = yield from whole_network(model, rise, run, _RESOLUTION * temperature)
    engine, loaded, balance = problem.engine, problem.balances(), balance.astype(float)
    if model.fixed is not None:
        pins = model.fixed.ravel()
        balance[pins >= 0] = np.where(pins[pins >= 0], np.inf, -np.inf)
    while True:
        noisy = form.to_units(balance + rng.logistic(0, temperature, len(balance)), engine.lane)
        engine.excess += noisy - loaded
        engine.changed()
        loaded = noisy
        yield from engine.solve(run)
        yield model.masked(engine.smallest_source_side(run).view(np.int8).reshape(model.topology.shape))


def _by_solver(
    model: Model, temperature: float, rng: np.random.Generator, solver: Solver, run: Run
) -> Iterator[Array | None]:
    unary = read(model.unary)
    while True:
        result = minimize_within(run, model.replace(unary=unary - rng.gumbel(0, temperature, unary.shape)), solver)
        if result.status == "no_solution" and not run.interruption:
            raise InfeasibleError("no labelling was found that meets the hard constraints, so none can be sampled")
        yield None if run.interruption else result.labels
