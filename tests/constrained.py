"""Models with hard constraints, each built around a feasible labelling."""

from itertools import combinations

import numpy as np

import minergy as mg

HARD_SUDOKU = "8..........36......7..9.2...5...7.......457.....1...3...1....68..85...1..9....4.."
"""Arto Inkala's, which has one solution."""


def different(labels):
    return np.where(np.eye(labels), np.inf, 0)


def colouring(rng, sites, colours, degree, costs=0):
    hidden, ends = rng.integers(0, colours, sites), rng.integers(0, sites, (2 * sites * int(degree + 1), 2))
    edges = ends[hidden[ends[:, 0]] != hidden[ends[:, 1]]][: int(sites * degree / 2)]
    return mg.Model(mg.Graph(sites, edges), costs * rng.random((sites, colours)), different(colours))


def all_different(groups, unary, fixed):
    edges = sorted({pair for sites in groups for pair in combinations(sorted(sites), 2)})
    return mg.Model(mg.Graph(len(unary), edges), unary, different(unary.shape[1]), fixed=fixed)


def latin_square(rng, side, given, costs=0):
    cells = np.arange(side * side).reshape(side, side)
    hidden = (rng.permutation(side)[:, None] + rng.permutation(side)).ravel() % side
    fixed = np.where(rng.random(side * side) < given, hidden, -1)
    return all_different([*cells, *cells.T], costs * rng.random((side * side, side)), fixed)


def sudoku(clues):
    """`clues` holds a digit or a dot for each cell, row by row."""
    cells, fixed = np.arange(81).reshape(9, 9), [".123456789".index(clue) - 1 for clue in clues]
    boxes = cells.reshape(3, 3, 3, 3).swapaxes(1, 2).reshape(9, 9)
    return all_different([*cells, *cells.T, *boxes], np.zeros((81, 9)), fixed)


def clauses(rng, sites, count, costs=0):
    """Each factor forbids one labelling of three sites."""
    hidden, factors = rng.integers(0, 2, sites), []
    while len(factors) < count:
        scope, banned, table = rng.choice(sites, 3, replace=False), rng.integers(0, 2, 3), np.zeros((2, 2, 2))
        table[tuple(banned)] = np.inf
        if (banned != hidden[scope]).any():
            factors.append(mg.Factor(scope, table))
    return mg.Model(mg.Graph(sites, []), costs * rng.random((sites, 2)), terms=factors)
