"""Every solver, constructor and task, on inputs that nothing was tuned on, at three sizes and on one thread.

`python -m benchmarks.suites.survey PATTERN` runs the rows whose "table: name" matches a regular expression.
A call is stopped after MINERGY_LIMIT seconds, and the largest size is left out where it would take about as long.
In brackets is how many times as fast as the other call minergy is.
"""

import math
import re
import sys

from benchmarks.harness import Table, duration, times
from benchmarks.survey import functions, soft, solvers, structure, tasks
from benchmarks.survey.clock import LIMIT, Timing, guarded

TINY = 256
PATIENCE = 1.25, 0.4  # the forecasts, in limits, up to which minergy and the other call try the largest size
TABLES = solvers.TABLES | tasks.TABLES | structure.TABLES | soft.TABLES | functions.TABLES
COLUMNS = ["Case", "Beside", f"{TINY} sites", "Usual sites", "Usual", "Ten times", "Growth", "Energy ratio"]


def _cell(ours, theirs):
    """minergy's time, and how many times as fast as the other that is."""
    if ours.refused:
        return "refused"
    if not math.isfinite(ours.seconds):
        return f"> {duration(LIMIT)}" if ours.seconds > 0 else ""
    if math.isnan(theirs.seconds):
        return duration(ours.seconds)
    ratio = min(theirs.seconds, LIMIT) / ours.seconds
    text = times(ratio) if ratio > 0.095 else f"1/{1 / ratio:.0f}"
    return f"{duration(ours.seconds)} ({'> ' * math.isinf(theirs.seconds)}{text})"


def _forecast(tiny, usual):
    """The seconds at the largest size, of which a fixed cost such as start-up is paid only once."""
    return usual.seconds + 9 * (usual.seconds - min(tiny.seconds, usual.seconds))


def _row(case):
    skipped, found = Timing(math.nan), []
    for n in (min(TINY, case.usual // 4), case.usual, 10 * case.usual):
        fits = [len(found) < 2 or _forecast(found[0][i], found[1][i]) < PATIENCE[i] * LIMIT for i in (0, 1)]
        if not fits[0]:
            found.append((skipped, skipped))
            continue
        pair = case.make(n)
        if not found:
            pair.ours(), pair.theirs()  # kernels and modules load here, once for all the forks
        ours, theirs = guarded(pair.ours, pair.score), guarded(pair.theirs, pair.score) if fits[1] else skipped
        if case.exact and None not in (ours.energy, theirs.energy):
            assert math.isclose(ours.energy, theirs.energy, rel_tol=1e-6), (case.name, n, ours, theirs)
        if ours.refused:
            print(ours.refused, file=sys.stderr)
        found.append((ours, theirs))
    _, (usual, other), (large, _) = found
    growth = large.seconds / usual.seconds
    tiny, *cells = (_cell(*timings) for timings in found)
    energy = f"{usual.energy / other.energy:.4f}" if usual.energy and other.energy else ""
    return case.name, case.beside, tiny, f"{case.usual:,}", *cells, f"{growth:.0f}x" * math.isfinite(growth), energy


def tables(pattern=""):
    for title, cases in TABLES.items():
        table = Table(title, COLUMNS)
        for case in cases():
            if re.search(pattern, f"{title}: {case.name}".replace("`", "")):
                table.add(*_row(case))
        if table.rows:
            yield table


if __name__ == "__main__":
    for finished in tables(*sys.argv[1:]):
        print(finished, flush=True)
