import base64
import dataclasses
import io
import math
import re
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import minergy as mg


def result(labels, **changes):
    plain = mg.Result(labels, 12345, 12000.5, np.broadcast_to(False, labels.shape), "converged", "trws", ())
    return replace(plain, **changes)


def picture(thing):
    found = re.search(r'base64,([^"]*)', thing._repr_html_())
    return found and np.asarray(Image.open(io.BytesIO(base64.b64decode(found[1]))))


def test_a_result_prints_as_a_table():
    assert str(result(np.arange(6).reshape(2, 3), proven=np.eye(2, 3, dtype=bool))).splitlines() == [
        "status: converged",
        "energy: 12,345",
        " bound: 12,000.5",
        "   gap: 2.79%",
        "proven: 2 of 6 sites",
        "solver: trws",
        "labels: shape (2, 3), from 0 to 5",
    ]


@pytest.mark.parametrize(("energy", "bound"), [(2.5, 2.5 - 1e-11), (0.0, -1e-15), (3, -math.inf)])
def test_a_proof_shows_no_gap(energy, bound):
    proven = dataclasses.replace(result(np.zeros(2, int), energy=energy, bound=bound), status="optimal")
    assert "   gap: 0%" in str(proven).splitlines()
    assert "gap=0," in repr(proven)


@pytest.mark.parametrize(
    ("energy", "bound"), [(3, -math.inf), (math.inf, -math.inf), (0, -1), (2**80, 2**80), (1, -50)]
)
@pytest.mark.parametrize("labels", [np.zeros((0, 4), int), np.full((1, 1), -1), np.array([[0.5, np.nan]])])
def test_odd_results_print(labels, energy, bound):
    odd = result(labels, energy=energy, bound=bound)
    assert "nan" not in str(odd)
    assert ("bound: none" in str(odd)) == (bound == -math.inf)
    assert f"{energy:,}" in odd._repr_html_()


def test_html_is_escaped():
    assert "&lt;b&gt;mine" in result(np.zeros(3), solver="<b>mine")._repr_html_()


@pytest.mark.parametrize("count", [2, 8, 40])
def test_the_picture_tells_labels_apart(count):
    labels = np.random.default_rng(0).integers(-1, count, (30, 40))
    colours = picture(result(labels)) @ [1 << 16, 1 << 8, 1]
    assert len(np.unique(colours)) == len(np.unique(colours * 100 + labels)) == count + 1
    for axis in range(3):
        assert np.array_equal(
            picture(result(np.stack([0 * labels, labels, 0 * labels], axis))), picture(result(labels))
        )


def test_real_labels_are_grey_only_outside_the_mask():
    grey = (picture(result(np.array([[-1, 0.5, np.nan]]))) == 128).all(axis=-1)
    assert grey.tolist() == [[False, False, True]]


@pytest.mark.parametrize(("shape", "size"), [((200, 150), (144, 192)), ((3, 4), (192, 144)), ((1, 5000), (192, 2))])
def test_pictures_have_one_size(shape, size):
    assert 'width="{}" height="{}"'.format(*size) in result(np.zeros(shape, int))._repr_html_()


def test_large_labels_stay_small_on_the_page():
    large = result(np.random.default_rng(0).integers(0, 4, (3000, 2000), np.int8))
    assert max(picture(large).shape) <= 192
    assert len(large._repr_html_()) < 50_000


def test_labels_in_a_store_are_not_read():
    stored = result(mg.Computed((10**5, 10**5), "int8", lambda window: pytest.fail("read")))
    assert "in a store" in str(stored)
    assert picture(stored) is None


def test_problems_and_cuts_have_short_forms():
    grid = mg.Grid((20, 30))
    network = mg.Network(grid, capacity=0, source=np.eye(20, 30) * 3, sink=1)
    model = mg.Model(grid, np.zeros((20, 30, 3)), label_costs=[1, 2, 3], terms=[mg.Spread([[0, 1]])] * 2)
    assert repr(model) == "Model(Grid((20, 30), 4 neighbours), 3 labels, Potts(), label costs, 2 Spread)"
    assert repr(network) == "Network(Grid((20, 30), 4 neighbours))"
    cut = network.solve()
    assert "20 of 600 nodes" in cut._repr_html_()
    assert ((picture(cut) != picture(cut)[0, 1]).any(axis=-1) == cut.source_side).all()
