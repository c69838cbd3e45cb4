"""Plain `minimize` on one thread: beside bkgco's expansion and toulbar2, and against the best energies known.

`python -m benchmarks.suites.auto pedigree1.uai side_chains:7` races toulbar2 on some files or seeded families alone.
"""

import json
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from statistics import mean
from time import perf_counter, process_time

import numpy as np

import minergy as mg
from benchmarks.factor_problems import FAMILIES
from benchmarks.harness import DATA, Table, duration, mean_times, race, times
from benchmarks.suites.moves import stereo, volume

REFERENCE = json.loads((DATA / "reference.json").read_text())
FILES = {path.name: path for path in sorted([*DATA.glob("uai/*"), *DATA.glob("opengm/*.h5")]) if path.suffix != ".evid"}
LIMIT, UNTUNED_SEEDS = 10, (100, 101)


def _percent(fraction):
    return f"{100 * fraction + 0:.3f}%".replace("-0.000", "0.000") if abs(fraction) < float("inf") else "none"


def _timed(model, **options):
    start = perf_counter()
    result = mg.minimize(model, threads=1, **options)
    return result, perf_counter() - start


def _defaults():
    table = Table("Default `auto`", ["Problem", "minergy", "bkgco", "Speed-up", "Energy / bkgco's", "Certified gap"])
    ratios = []
    for name, problem in (("Tsukuba", stereo("tsukuba")), ("Teddy", stereo("teddy")), ("MRI, 5 labels", volume())):
        ((ours, result),) = race(lambda problem=problem: mg.minimize(problem.model(), threads=1))
        ((theirs, energy),) = race(problem.peer("expansion"), seconds=0, rounds=1)
        assert result.bound <= energy
        ratios.append(theirs / ours)
        speed = duration(ours), duration(theirs), times(ratios[-1])
        table.add(name, *speed, f"{result.energy / energy:.4f}", _percent(result.gap))
    table.add("geometric mean", "", "", mean_times(ratios))
    return table


def _processor_time(prepare):
    """The answer and the time of the call that `prepare` makes. A quick one is repeated, as that clock is coarse."""
    wall, spent = [], []
    while len(wall) < 5 and sum(spent) < 0.3:
        call, start, before = prepare(), perf_counter(), process_time()
        answer = call()
        wall.append(perf_counter() - start), spent.append(process_time() - before)
    return answer, min(wall) if mean(spent) < 0.02 else min(*wall, mean(spent))


def _ours(model):
    def solve():
        stop = process_time() + LIMIT  # toulbar2's limit is on processor time too
        return mg.minimize(
            model, tolerance=0, time_limit=100 * LIMIT, threads=1, callback=lambda _: process_time() > stop
        )

    return _processor_time(lambda: solve)


def _toulbar2_on(path):
    import pytoulbar2

    def prepare():
        peer = pytoulbar2.CFN(resolution=7)
        peer.Read(path)
        return lambda: peer.Solve(timeLimit=LIMIT)

    return _processor_time(prepare)


def _toulbar2(model):
    """The peer's energy and seconds, reading left out, on the file as minergy rewrites it, evidence included.

    It gets a process of its own, since it changes its global settings during a search and would keep them.
    """
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as pool:
        mg.write(f"{folder}/model.uai", model)
        answer, seconds = pool.submit(_toulbar2_on, f"{folder}/model.uai").result()
    return model.energy(answer[0]) if answer else float("inf"), seconds


def _beside_toulbar2(title, names):
    columns = ["Model", "Energy", "Status", "Time", "toulbar2's energy", "Its time"]
    table, ratios = Table(f"{title}, with tolerance 0 and {LIMIT} s of processor time", columns), []
    for name in names:
        family, _, seed = name.partition(":")
        model = FAMILIES[family](np.random.default_rng(int(seed))) if seed else mg.read(FILES[name])
        mg.minimize(model, tolerance=0, time_limit=0.3)  # this loads the kernels
        (result, ours), (energy, theirs) = _ours(model), _toulbar2(model)
        assert result.bound <= energy + 1e-6
        if theirs < 0.7 * LIMIT:  # it does not say why it ends, and on a busy machine its timer fires early
            ratios.append(theirs / ours)
        table.add(name, f"{result.energy:.4f}", result.status, duration(ours), f"{energy:.4f}", duration(theirs))
    table.add(f"speed-up on the {len(ratios)} that toulbar2 proves", "", "", mean_times(ratios) if ratios else "")
    return table


def _binary_files():
    table = Table(
        "QUBO and max-cut files, with tolerance 0",
        ["Files", "Count", "Best known reached", "Worst shortfall", "Widest gap", "Longest time"],
    )
    for name, prefix, format in (
        ("bqp", "qubo/bqp", None),
        ("gka", "qubo/gka", "biqmac"),
        ("max-cut", "maxcut/", "maxcut"),
    ):
        rows = []
        for path, known in REFERENCE.items():
            if path.startswith(prefix):
                sign = -1 if known["kind"].startswith("max") else 1
                result, seconds = _timed(mg.read(DATA / path, format, maximize=sign < 0), tolerance=0)
                assert result.bound <= sign * known["value"]
                rows.append(((result.energy - sign * known["value"]) / abs(known["value"]), result.gap, seconds))
        short, gap, seconds = map(max, zip(*rows, strict=True))
        table.add(name, len(rows), sum(row[0] <= 0 for row in rows), _percent(short), _percent(gap), duration(seconds))
    return table


def tables():
    yield _defaults()
    yield _beside_toulbar2("Model files", FILES)
    yield _beside_toulbar2("Drawn models", [f"{family}:{seed}" for family in FAMILIES for seed in UNTUNED_SEEDS])
    yield _binary_files()


if __name__ == "__main__":
    print(_beside_toulbar2("Chosen models", sys.argv[1:] or FILES))
