"""`minimize_submodular` against all subsets."""

import itertools

import numpy as np

import minergy as mg
from tests.campaign.awkward import pick


def random_function(rng, n):
    """Concave, cut and coverage terms of any scale, and perhaps giants that act as hard constraints.

    It takes sets as rows, so that it also serves as a chained function.
    """
    whole, scale = rng.random() < 0.4, pick(rng, 1, 1, 1e-3, 2.0 ** rng.integers(-60, 61))

    def draw(shape, share):
        return (rng.integers(0, 4, shape) if whole else rng.random(shape)) * (rng.random(shape) < share)

    loads, arcs, covers = draw((n, 3), 0.6), draw((n, n), pick(rng, 0, 0.3)), draw((n, 3), pick(rng, 0, 0.4))
    prizes, constant = draw(n, 1) * pick(rng, 1, 2) - draw(n, 0.3), pick(rng, 0, 0, 7, -1000)
    giant = scale * pick(rng, 0, 0, 0, 1e9, 1e12, 1e15, 1e18, 1e30) * pick(rng, 1, rng.uniform(1, 100, 3))
    barred, needed = rng.random((2, n)) < pick(rng, 0, 0.15)
    links = rng.random((n, n)) < pick(rng, 0, 0.05, 0.15)
    links = pick(rng, links, links | links.T)

    def function(sets):
        concave = np.minimum(sets @ loads, 3) if whole else np.sqrt(sets @ loads)
        usual = concave.sum(-1) + (sets @ arcs * ~sets).sum(-1) + (sets @ covers > 0).sum(-1) - sets @ prizes
        breaches = (sets & barred).sum(-1), (~sets & needed & ~barred).sum(-1), (sets @ (links * 1) * ~sets).sum(-1)
        return scale * (usual + constant) + (np.stack(breaches, -1) * giant).sum(-1)

    return function, scale


def small(rng):
    n = int(rng.integers(0, 11))
    function, scale = random_function(rng, n)
    least = function(np.array(list(itertools.product([False, True], repeat=n)), bool).reshape(2**n, n)).min()
    limit = rng.integers(0, 30) if rng.random() < 0.15 else None
    if rng.random() < 0.8:
        sizes = np.arange(n + 1)[:, None]
        result = mg.minimize_submodular(
            lambda order: function(order.argsort() < sizes), n, chained=True, iterations=limit
        )
    else:
        result = mg.minimize_submodular(function, n, iterations=limit)
    noise = 1e-13 * (abs(least) + 10 * scale)  # the function's own
    assert abs(result.value - function(result.members)) <= noise + 1e-13 * abs(result.value)
    assert result.bound <= least + noise, f"{result!r} is above the minimum {least}"
    assert limit is not None or result.status == "optimal", f"{result!r} is unproven; the minimum is {least}"
    assert result.status != "optimal" or result.value <= least + 1e-9 * abs(least) + noise, f"{result!r} misses {least}"
