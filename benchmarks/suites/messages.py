"""Message passing: iterations beside bkgco's expansion, the methods against time, and what tightening adds.

The curves on Tsukuba are drawn into build/message-passing.png.
"""

import numpy as np

import minergy as mg
from benchmarks import middlebury
from benchmarks.harness import DATA, ROOT, Table, duration, peak_bytes, race, times
from benchmarks.suites.moves import stereo, volume
from minergy._finish import finish
from minergy._run import Run
from minergy.solvers.messages.bp import Bp
from minergy.solvers.messages.dag import AugmentingDag
from minergy.solvers.messages.diffusion import Diffusion
from minergy.solvers.messages.trw import Trw
from minergy.solvers.messages.trws import Trws, TrwsMessages

BEST = {"tsukuba": 369218, "venus": 3048043, "teddy": 1338438}
PLOT = ROOT / "build" / "message-passing.png"


def teddy(labels=np.s_[:], **changes):
    problem = stereo("teddy")
    return problem._replace(unary=np.ascontiguousarray(problem.unary[..., labels]), **changes)


PROBLEMS = {
    "Teddy, 60 labels, Potts": teddy,
    "Teddy, 32 labels, Potts": lambda: teddy(np.s_[14:46]),
    "Teddy, 60 labels, linear to 4": lambda: teddy(pairwise=mg.Linear(4)),
    "Tsukuba, 16 labels, linear to 2": lambda: stereo("tsukuba"),
    "MRI, 25 x 112 x 112, 5 labels": volume,
}


def loaded(model, threads):
    state = TrwsMessages(model, Run(threads))
    finish(state.load())
    return state


def iterations():
    table = Table(
        "TRW-S iterations in the time that bkgco's expansion takes to converge",
        ["Problem", "Set-up", "Iteration", "bkgco", "Iterations", "Gain from a second thread"],
    )
    for name, make in PROBLEMS.items():
        problem = make()
        model = problem.model()
        states = [loaded(model, threads) for threads in (1, 2)]
        (ours, _), (paired, _), (setup, _) = race(
            *(lambda state=state: finish(state.iterate()) for state in states), lambda m=model: loaded(m, 1)
        )
        ((theirs, energy),) = race(problem.peer("expansion"), rounds=1)
        assert 0.98 * energy < states[0].bound <= energy
        table.add(name, duration(setup), duration(ours), duration(theirs), round(theirs / ours), times(ours / paired))
    return table


def memory():
    setup = """import ctypes, minergy as mg
from benchmarks.suites.messages import Trws, middlebury, np, stereo
model = middlebury.model("teddy")
stereo("teddy", np.s_[:40, :40]).solve(Trws(1))
ctypes.CDLL("libc.so.6").malloc_trim(0)"""
    used = peak_bytes(setup, "mg.minimize(model, Trws(5), threads=1)")
    table = Table("Memory of `trws`", ["Problem", "Peak", "Bytes per site and label"])
    table.add("Teddy, 60 labels", f"{used / 1e6:.0f} MB", f"{used / middlebury.model('teddy').unary.size:.1f}")
    return table


def draw(results, optimum):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.subplots()
    for name, result in results.items():
        seconds, energies, bounds = np.array([(p.seconds, p.energy, p.bound) for p in result.history]).T
        (line,) = axes.step(seconds, 100 * (energies / optimum - 1), where="post", label=name)
        axes.step(seconds, 100 * (bounds / optimum - 1), "--", where="post", color=line.get_color())
    axes.axhline(0, color="black", linewidth=0.5)
    axes.set_yscale("symlog", linthresh=0.01)
    axes.set(xscale="log", xlabel="seconds", ylabel="% above the optimum")
    axes.set_title("Tsukuba: energy (solid) and lower bound (dashed)")
    axes.legend()
    PLOT.parent.mkdir(exist_ok=True)
    figure.savefig(PLOT, dpi=120)


def methods():
    model, results = middlebury.model("tsukuba"), {}
    table = Table(f"Tsukuba, whose optimum is {BEST['tsukuba']}", ["Solver", "Energy", "Bound", "Status", "Time"])
    for solver in (Trws(), Trw(), Diffusion(), AugmentingDag(), Bp()):
        mg.minimize(model, type(solver)(iterations=1), threads=1)
        limit = 20 if solver.name == "dag" else 8  # it takes seconds to write out its tables
        ((seconds, result),) = race(
            lambda s=solver, t=limit: mg.minimize(model, s, tolerance=0, time_limit=t, threads=1), rounds=1
        )
        assert result.bound <= BEST["tsukuba"] <= result.energy
        results[solver.name] = result
        table.add(solver.name, result.energy, result.bound, result.status, duration(seconds))
    draw(results, BEST["tsukuba"])
    return table


def tightening():
    models = {name.title(): middlebury.model(name) for name in BEST}
    models |= {name: mg.read(DATA / "uai" / f"{name}.uai") for name in ("Grids_11", "Grids_12", "Grids_15")}
    table = Table("`Trws(tighten=True)` with tolerance 0", ["Model", "Energy", "Bound", "Status", "Time"])
    mg.minimize(models["Grids_11"], Trws(tighten=True), tolerance=0)  # compiles what two labels need
    for name, model in models.items():
        ((seconds, result),) = race(
            lambda m=model: mg.minimize(m, Trws(tighten=True), tolerance=0, threads=1), rounds=1
        )
        assert result.bound <= BEST.get(name.lower(), result.energy)
        table.add(name, round(result.energy, 6), round(result.bound, 6), result.status, duration(seconds))
    return table


def tables():
    yield iterations()
    yield memory()
    yield methods()
    yield tightening()
