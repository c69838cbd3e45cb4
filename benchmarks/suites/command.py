"""The whole command on small files: with an empty compilation cache, and then with a full one."""

import os
import subprocess
import sys
import tempfile
from time import perf_counter

from benchmarks.harness import DATA, Table, duration

PHOTO, STROKES = DATA / "grabcut/images/106024.jpg", DATA / "grabcut/scribbles-2/106024.png"
COMMANDS = {
    "`--help`": ["--help"],
    "`solve`, a DIMACS file of 10,000 arcs": ["solve", DATA / "dimacs/boost-max_flow7.max"],
    "`segment`, 481 x 321 with strokes": ["segment", PHOTO, "--seeds", STROKES, "-o", "labels.png"],
    "`solve`, a UAI file of 228 variables": ["solve", DATA / "uai/Segmentation21_11.uai.xz"],
}


def tables():
    table = Table("The command, from start to exit", ["Command", "First run ever", "Later runs"])
    for name, arguments in COMMANDS.items():
        with tempfile.TemporaryDirectory() as folder:
            environment = {**os.environ, "NUMBA_CACHE_DIR": folder, "PYTHONPATH": os.pathsep.join(sys.path)}
            environment |= {"PYTHONDONTWRITEBYTECODE": ""}  # an installed package has its byte code
            spent = []
            for _ in range(4):
                start = perf_counter()
                command = [sys.executable, "-m", "minergy", *arguments]
                subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
                spent.append(perf_counter() - start)
        table.add(name, duration(spent[0]), duration(min(spent[1:])))
    yield table
