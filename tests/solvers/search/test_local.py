import numpy as np
import pytest

import minergy as mg
from tests.solvers.test_auto import noisy


@pytest.mark.parametrize("search", [mg.Anneal, mg.Lns])
def test_a_bound_ends_the_search_on_an_easy_model(search):
    model = noisy((40, 40), 4, mg.Potts(), 6)
    result = mg.minimize(model, search())
    assert result.solver == search.name
    assert result.bound <= mg.minimize(model, tolerance=0).energy
    assert result.gap <= 0.01

    # The labels are the search's own: without the bound, it passes through the same ones.
    plain = mg.minimize(model, search(bounded=False), callback=lambda progress: progress.energy <= result.energy)
    assert (plain.status, plain.bound, plain.energy) == ("stopped", -np.inf, result.energy)


def test_messages_do_not_visit_a_model_that_is_mostly_fixed():
    fixed = np.zeros((40, 40), int)
    fixed[:6, :6] = -1
    assert mg.minimize(noisy((40, 40), 4, mg.Potts(), 6).replace(fixed=fixed), mg.Anneal(0.01)).bound == -np.inf
