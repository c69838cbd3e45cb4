import itertools
import pickle
import tracemalloc
from contextlib import suppress

import numpy as np
import pytest
from skimage import data as samples

from minergy import Model, TooLargeError, minimize
from minergy._finish import finish
from minergy._run import Run
from minergy.io.images.formats import read_image
from minergy.vision import denoise, denoise_model
from minergy.vision.denoising.hochbaum import uncapped_optimum

RNG = np.random.default_rng(0)
CLEAN = samples.camera()[100:200, 150:270].astype(float)
NOISY = (CLEAN + RNG.normal(0, 20, CLEAN.shape)).clip(0, 255).astype(np.uint8)


def error(image):
    return np.sqrt(np.mean(np.square(image - CLEAN)))


@pytest.mark.parametrize("seed", range(8))
def test_the_result_is_the_lowest_optimum_by_brute_force(seed):
    rng = np.random.default_rng(seed)
    image = rng.permutation([0, 4, *rng.integers(0, 5, 3)]).tolist()
    image = np.reshape([*image, 99], (2, 3))
    given = dict(mask=image != 99, smoothness=rng.uniform(0.1, 1.5), connectivity=1 + seed % 2, spacing=(1, 1.5))
    model = denoise_model(image, **given)
    labellings = np.array(list(itertools.product(range(5), repeat=6)))
    slots, tails, heads = model.topology.edge_list()
    energies = (32 * (labellings - image.ravel()) ** 2)[:, :5].sum(axis=1)
    energies += abs(labellings[:, tails] - labellings[:, heads]) @ model.weights.ravel()[slots].astype(int)
    result = denoise(image, **given)
    assert (result.energy, result.bound, result.status) == (energies.min(), energies.min(), "optimal")
    assert np.array_equal(result.labels.ravel(), labellings[energies == energies.min()].min(axis=0))


@pytest.mark.parametrize("known", [0.8, 1])
@pytest.mark.parametrize("smoothness", [0, 3, 40, 1e5, 1e9])
@pytest.mark.parametrize(
    ("shape", "connectivity", "levels"),
    [
        ((9, 21), 2, 256),
        ((40, 1), 2, 300),
        ((1, 40), 1, 17),
        ((4, 5, 6), 3, 33),
        ((9, 1, 1), 3, 4096),
        ((6, 1, 5), 2, 2),
    ],
)
def test_every_lane_and_shape_ends_in_a_minimum_cut_at_each_level(shape, connectivity, levels, smoothness, known):
    rng = np.random.default_rng(levels)
    image, mask = rng.choice([0, 1, *rng.random(3)], shape) * (levels - 1), rng.random(shape) < known
    image.flat[:2], mask.flat[:2] = (0, levels - 1), True
    given = dict(mask=mask, connectivity=connectivity, levels=levels, smoothness=smoothness)
    model, result = denoise_model(image, **given), denoise(image, **given)
    labels, unary = np.rint(result.labels).astype(int), model.unary[()]
    assert result.energy == model.energy(labels)
    assert (unary.min(), unary.max()) == model.unary_extent[:2]
    for level in {*labels.flat, *(labels + 1).flat} - {0, levels}:
        cut = minimize(Model(model.topology, unary[..., level - 1 : level + 1], weights=model.weights), "cut")
        assert np.array_equal(cut.labels, labels >= level)


@pytest.mark.parametrize(("scale", "dtype"), [(1, np.uint8), (200, np.uint16), (-100, np.int16), (1e-9, np.float32)])
def test_noise_falls_in_every_type(scale, dtype):
    restored = denoise((NOISY * float(scale)).astype(dtype)).labels
    assert restored.dtype == dtype
    assert error(restored / scale) < 0.55 * error(NOISY)


def test_channels_are_separate_images():
    colour = np.dstack([NOISY, NOISY[::-1], 255 - NOISY])
    result = denoise(colour, channel_axis=-1, smoothness=10)
    assert result.proven.shape == colour.shape
    assert np.array_equal(result.labels[..., 0], denoise(NOISY, smoothness=10).labels)
    first = denoise(np.moveaxis(colour, -1, 0), channel_axis=0, smoothness=10)
    assert np.array_equal(np.moveaxis(first.labels, 0, -1), result.labels)


def test_a_volume():
    clean = np.zeros((12, 30, 30))
    clean[3:9, 8:22, 8:22] = 100
    restored = denoise(clean + RNG.normal(0, 20, clean.shape), spacing=(2, 1, 1)).labels
    assert np.std(restored - clean) < 8


def test_holes_are_filled_whatever_they_hold_and_a_clean_image_stays():
    image = np.repeat([[20.0] * 10 + [200.0] * 10], 20, axis=0)
    known = np.ones(image.shape, bool)
    known[8:11, 3:17] = False
    assert np.array_equal(denoise(np.where(known, image, np.nan), mask=known).labels, image)
    assert np.array_equal(denoise(NOISY, smoothness=0).labels, NOISY)
    assert np.array_equal(denoise(np.full((1, 1), 7.5)).labels, [[7.5]])


def test_the_model_pickles():
    model = denoise_model(NOISY, cap=30)
    assert pickle.loads(pickle.dumps(model)).energy(NOISY) == model.energy(NOISY)
    assert model.pairwise.cap == 30


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (dict(image=np.zeros((5, 5, 3))), "channel_axis=-1"),
        (dict(image=np.zeros((3, 20, 20))), "channel_axis=0"),
        (dict(image=[[1, np.nan]]), r"image\[0, 1\] is nan"),
        (dict(image=[[1, np.nan]], mask=[[0, 1]]), r"image\[0, 1\] is nan"),
        (dict(image=NOISY, mask=0 * NOISY), "false everywhere"),
        (dict(image=NOISY, mask=NOISY.T), "mask has shape"),
        (dict(image=NOISY, levels=1), "levels"),
        (dict(image=NOISY, cap=-1), "cap"),
        (dict(image=np.zeros((0, 4))), "at least one pixel"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(ValueError, match=message):
        denoise(**arguments)


@pytest.mark.parametrize("name", ["house", "penguin"])
def test_middlebury_pictures_come_near_the_benchmarks_best(data, name):
    def grey(path):
        raster = read_image(data / "middlebury-mrf" / path)
        return raster.pixels.reshape(*raster.shape, -1)[..., 0].astype(int)

    image, mask, best = (grey(f) for f in (f"denoise/{name}-input.png", f"denoise/{name}-mask.png", f"best/{name}.png"))
    restored = denoise(image, mask=mask).labels
    assert abs(restored - best).mean() < 0.5 * abs(image - best)[mask > 0].mean()


@pytest.mark.parametrize("method", ["exact", "isotropic"])
def test_methods_over_real_values_agree_with_the_levels(method):
    known = np.ones(NOISY.shape, bool)
    known[40:42] = False
    colour = np.stack([NOISY, 255 - NOISY], -1)
    expected, result = (denoise(colour, mask=known, spacing=(2, 2), method=name) for name in ("levels", method))
    assert (result.labels.dtype, result.labels.shape) == (np.uint8, colour.shape)
    assert abs(result.labels - expected.labels.astype(int))[known].mean() < (0.2 if method == "exact" else 3)
    assert error(result.labels[..., 0]) < 0.65 * error(NOISY)
    assert 0 <= result.gap < 2e-3
    with pytest.raises(ValueError, match="takes no cap"):
        denoise(NOISY, method=method, cap=9)


def test_an_unknown_method_is_refused():
    with pytest.raises(ValueError, match="choose from levels, exact, isotropic"):
        denoise(NOISY, method="tv")


def test_a_hot_pixel_does_not_flatten_the_rest():
    image = NOISY.astype(np.float32)
    image[0, 0] = 1e7
    result = denoise(image)
    assert (result.status, result.labels.dtype) == ("optimal", np.float32)
    assert np.std((result.labels - CLEAN)[1:]) < 0.55 * error(NOISY)


def test_blank_surroundings_do_not_hide_the_noise():
    assert error(denoise(np.pad(NOISY, 60)).labels[60:-60, 60:-60]) < 0.6 * error(NOISY)


def test_a_clean_drawing_stays():
    drawing = samples.horse().astype(np.uint8) * 255
    assert np.array_equal(denoise(drawing).labels, drawing)


@pytest.mark.parametrize("method", ["levels", "exact", "isotropic"])
@pytest.mark.parametrize("base", [np.int64(2**53 - 99), np.int64(2**62 + 1), np.int64(-(2**63))])
def test_huge_whole_numbers_keep_their_last_digits(method, base):
    small, known = NOISY[:30, :30].astype(base.dtype), ~np.eye(30, dtype=bool)
    labels = denoise(np.where(known, small + base, 0), mask=known, method=method).labels
    assert labels.dtype == base.dtype
    assert np.array_equal(labels - base, denoise(small, mask=known, method=method).labels)


def test_whole_numbers_of_too_wide_a_range_are_refused():
    with pytest.raises(ValueError, match=f"image runs from 0 to {2**60 + 1}"):
        denoise([[0, 0], [2**60, 2**60 + 1]])


@pytest.mark.parametrize("holes", [0, 0.2])
def test_with_a_cap_the_default_comes_near_the_bound(holes):
    given = dict(cap=12, levels=64, mask=np.random.default_rng(5).random(NOISY.shape) >= holes)
    quick, bounded = denoise(NOISY, **given), denoise(NOISY, **given, tolerance=0.005)
    assert quick.solver == "hochbaum+expansion+trws"
    assert 0.95 * bounded.energy <= quick.bound <= bounded.energy
    assert bounded.bound <= quick.energy <= 1.02 * bounded.bound


def test_with_a_cap_and_little_memory_tiles_do_as_well():
    image = np.tile(NOISY, (3, 3))[:100, :100]
    whole, tiled = denoise(image, cap=12), denoise(image, cap=12, memory_limit=8e6)
    assert "tiles" in tiled.solver or np.array_equal(tiled.labels, whole.labels)
    assert 0.9 * whole.energy < tiled.bound < whole.bound <= tiled.energy < 1.002 * whole.energy
    assert tiled.energy == denoise_model(image, cap=12).energy(tiled.labels - image.min())


def test_without_memory_for_the_starting_flow_the_result_is_the_same():
    image = np.random.default_rng(0).integers(0, 60, (12, 30, 40), np.uint8)
    model = denoise_model(image, connectivity=3)
    tight = Run(memory_limit=120 * image.size)
    assert np.array_equal(finish(uncapped_optimum(model, tight)), finish(uncapped_optimum(model, Run())))
    assert tight.was_short_of_memory


def test_the_exact_method_names_what_ran():
    assert denoise(NOISY, method="exact").solver == "plateaus"
    assert denoise(NOISY, method="exact", smoothness=1e4).solver == "plateaus+parametric"
    assert denoise(NOISY, method="exact", mask=NOISY > 20).solver == "parametric"


@pytest.mark.parametrize("per_site", [150, 190, 230, 400])
def test_the_exact_method_keeps_within_a_memory_limit(per_site):
    image = np.tile(NOISY, (3, 3))
    expected = denoise(image, method="exact").labels
    tracemalloc.start()
    try:
        with suppress(*[TooLargeError] * (per_site < 400)):
            assert np.array_equal(denoise(image, method="exact", memory_limit=per_site * image.size).labels, expected)
        assert tracemalloc.get_traced_memory()[1] <= per_site * image.size
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("kind", "offset"), [(np.float32, 1e5), (np.float32, -1e6), (np.float64, 1e12)])
def test_the_bound_allows_for_values_that_their_type_rounds(kind, offset):
    """The same image near 0 has the same minimum, and there doubles resolve it."""
    image = (np.random.default_rng(0).normal(size=(12, 13)) + offset).astype(kind)
    least = denoise(image.astype(float) - offset, method="exact", smoothness=0.3).energy
    result = denoise(image, method="exact", smoothness=0.3)
    assert 0.95 * least < result.bound <= least < result.energy
