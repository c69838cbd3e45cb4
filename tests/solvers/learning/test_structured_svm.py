import numpy as np
import pytest
from scipy.optimize import linprog

import minergy as mg
from tests.brute_force import all_labellings, energies


def parts_of(rng, topology, labels=2):
    """Two unary parts, and two on the edges."""
    nothing, shape = np.zeros((*topology.shape, labels)), (*topology.shape, labels)
    return [
        *(mg.Model(topology, rng.standard_normal(shape), weights=0) for _ in range(2)),
        *(mg.Model(topology, nothing, weights=rng.random(topology.edge_shape) ** 3) for _ in range(2)),
    ]


def generated(count, weights, topology, labels=2):
    rng, teacher = np.random.default_rng(0), mg.Fitted(np.array(weights), 0, 0, "converged")
    cases = [parts_of(rng, topology, labels) for _ in range(count)]
    return [(parts, mg.minimize(teacher.model(parts)).labels) for parts in cases]


@pytest.mark.parametrize(("labels", "side"), [(2, 12), (3, 8)])
def test_it_finds_weights_that_generated_the_labels(labels, side):
    examples = generated(5, [1, -0.5, 1, 0.2], mg.Grid((side, side)), labels)
    fitted = mg.fit(examples[:3], regularisation=1e-9)
    assert fitted.status == "converged"
    errors = [np.mean(mg.minimize(fitted.model(parts)).labels != truth) for parts, truth in examples]
    assert max(errors[:3]) == 0
    assert np.mean(errors[3:]) < 0.05


def test_its_bound_and_objective_enclose_the_least_hinge():
    rng, grid = np.random.default_rng(1), mg.Grid((2, 3), mask=[[1, 1, 1], [1, 1, 0]])
    examples = [(parts_of(rng, grid), rng.integers(0, 2, grid.shape)) for _ in range(4)]
    rows, limits = [], []
    for i, (parts, truth) in enumerate(examples):  # a row for each rival: its hinge is at most the example's slack
        rivals = all_labellings(parts[0])
        gains = np.transpose([part.energy(truth) - energies(part, rivals) for part in parts]) / 5
        rows.append(np.hstack([gains, np.tile(-np.eye(4)[i], (len(rivals), 1))]))
        limits.append((rivals != truth.ravel())[:, :5] @ np.array([1, 3])[truth.ravel()[:5]] / -5)
    signs = [(None, None)] * 2 + [(0, None)] * 6
    least = linprog([0] * 4 + [0.25] * 4, np.vstack(rows), np.concatenate(limits), bounds=signs).fun
    fitted = mg.fit(examples, margin=[1, 3], rounds=0, tolerance=1e-3)
    assert least * 0.998 < fitted.bound <= fitted.objective < least * 1.002
    assert fitted.objective >= least
    assert fitted.weights[2:].min() >= 0


def test_the_ramp_loss_lies_between_the_error_and_the_hinge():
    rng, grid = np.random.default_rng(2), mg.Grid((2, 3))
    examples = generated(12, [1, -0.5, 1, 0.2], grid)
    examples = [(parts, np.where(rng.random(grid.shape) < 0.15, 1 - truth, truth)) for parts, truth in examples]
    fitted, ramps, errors = mg.fit(examples, regularisation=1e-9, rounds=20, tolerance=1e-3), [], []
    for parts, truth in examples:
        rows = all_labellings(parts[0])
        costs, losses = energies(fitted.model(parts), rows), (rows != truth.ravel()).sum(axis=1)
        ramps.append((min(costs + losses) - min(costs - losses)) / 6)
        errors.append(losses[costs.argmin()] / 6)
    assert fitted.status == "converged"
    assert fitted.objective == pytest.approx(np.mean(ramps), rel=2e-3)
    assert np.mean(errors) <= fitted.objective < mg.fit(examples, regularisation=1e-9, rounds=0).bound


def test_truths_that_no_weights_reach_do_not_hold_the_smoothing_back():
    rng, grid, truth = np.random.default_rng(0), mg.Grid((32, 32)), np.pad(np.ones((16, 16), int), 8)
    nothing, cases = np.zeros((32, 32, 2)), []
    for _ in range(6):
        evidence = 2 * truth - 1 + 1.5 * rng.standard_normal(truth.shape)
        cases.append([mg.Model(grid, np.stack([evidence, 0 * evidence], -1), weights=0), mg.Model(grid, nothing)])
    examples = [(parts, truth ^ (rng.random(truth.shape) < 0.05)) for parts in cases[:3]]

    def error(fitted):
        return np.mean([mg.minimize(fitted.model(parts)).labels != truth for parts in cases[3:]])

    assert error(mg.fit(examples)) < min(error(mg.fit(examples, rounds=0)) / 2, 0.02)


def test_unknown_labels_do_not_count():
    rng, examples = np.random.default_rng(0), generated(6, [1, -0.5, 1, 0.2], mg.Grid((12, 12)))
    partial = [(parts, np.where(rng.random(truth.shape) < 0.5, truth, -1)) for parts, truth in examples[:4]]
    fitted = mg.fit(partial)
    assert np.mean([mg.minimize(fitted.model(parts)).labels != truth for parts, truth in examples]) < 0.03


@pytest.mark.parametrize("sign", [1, -1])
def test_a_few_known_labels_outweigh_the_first_weights(sign):
    rng, grid, truth = np.random.default_rng(0), mg.Grid((40, 40)), np.pad(np.ones((26, 28), int), [(7, 7), (6, 6)])
    others = mg.Model(grid, np.tile([sign, 0], (40, 40, 1)), weights=0), mg.Model(grid, np.zeros((40, 40, 2)))
    cases = [[mg.Model(grid, rng.normal(-np.eye(2)[truth], 0.7), weights=0), *others] for _ in range(4)]
    fitted = mg.fit([(parts, np.where(rng.random(truth.shape) < 0.03, truth, -1)) for parts in cases[:3]])
    assert np.mean(mg.minimize(fitted.model(cases[3])).labels != truth) < 0.05


def test_the_units_of_a_part_do_not_matter():
    examples = generated(2, [1, -0.5, 1, 0.2], mg.Grid((8, 8)))
    scaled = [([first.replace(unary=first.unary * 2.0**30), *rest], truth) for (first, *rest), truth in examples]
    assert mg.fit(scaled).weights == pytest.approx(mg.fit(examples).weights * [2.0**-30, 1, 1, 1])


def test_a_weighted_sum_has_the_weighted_energy():
    rng, graph = np.random.default_rng(0), mg.Graph(4, [(0, 1), (1, 2), (3, 0)])
    kinds = mg.Potts(), mg.Linear(), rng.random((3, 3)), rng.random((3, 3, 3))
    parts = [mg.Model(graph, rng.integers(0, 9, (4, 3)), kind, rng.integers(0, 9, 3)) for kind in kinds]
    for chosen in (parts, parts[:1] * 4, parts[3:] * 4):
        model, rows = mg.Fitted(np.array([1, 0.5, 2, 0]), 0, 0, "converged").model(chosen), all_labellings(parts[0])
        assert np.allclose(energies(model, rows), [1, 0.5, 2, 0] @ np.array([energies(part, rows) for part in chosen]))


def test_limits_and_bad_input():
    examples = generated(2, [1, -0.5, 1, 0.2], mg.Grid((8, 8)))
    assert mg.fit(examples, time_limit=0).status == "time_limit"
    assert mg.fit(examples, passes=1).status == "stopped"
    (parts, truth), other = examples[0], parts_of(np.random.default_rng(0), mg.Grid((8, 8), 2))
    for given, message in [
        ([], "empty"),
        ([parts], "must be a pair"),
        ([(parts[0], truth)], "list of models"),
        ([(parts, truth), (parts[1:], truth)], "has 3 parts; expected 4"),
        ([(parts, 0 * truth - 1)], "no true label"),
        ([(parts, truth + 1)], r"examples\[0\]\[1\]"),
        ([([parts[0], other[1]], truth)], "another topology"),
        ([([parts[0].replace(fixed=1 - truth)], truth)], "differ from its fixed"),
        ([([parts[2].replace(weights=np.inf)], truth)], "infinite cost"),
    ]:
        with pytest.raises(mg.InputError, match=message):
            mg.fit(given)
    for margin in (0, [0, 1]):
        with pytest.raises(mg.InputError, match="margin is 0"):
            mg.fit([(parts, 0 * truth)], margin=margin)
