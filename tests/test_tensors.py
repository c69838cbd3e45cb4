"""Every entry point gives for CPU tensors what it gives for NumPy arrays of the same values."""

import os
import subprocess
import sys

import numpy as np
import pytest

import minergy as mg

torch = pytest.importorskip("torch")

# All values are exact in bfloat16.
rng = np.random.default_rng(0)
SHAPE = 12, 16
GRID = mg.Grid(SHAPE)
BLOB = np.pad(np.ones((6, 8), bool), ((3, 3), (4, 4)))
GREY = (60 + 120 * BLOB + rng.integers(0, 30, SHAPE)).astype(np.float32)
COLOUR = np.stack([GREY, 255 - GREY, GREY // 2])
UNARY = rng.integers(0, 20, (*SHAPE, 2)).astype(np.float32)
EDGES = rng.integers(1, 5, GRID.edge_shape).astype(np.float32)
CHANCE = np.stack([0.75 - BLOB / 2, 0.25 + BLOB / 2])
SEEDS = np.zeros(SHAPE)
SEEDS[0], SEEDS[6, 6:9] = 1, 2
ALL = np.ones(SHAPE)
MODEL = mg.Model(GRID, UNARY)
POINTS = [[0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 1]]


def updated(t):
    network = mg.Network(GRID, capacity=t(EDGES), reverse=t(EDGES + 1), source=t(UNARY[..., 0]), sink=t(UNARY[..., 1]))
    network.update(t([3, 4]), source=t([50, 60]), sink=t(0))
    network.update_edges(t([1]), capacity=t([9]))
    return network.solve().source_side


def with_term(term):
    return mg.Model(GRID, UNARY, terms=[term]).energy(BLOB)


def built(model):
    return np.r_[
        model.unary[()].ravel(), np.ravel(model.weights[()]), [] if model.fixed is None else model.fixed.ravel()
    ]


CALLS = {
    "Grid": lambda t: mg.Grid(SHAPE, offsets=t([[1, 1]]), spacing=t([1, 2]), mask=t(BLOB)).edge_mask(),
    "Graph": lambda t: mg.Graph(3, t([[0, 1], [1, 2]])).edges,
    "mesh_graph": lambda t: mg.mesh_graph(t(POINTS), t([[0, 1, 2], [1, 3, 2]])).angles,
    "point_graph": lambda t: mg.point_graph(t(POINTS), 1).lengths,
    "superpixel_graph": lambda t: mg.superpixel_graph(t(SEEDS), spacing=t([1, 2]), mask=t(ALL)).mean(t(GREY)),
    "paint": lambda t: mg.superpixel_graph(SEEDS).paint(t([2, 1, 0])),
    "sparse_graph": lambda t: mg.sparse_graph(t([[0, 2], [3, 0]])).values,
    "minimum_cut": lambda t: mg.minimum_cut(t([[0, 2], [3, 0]]), 0, 1).value,
    "Network": updated,
    "Model": lambda t: mg.Model(
        GRID, t(UNARY), t([[0, 2], [3, 0]]), t(EDGES), fixed=t(BLOB * 2 - 1), label_costs=t([1, 2])
    ).energy(t(BLOB)),
    "Computed": lambda t: mg.Model(GRID, mg.Computed(UNARY.shape, "f4", lambda w: t(UNARY[w]))).energy(BLOB),
    "minimize": lambda t: mg.minimize(mg.Model(GRID, t(UNARY), weights=t(2)), init=t(BLOB)).labels,
    "minimize_many": lambda t: [r.labels for r in mg.minimize_many(mg.Model(GRID, u) for u in t([UNARY, -UNARY]))],
    "Factor": lambda t: with_term(mg.Factor(t([0, 70]), t([[1, 2], [3, 4]]))),
    "RobustPn": lambda t: with_term(mg.RobustPn(t([[0, 1, 70]]), t([4]), costs=t([1, 2]), weights=t(ALL))),
    "from_segments": lambda t: with_term(mg.RobustPn.from_segments(t(SEEDS), t(4))),
    "Spread": lambda t: with_term(mg.Spread(t([[0, 1, 70]]), t([4]))),
    "Entropy": lambda t: with_term(mg.Entropy(t(SEEDS))),
    "KullbackLeibler": lambda t: with_term(mg.KullbackLeibler(t(SEEDS), t([1, 2, 3]))),
    "Volume": lambda t: with_term(mg.Volume(t([3, 9]))),
    "Convexity": lambda t: with_term(mg.Convexity(1, t([[0, 1]]))),
    "Perimeter": lambda t: with_term(mg.Perimeter(GRID, t(GREY))),
    "is_submodular": lambda t: mg.is_submodular(t([[0, 1], [1, 0]])),
    "lovasz_extension": lambda t: mg.lovasz_extension(np.any, t([0.5, 0.25]))[1],
    "seeds": lambda t: mg.segment(t(COLOUR), seeds=t(SEEDS), mask=t(ALL), spacing=t([1, 2]), channel_axis=0).labels,
    "box": lambda t: built(mg.segment_model(t(GREY), box=t([1, 1, 11, 15]), fixed=t(-ALL), volume=t([30, 60]))),
    "no hint": lambda t: built(mg.segment_model(t(GREY), mask=t(ALL), histogram=(t([1, 9]), t([0, 128, 256])))),
    "batch": lambda t: built(
        mg.segment_model(
            t([COLOUR]), probabilities=t([CHANCE]), fixed=t([-ALL]), batch_axis=0, channel_axis=1, label_axis=1
        )
    ),
    "segment_large": lambda t: built(
        mg.segment_large_model(t(GREY), probabilities=t(CHANCE), spacing=t([1, 2]), label_axis=0)
    ),
    "Cutout": lambda t: mg.Cutout(t(GREY), seeds=t(SEEDS)).stroke(t([[1, 1], [1, 2]]), 2).labels,
    "denoise": lambda t: built(mg.denoise_model(t(COLOUR), mask=t(ALL), spacing=t([1, 2]), channel_axis=0, levels=4)),
    "denoise a picture": lambda t: built(mg.denoise_model(t(COLOUR.T), spacing=t([1, 2]), levels=4)),
    "denoise a volume": lambda t: built(mg.denoise_model(t(COLOUR), spacing=t([1, 1, 2]), levels=4)),
    "denoise_tv": lambda t: mg.denoise_tv(t(GREY), t(8), spacing=t([1, 2]), mask=t(ALL), known=t(ALL)),
    "deconvolve": lambda t: built(mg.deconvolve_model(t(GREY), t(np.ones((3, 3))), tones=t([70, 190]), mask=t(ALL))),
    "stereo": lambda t: built(mg.stereo_model(t(COLOUR), t(np.roll(COLOUR, -1, 2)), 3, channel_axis=0)),
    "stitch": lambda t: mg.stitch(t([COLOUR, COLOUR // 2]), masks=t([ALL, BLOB]), fixed=t(-ALL), channel_axis=0).labels,
    "composite": lambda t: mg.composite([t(COLOUR), t(COLOUR // 2)], t(BLOB), channel_axis=0),
    "edge_classes": lambda t: built(mg.edge_classes_model(t(GREY), t([70, 190]), edges=t(EDGES / 4))),
    "crofton_weights": lambda t: mg.crofton_weights(GRID, cost=t(GREY), metric=t(np.eye(2))),
    "flux_costs": lambda t: mg.flux_costs(GRID, t(EDGES)),
    "Edges": lambda t: mg.Edges(GRID, t(COLOUR), channel_axis=0).cost(),
    "with_geometry": lambda t: built(mg.with_geometry(mg.segment_model(probabilities=CHANCE[1]), t(GREY), flux=1)),
}


def as_array(values):
    return np.asarray(values, np.float32)


@pytest.mark.parametrize("name", CALLS)
def test_tensors_give_the_result_of_arrays(name):
    expected = CALLS[name](as_array)
    for dtype in torch.float32, torch.float16, torch.bfloat16:
        found = CALLS[name](lambda values, dtype=dtype: torch.tensor(as_array(values), dtype=dtype, requires_grad=True))
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("name", CALLS)
def test_each_argument_on_another_device_is_refused(name):
    given = []
    CALLS[name](lambda values: given.append(values) or as_array(values))
    for astray in range(len(given)):
        devices = iter(["cpu"] * astray + ["meta"] + ["cpu"] * len(given))
        with pytest.raises(mg.InputError, match=r"device 'meta'.*\.cpu\(\)"):
            CALLS[name](lambda values, devices=devices: torch.tensor(as_array(values), device=next(devices)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("classes", [1, 2, 150])
def test_a_networks_output(dtype, classes):
    logits = torch.tensor(rng.normal(0, 3, (2, classes, *SHAPE)), dtype=dtype, requires_grad=True)
    chances = (logits.softmax(1) if classes > 1 else logits.sigmoid()).contiguous(memory_format=torch.channels_last)
    images = torch.tensor(np.stack([COLOUR, COLOUR[::-1]]), dtype=dtype).contiguous(memory_format=torch.channels_last)
    whole = mg.segment_model(images, probabilities=chances, batch_axis=0, channel_axis=1, label_axis=1)
    for i in range(2):
        image, chance = (x[i].detach().float().movedim(0, -1).contiguous().numpy() for x in (images, chances))
        alone = mg.segment_model(image, probabilities=chance)
        np.testing.assert_array_equal(whole.unary[i], alone.unary)
        np.testing.assert_array_equal(whole.weights[:, i], alone.weights)


def test_a_batch_with_its_axes_unnamed_gets_advice_that_works():
    images, chances = torch.tensor(np.stack([COLOUR] * 3)), torch.tensor(np.stack([CHANCE] * 3))
    for arguments, advice in [
        ({}, "along axis 1, so set label_axis to that, and batch_axis to 0"),
        ({"batch_axis": 0}, "along axis 1, so set label_axis to that$"),
        ({"batch_axis": 0, "label_axis": 1}, "pass channel_axis=1$"),
    ]:
        with pytest.raises(mg.InputError, match=advice):
            mg.segment(images, probabilities=chances, **arguments)


def test_hints_may_keep_an_axis_for_their_one_channel():
    images, seeds = torch.tensor(np.stack([COLOUR] * 2)), torch.tensor(np.stack([SEEDS] * 2))[:, None]
    labels = mg.segment(images, seeds=seeds, mask=seeds >= 0, batch_axis=0, channel_axis=1).labels
    np.testing.assert_array_equal(labels, [BLOB + 1] * 2)


def test_a_stroke_from_torch_where():
    stroke = torch.zeros(SHAPE, dtype=torch.bool)
    stroke[1, 2] = stroke[10, 3] = True
    labels = mg.Cutout(GREY, seeds=SEEDS).stroke(torch.where(stroke), 2, reach=0).labels
    np.testing.assert_array_equal(labels, (BLOB | stroke.numpy()) + 1)


def test_a_tensor_is_borrowed_and_can_receive_the_labels():
    unary, out = torch.tensor(UNARY).movedim(-1, 0).contiguous(), torch.empty(SHAPE, dtype=torch.int64)
    model = mg.Model(GRID, unary.movedim(0, -1))
    assert np.shares_memory(model.unary, unary.numpy())
    mg.minimize(model, out=out)
    np.testing.assert_array_equal(out, mg.minimize(MODEL).labels)
    with pytest.raises(mg.InputError, match="move the first axis there"):
        mg.Model(GRID, unary)


def test_torch_and_networkx_are_never_imported():
    script = "import sys, minergy as mg; mg.__all__; print({'torch', 'networkx'} & set(sys.modules))"
    path = {"PYTHONPATH": os.pathsep.join(sys.path)}
    assert subprocess.check_output([sys.executable, "-c", script], text=True, env=os.environ | path).strip() == "set()"
