"""Reading and writing files of three sizes, beside the fastest general tools.

numpy.loadtxt, numpy.load and h5py only give or take bare arrays; minergy also checks them and builds the problem.
"""

import tempfile
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pytoulbar2

import minergy as mg
from benchmarks.harness import Table, duration, race, times

SIDES = {"tiny": 4, "usual": 70, "large": 222}


def _graph(side):
    sites = np.arange(side * side).reshape(side, side)
    pairs = (sites[:, :-1], sites[:, 1:]), (sites[:-1], sites[1:])
    return mg.Graph(side * side, np.concatenate([np.column_stack([a.ravel(), b.ravel()]) for a, b in pairs]))


def _network(graph, draw):
    m = len(graph.edges)
    return mg.Network(graph, capacity=draw(m), reverse=draw(m), source=draw(graph.n), sink=draw(graph.n))


def _qubo(graph, draw):
    return mg.Model(graph, draw((graph.n, 2)) * [0, 1], [[0, 0], [0, 1]], -2 * draw(len(graph.edges)))


def _cut(graph, draw):
    return mg.Model(graph, np.zeros((graph.n, 2), int), weights=-draw(len(graph.edges)))


def _potts(graph, draw):
    return mg.Model(graph, draw((graph.n, 3)), weights=draw(len(graph.edges)))


def _tables(graph, draw):
    return mg.Model(graph, draw((graph.n, 2)), draw((len(graph.edges), 2, 2)))


def _triples(graph, draw):
    terms = [mg.Factor([i, i + 1, i + 2], table) for i, table in enumerate(draw((graph.n // 4, 2, 2, 2)))]
    return mg.Model(mg.Graph(graph.n, graph.edges[:0]), draw((graph.n, 2)), terms=terms)


def _text_peer(path, header, columns, floats):
    """numpy.loadtxt and numpy.savetxt on the same lines."""
    load = partial(np.loadtxt, path, float if floats else int, skiprows=header, usecols=columns)
    rows, line = load(), "a " * columns[0] + "%d %d " + ("%.17g" if floats else "%d")
    return "NumPy", load, partial(np.savetxt, path.with_name("peer.txt"), rows, line)


def _uai_peer(path, floats):
    return "toulbar2", lambda: pytoulbar2.CFN(resolution=7, verbose=-1).CFN.read(str(path)), None


def _npz_peer(path, floats):
    def load():
        with np.load(path) as archive:
            return dict(archive)

    return "NumPy", load, partial(np.savez, path.with_name("peer.npz"), **load())


def _hdf5_peer(path, floats):
    def load():
        with h5py.File(path) as file:
            names = []
            file.visit(names.append)
            return {name: file[name][()] for name in names if isinstance(file[name], h5py.Dataset)}

    def save(arrays):
        with h5py.File(path.with_name("peer.h5"), "w") as file:
            file.update(arrays)

    return "h5py", load, partial(save, load())


_arcs_peer = partial(_text_peer, header=3, columns=(1, 2, 3))
_lines_peer = partial(_text_peer, header=1, columns=(0, 1, 2))
CASES = [
    ("DIMACS, integers", ".max", _network, False, _arcs_peer),
    ("DIMACS, decimals", ".max", _network, True, _arcs_peer),
    ("qbsolv, decimals", ".qubo", _qubo, True, _lines_peer),
    ("Biq Mac, integers", ".biqmac", _qubo, False, _lines_peer),
    ("max-cut, integers", ".mc", _cut, False, _lines_peer),
    ("UAI, a table per edge", ".uai", _tables, True, _uai_peer),
    ("UAI, factors of three", ".uai", _triples, True, _uai_peer),
    ("OpenGM, Potts", ".h5", _potts, True, _hdf5_peer),
    ("OpenGM, a table per edge", ".h5", _tables, True, _hdf5_peer),
    (".npz, Potts", ".npz", _potts, True, _npz_peer),
]


def _check(thing, back):
    if isinstance(thing, mg.Network):
        assert np.array_equal(back.capacity, thing.capacity)
    else:
        labels = np.arange(thing.topology.size) % 2
        assert np.isclose(back.energy(labels), thing.energy(labels), rtol=1e-12)


def _cells(ours, theirs):
    (our_time, _), *peer = race(ours, *filter(None, [theirs]), seconds=0.1, rounds=20 if theirs else 2)
    return duration(our_time), *((duration(peer[0][0]), times(peer[0][0] / our_time)) if peer else ("", ""))


def tables():
    columns = ["Format", "Size", "Peer", "Read", "Peer reads", "Speed-up", "Write", "Peer writes", "Speed-up"]
    table, rng = Table("Files", columns), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        for name, extension, build, floats, peer in CASES:
            draw = partial(rng.uniform if floats else rng.integers, 1, 100)
            for size, side in SIDES.items():
                thing, path = build(_graph(side), draw), Path(folder, size + extension)
                mg.write(path, thing)
                _check(thing, mg.read(path))
                peer_name, load, save = peer(path, floats=floats)
                reading = _cells(partial(mg.read, path), load)
                writing = _cells(partial(mg.write, path, thing), save if size != "large" else None)
                table.add(name, f"{path.stat().st_size / 1e3:,.1f} kB", peer_name, *reading, *writing)
    yield table
