import os
import subprocess
import sys
from pathlib import Path
from random import Random

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="the caps on memory are Linux's")
@pytest.mark.parametrize(
    ("arguments", "environment"),
    [
        ("400 0 dimacs maxcut biqmac qbsolv uai lg thinqpbo evidence", {"NUMBA_BOUNDSCHECK": "1"}),
        ("60 0 npz npz-2 opengm image ome-zarr dicom dicom-tags header store command work-folder", {}),
    ],
    ids=["text", "binary"],
)
def test_mutated_files_are_read_rightly_or_refused(arguments, environment):
    done = subprocess.run(
        [sys.executable, "-m", "tests.io.fuzz", *arguments.split()],
        cwd=Path(__file__).parents[2],
        env={**os.environ, **environment, "PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("'read'") == done.stdout.count("'refused'") == len(arguments.split()) - 2


@pytest.mark.skipif(sys.platform != "linux", reason="the fuzzer needs the module resource")
@pytest.mark.parametrize(
    ("format", "seed", "outcome"),
    [
        pytest.param("header", 48, "read", id="an origin that lies 10**8 voxels away"),
        pytest.param("store", 12, "refused", id="Zarr metadata that lack a field"),
        pytest.param("store", 62, "refused", id="Zarr metadata of the wrong type"),
        pytest.param("ome-zarr", 1343, "read", id="labels for an image with two axes of channels"),
        pytest.param("command", 1294, "refused", id="rays of countless steps"),
    ],
)
def test_a_rare_file(format, seed, outcome, tmp_path):
    cases = pytest.importorskip("tests.io.fuzz").CASES
    assert cases[format](Random(f"{format} {seed}"), tmp_path) == outcome
