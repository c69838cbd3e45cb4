"""Proofs for whole pictures: plain `minimize` with `tolerance=0` on one thread, and a second opinion on each optimum.

`python -m benchmarks.suites.proofs [--seconds 600] [MODEL ...]` takes some of the models, or another time limit.
A model's last row has its processor time, and the rows before it go by the clock.
"""

import argparse
import math
from time import perf_counter, process_time

import numpy as np

import minergy as mg
from benchmarks import middlebury
from benchmarks.checker import certified_bound
from benchmarks.harness import Table, duration, times
from benchmarks.suites.exact import stereo
from benchmarks.suites.moves import Problem

NAMES = "tsukuba", "venus", "motorcycle", "family", "teddy", "penguin", "pano"
MOMENTS = 10, 30, 60, 120, 300


def _model(name):
    return stereo((250, 370, 32), mg.Potts(), 30) if name == "motorcycle" else middlebury.model(name)


def _expansion_seconds(name, model):
    """bkgco refuses Venus's truncated quadratic as no metric, so it gets a linear term with the same cap."""
    pairwise = model.pairwise if name == "tsukuba" else mg.Linear(7)
    weights = np.ascontiguousarray(np.broadcast_to(model.weights, model.topology.edge_shape), np.int32)
    peer, start = Problem(model.unary, pairwise, weights).peer("expansion"), process_time()
    peer()
    return process_time() - start


def _cells(energy, bound):
    return energy, bound, "proven" if bound >= energy else f"{100 * (energy - bound) / energy:.4f}%"


def tables(names=NAMES, seconds=600):
    columns = ["Model", "Time", "Energy", "Bound", "Gap", "Proven sites", "Checker's bound", "Time / bkgco's expansion"]
    table = Table(f"Pictures, with tolerance 0 and {seconds:g} s", columns)
    for name in names:
        model = _model(name)
        mg.minimize(model, tolerance=0, time_limit=min(seconds, 10), threads=1)  # this loads the kernels
        start, used = perf_counter(), process_time()
        result = mg.minimize(model, tolerance=0, time_limit=seconds, threads=1)
        elapsed, used = perf_counter() - start, process_time() - used
        assert result.bound <= middlebury.BEST.get(name, result.energy)
        for moment in (moment for moment in MOMENTS if moment < 0.9 * elapsed):
            if so_far := [step for step in result.history if step.seconds <= moment and step.energy < math.inf]:
                table.add(name.title(), duration(moment), *_cells(so_far[-1].energy, so_far[-1].bound))
        checked = certified_bound(model) if result.status == "optimal" else ""
        assert checked == "" or checked <= result.energy
        peer = times(used / _expansion_seconds(name, model)) if name in ("tsukuba", "venus") else ""
        proven = f"{100 * result.proven.mean():.1f}%"
        table.add(name.title(), duration(used), *_cells(result.energy, result.bound), proven, checked, peer)
    yield table


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", metavar="MODEL", help=", ".join(NAMES))
    parser.add_argument("--seconds", type=float, default=600)
    arguments = parser.parse_args()
    for finished in tables(arguments.names or NAMES, arguments.seconds):
        print(finished, flush=True)
