"""Cuts prove most sites before the rest are solved. The bound, the tolerance and the limits are those of the whole."""

import itertools

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import minergy as mg
from minergy.vision.segmentation.undecided import CutsFirst


def scene(shape, classes):
    """Blotches that say little about the classes, and a bar for each."""
    image = gaussian_filter(np.random.default_rng(classes).normal(size=shape), 3)
    seeds = np.zeros(shape, np.uint8)
    for label in range(classes):
        seeds[len(seeds) // 3 : -len(seeds) // 3, (2 * label + 1) * shape[1] // (2 * classes)] = label + 1
    return image, seeds


def test_bounds_and_proofs_hold_against_brute_force():
    every, reduced = np.array(list(itertools.product(range(3), repeat=9))), 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        grid, unary = mg.Grid((3, 3)), rng.integers(0, 25, (9, 3))
        weights = rng.integers(0, 6, grid.edge_shape)
        labels, model = every.reshape(-1, 3, 3), mg.Model(grid, unary.reshape(3, 3, 3), weights=weights)
        energies = unary[np.arange(9), every].sum(axis=1)
        for row, offset in zip(weights * grid.edge_mask(), grid.offsets, strict=True):
            energies += (row * (labels != np.roll(labels, -offset, (1, 2)))).sum(axis=(1, 2))
        result = mg.minimize(model, CutsFirst())
        assert result.bound == result.energy == energies.min() == model.energy(result.labels)
        assert all(step.bound <= energies.min() <= step.energy for step in result.history)
        reduced += result.solver.startswith("kovtun+expansion")
    assert reduced > 10


@pytest.mark.parametrize(("shape", "classes"), [((150, 200), 3), ((150, 200), 6), ((40, 60, 30), 4)])
@pytest.mark.parametrize("masked", [False, True])
def test_strokes_of_several_classes_meet_the_tolerance(shape, classes, masked):
    image, seeds = scene(shape, classes)
    arguments = {"seeds": seeds, "smoothness": 12, "mask": np.indices(shape).sum(axis=0) > 30 if masked else None}
    model = mg.segment_model(image, **arguments)
    best = mg.segment(image, tolerance=0, **arguments)
    assert best.status == "optimal"
    assert best.energy <= mg.minimize(model).energy
    for options in {}, {"tolerance": 1e-4}:
        result = mg.segment(image, **arguments, **options)
        assert result.solver.startswith("kovtun")
        assert result.bound <= best.energy <= result.energy == model.energy(np.maximum(result.labels - 1, 0))
        assert result.gap <= options.get("tolerance", 0.01)
        assert np.array_equal(result.labels[result.proven], best.labels[result.proven]) or result.status == "optimal"


def test_a_named_solver_and_two_classes_are_left_alone():
    image, seeds = scene((150, 200), 4)
    assert mg.segment(image, seeds=seeds, solver="trws").solver == "trws"
    assert mg.segment(image, seeds=seeds.clip(0, 2)).solver == "cut"


def test_many_undecided_sites_are_solved_on_the_grid():
    model = mg.Model(mg.Grid((60, 60)), np.random.default_rng(0).integers(0, 20, (60, 60, 5)), weights=6)
    result = mg.minimize(model, CutsFirst())
    assert result.solver.startswith("kovtun+trws")
    assert result.energy == mg.minimize(model).energy


def test_without_room_for_the_cuts_auto_does_what_it_can():
    model = mg.segment_model(scene((150, 200), 4)[0], seeds=scene((150, 200), 4)[1])
    result = mg.minimize(model, CutsFirst(), memory_limit=4e6)
    assert "kovtun" not in result.solver
    assert result.energy == mg.minimize(model, memory_limit=4e6).energy


@pytest.mark.parametrize("method", ["kovtun", "expansion", "trws"])
def test_a_callback_can_stop_each_stage(method):
    image, seeds = scene((150, 200), 6)
    result = mg.segment(image, seeds=seeds, tolerance=0, callback=lambda progress: progress.solver == method)
    assert result.status in ("stopped", "optimal")
    assert result.bound <= result.energy == mg.segment_model(image, seeds=seeds).energy(result.labels - 1)
