"""Energy and bound against time, as a picture."""

import math
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from minergy._show import shown_gap
from minergy.errors import FileError, InputError
from minergy.io.files import atomic_output
from minergy.solvers import Result


def check_plot(path: str) -> None:
    """Refuse, before any solving, a plot that could not be made."""
    if Path(path).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise FileError(f"cannot draw {path}; end its name in .png, .svg or .pdf")
    if find_spec("matplotlib") is None:
        raise InputError("--plot needs matplotlib; install minergy with the extra `plot`")


def plot_history(path: str, result: Result, sign: int) -> None:
    """Draw both curves, times `sign`. The first tenth of the run does not set the range, as it would hide the rest."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    end = max((point.seconds for point in result.history), default=0.0)
    late = []
    for name in ("energy", "bound"):
        points = [(p.seconds, sign * getattr(p, name)) for p in result.history if math.isfinite(getattr(p, name))]
        if points:
            seconds, values = np.array([*points, (end, points[-1][1])], float).T
            axes.step(seconds, values, ".-", where="post", label="value" if sign < 0 and name == "energy" else name)
            late += values[seconds >= end / 10].tolist()
    if late:
        if margin := (max(late) - min(late)) / 10:
            axes.set_ylim(min(late) - margin, max(late) + margin)
        axes.legend()
    axes.set(xlabel="seconds", title=f"{result.solver}: {result.status}, gap {shown_gap(result):.3%}")
    with atomic_output(path) as draft:
        figure.savefig(draft)
