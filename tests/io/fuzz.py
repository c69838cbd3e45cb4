"""Seeded mutations of valid files: `NUMBA_BOUNDSCHECK=1 python -m tests.io.fuzz CASES [FIRST_SEED [FORMAT ...]]`.

A reader must give the right problem or raise an `InputError`. The process caps its own memory, and each case's time.
"""

import faulthandler
import math
import re
import resource
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from functools import partial
from pathlib import Path
from random import Random

import h5py
import numpy as np
import psutil

import minergy as mg
from minergy import _machine
from minergy.compat import thinqpbo
from minergy.flow.regions import folder as work
from minergy.io.models import text
from tests.brute_force import random_model, with_candidates
from tests.campaign.kinds import with_shapes
from tests.io import fuzz_images as images
from tests.io import plain_readers as plain
from tests.io.mutations import attempt, mutated_arrays, mutated_bytes, mutated_text

MEMORY, SECONDS = 2**30, 60


def _number(rng, low=-9):
    return rng.choice([rng.randint(low, 9), rng.randint(low, 10**9), rng.randint(low, 99)])


def _lines(rng, tag, n, base, low):
    kinds = [_number] if rng.random() < 0.6 else [_number, lambda rng, low: rng.uniform(low, 9)]
    pairs = [
        sorted(rng.choices(range(base, n + base), k=2), reverse=bool(tag) and rng.random() < 0.5)
        for _ in range(rng.randrange(12))
    ]
    return [f"{tag}{i} {j} {rng.choice(kinds)(rng, low)}\n" for i, j in pairs]


def _valid_text(rng, format):
    n = rng.randint(2, 6)
    if format == "dimacs":
        lines, (s, t) = _lines(rng, "a ", n, 1, 0), rng.sample(range(1, n + 1), 2)
        return f"c x\np max {n} {len(lines)}\nn {s} s\nn {t} t\n" + "".join(lines)
    if format == "thinqpbo":
        edges = [["e", *rng.sample(range(n), 2), *(_number(rng) for _ in range(4))] for _ in range(rng.randrange(4))]
        rows = [["nodes", "=", n], [f"edges={len(edges)}"], ["labels=2"], ["type=double"], []]
        rows += [["n", i, _number(rng), rng.random()] for i in range(n)] + edges
        return "".join(" ".join(map(str, row)) + "\n" for row in rows)
    if format not in ("uai", "lg"):
        lines = _lines(rng, "", n, int(format != "qbsolv"), -9)
        return (f"p qubo 0 {n} 0 {len(lines)}\n" if format == "qbsolv" else f"{n} {len(lines)}\n") + "".join(lines)
    counts = rng.choices([1, 2, 2, 3], k=n)
    scopes = [rng.sample(range(n), min(n, rng.choice([0, 1, 2, 2, 2, 3]))) for _ in range(rng.randrange(5))]
    entries = rng.choice([[1, 0.5], [0, 1, 0.25, 3, 1e-7, rng.random()]])
    entries = [*entries, -2.5, -1e4, -math.inf] if format == "lg" else entries
    tables = [rng.choices(entries, k=math.prod(counts[i] for i in scope)) for scope in scopes]
    rows = [["MARKOV"], [n], counts, [len(scopes)], *([len(row), *row] for row in scopes + tables)]
    return "".join(" ".join(map(str, row)) + "\n" for row in rows)


def _energy_terms(thing, x):
    if isinstance(thing, mg.Model):
        return [thing.energy(x)]
    (tails, heads), x = thing.topology.edges.T, np.array(x)
    forward, backward = (np.broadcast_to(way, tails.shape) for way in (thing.capacity, thing.reverse))
    parts = thing.source[x == 1], thing.sink[x == 0], forward[x[tails] < x[heads]], backward[x[tails] > x[heads]]
    return [c for part in parts for c in part.tolist()]


def _check_energies(rng, thing, counts, energy):
    assert thing.topology.size == len(counts)
    for _ in range(4):
        x = [rng.randrange(count) for count in counts]
        terms = energy(x)
        found = sum(_energy_terms(thing, x))
        if isinstance(found, int) and all(isinstance(term, int) for term in terms):
            assert found == sum(terms), (found, terms)
        elif all(abs(term) < 1e300 or term == math.inf for term in terms):
            slack = 1e-11 * (1 + sum(abs(term) for term in terms))
            assert found == sum(terms) if math.isinf(slack) else abs(found - sum(terms)) <= slack, (found, terms)


def _check_refusal(error, expected):
    """A valid file may only be refused for its size or as infeasible, and any other with its line."""
    if not isinstance(error, (mg.TooLargeError, mg.InfeasibleError)):
        assert isinstance(expected, ValueError), error
        assert re.search(r"line \d+: |the line '|lists both", str(error)), error
    return "refused"


def _load(path):
    (graph := thinqpbo.QPBODouble()).load(path)
    return graph._model()


def text_case(format, rng, folder):
    content, path = mutated_text(rng, _valid_text(rng, format).encode()), folder / "case"
    path.write_bytes(content)
    text.BLOCK = rng.choice([7, 70, 2**21, 2**21])
    thing = attempt(_load if format == "thinqpbo" else partial(mg.read, format=format, threads=rng.randint(1, 3)), path)
    expected = attempt(getattr(plain, format), content, refusal=ValueError)
    if isinstance(thing, Exception):
        return _check_refusal(thing, expected)
    assert not isinstance(expected, Exception), "a broken file was read"
    if thing.topology.size < 1000:
        _check_energies(rng, thing, *expected)
    return "read"


def evidence_case(rng, folder):
    counts, observed = [2, 3, 1, 4], rng.sample(range(4), rng.randrange(4))
    pairs = "".join(f" {i} {rng.randrange(counts[i])}" for i in observed)
    content = mutated_text(rng, (rng.choice(["", "1\n"]) + f"{len(observed)}{pairs}\n").encode())
    (folder / "a.uai").write_text("MARKOV 4 2 3 1 4 0")
    (folder / "case").write_bytes(content)
    model = attempt(mg.read, folder / "a.uai", evidence=folder / "case")
    expected = attempt(plain.evidence, content, counts, refusal=ValueError)
    if isinstance(model, Exception):
        return _check_refusal(model, expected)
    assert expected == ([-1] * 4 if model.fixed is None else model.fixed.tolist())
    return "read"


def _thing(rng, format):
    numbers = np.random.default_rng(rng.getrandbits(32))
    if format == "npz-2":
        return with_candidates(numbers, rng.choice([random_model, with_shapes])(numbers))[0]
    if format == "opengm" or rng.random() < 0.5:
        return random_model(numbers)
    grid = mg.Grid((2, 3))
    if rng.random() < 0.3:
        topology = rng.choice([grid, mg.Graph(6, numbers.integers(6, size=(5, 2)))])
        return mg.Network(
            topology,
            capacity=numbers.random(topology.edge_shape),
            source=numbers.integers(5, size=topology.shape),
            sink=2,
        )
    bins, cliques = numbers.integers(3, size=grid.shape), [[0, 1, 5], [2, 3, 4]]
    terms = [
        mg.Factor([0, 4], [[1, 2], [3, 4]]),
        mg.RobustPn(cliques, 3, 0.4, weights=1 + bins),
        mg.Spread(cliques, [3, 0.5]),
        mg.Perimeter(grid, 2),
        mg.RiemannianPerimeter(grid, np.eye(2)),
        mg.Volume(3, 2),
        mg.Entropy(bins, 2),
        mg.KullbackLeibler(bins, [3, 1, 2], 5),
        mg.Convexity(3, [(1, 0)]),
    ]
    return mg.Model(grid, numbers.random((2, 3, 2)), label_costs=[1, 2], terms=rng.sample(terms, 2))


def _mutate_archive(rng, path):
    with np.load(path) as archive:
        arrays = mutated_arrays(rng, dict(archive))
    np.savez(path, **arrays)


def _mutate_hdf5(rng, path):
    with h5py.File(path) as file:
        names = []
        file.visit(names.append)
        arrays = {name: file[name][()] for name in names if isinstance(file[name], h5py.Dataset)}
    with h5py.File(path, "w") as file:
        file.update(mutated_arrays(rng, arrays))


def binary_case(format, rng, folder):
    path = folder / ("case.h5" if format == "opengm" else "case.npz")
    while isinstance(attempt(mg.write, path, _thing(rng, format)), Exception):
        pass
    if rng.random() < 0.3:
        path.write_bytes(mutated_bytes(rng, path.read_bytes()))
    else:
        (_mutate_hdf5 if format == "opengm" else _mutate_archive)(rng, path)
    thing = attempt(mg.read, path)
    if isinstance(thing, Exception):
        assert path.name in str(thing)
        return "refused"
    if isinstance(thing, mg.Model) and thing.topology.size < 1000:
        with np.errstate(over="ignore"):
            assert not math.isnan(thing.energy(np.zeros(thing.topology.shape, int)))
    return "read"


def work_folder_case(rng, folder):
    """A solve that resumes from a damaged folder is refused, or ends as if nothing had happened."""
    numbers = np.random.default_rng(rng.getrandbits(32))
    model = mg.Model(mg.Grid((12, 12)), numbers.integers(30, size=(12, 12, 2)), weights=8)
    with tempfile.TemporaryDirectory(dir=folder) as place:
        solver, calls = mg.solvers.Regions(region_size=40, folder=place), iter(range(rng.randrange(5, 40)))
        if mg.minimize(model, solver, callback=lambda _: next(calls, None) is None).status != "stopped":
            return "finished"
        files = sorted(Path(place).iterdir(), key=lambda path: (path.suffix, path.stat().st_size))
        path = rng.choice(files) if rng.random() < 0.4 else Path(place, work.MANIFEST)
        path.write_bytes(mutated_bytes(rng, path.read_bytes()))
        result = attempt(mg.minimize, model, solver, refusal=mg.FileError)
    if isinstance(result, Exception):
        return "refused"
    assert result.energy == result.bound == mg.minimize(model, "cut").energy
    return "read"


CASES = {
    **{
        format: partial(text_case, format)
        for format in ("dimacs", "maxcut", "biqmac", "qbsolv", "uai", "lg", "thinqpbo")
    },
    "evidence": evidence_case,
    **{format: partial(binary_case, format) for format in ("npz", "npz-2", "opengm")},
    "image": images.image_case,
    "ome-zarr": images.ome_zarr_case,
    "dicom": images.dicom_case,
    "dicom-tags": images.dicom_tags_case,
    "header": images.header_case,
    "store": images.store_case,
    "command": images.command_case,
    "work-folder": work_folder_case,
}


def main(count, first=0, *formats):
    warnings.filterwarnings("error", module="minergy")
    _machine.free_memory = lambda: 2**28
    resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().vms + MEMORY,) * 2)
    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        for format in formats or CASES:
            outcomes, start = Counter(), time.process_time()
            for seed in range(int(first), int(first) + int(count)):
                faulthandler.dump_traceback_later(SECONDS * (1 if outcomes.total() > 20 else 5), exit=True)
                try:
                    outcomes[CASES[format](Random(f"{format} {seed}"), Path(folder))] += 1
                except Exception:
                    outcomes["failed"] += 1
                    print(format, seed, traceback.format_exc(-2)[-600:], flush=True)
            print(format, dict(outcomes), f"{time.process_time() - start:.0f} s", flush=True)
            failures += outcomes["failed"]
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
