import numpy as np
import pytest
from scipy.ndimage import convolve, uniform_filter

from minergy import minimize
from minergy.io.images.formats import read_image
from minergy.vision import deconvolve, deconvolve_model
from minergy.vision.deconvolution.deconvolve import UNIT
from minergy.vision.deconvolution.grey_levels import estimated_grey_levels

Y, X = np.mgrid[:40, :48]
PRINT = ((X % 6 < 2) & (Y > 5) & (Y < 20)) | (np.hypot(Y - 30, X - 24) // 3 == 2)


@pytest.mark.parametrize(("shape", "size"), [((9,), (5,)), ((6, 7), (3, 5)), ((2, 3), (5, 5)), ((4, 3, 5), (3, 1, 3))])
def test_the_energy_is_the_squared_error(shape, size):
    rng = np.random.default_rng(0)
    image, kernel, mask = rng.uniform(10, 30, shape), rng.random(size), rng.random(shape) < 0.8
    model = deconvolve_model(image, kernel, tones=(30, 10), smoothness=0, mask=mask)
    for labels in rng.integers(0, 2, (5, *shape)):
        blurred, whole = (convolve(x, kernel, mode="constant") for x in (1.0 * labels, np.ones(shape)))
        assert model.energy(labels) / UNIT == pytest.approx(
            np.square((30 - image) / 20 - blurred / whole)[mask].sum(), 1e-3
        )


def test_the_many_small_weights_of_a_wide_kernel_are_not_rounded():
    disc = np.hypot(Y - 12, X - 12)[:24, :24] < 7
    image, blur, _ = scanned(np.random.default_rng(0), disc, np.ones((15, 15)), 0.005)
    result = deconvolve(image, blur, tones=(0, 1), smoothness=0)
    blurred = scanned(np.random.default_rng(0), result.labels, blur, 0)[0]
    assert result.energy / UNIT == pytest.approx(np.square(image - blurred).sum(), 1e-3)


@pytest.mark.parametrize("noise", [0, 0.05, 0.1])
def test_print_is_recovered_with_estimated_tones_and_noise(noise):
    blurred = uniform_filter(1.0 * PRINT, 3) + np.random.default_rng(0).normal(0, noise, PRINT.shape)
    image = np.rint(9000 + 20000 * blurred).astype(np.uint16)
    result = deconvolve(image, np.ones((3, 3)))
    assert np.mean(result.labels != PRINT) <= 0.002 + 0.15 * noise
    assert result.energy == deconvolve_model(image, np.ones((3, 3))).energy(result.labels)


@pytest.mark.parametrize(("shape", "size"), [((30, 4), (3, 3)), ((2, 45), (5, 3)), ((20, 2, 2), (3, 3, 3))])
@pytest.mark.parametrize("smoothness", [0, 0.05])
def test_annealing_finds_the_optimum_of_a_narrow_strip(shape, size, smoothness):
    rng = np.random.default_rng(1)
    image, blur, _ = scanned(rng, rng.random(shape) < 0.4, rng.random(size), 0.1)
    given = dict(tones=(0, 1), smoothness=smoothness, mask=rng.random(shape) < 0.95)
    result, optimum = deconvolve(image, blur, **given), minimize(deconvolve_model(image, blur, **given), tolerance=0)
    assert (result.solver, optimum.status) == ("grid-anneal", "optimal")
    assert optimum.energy <= result.energy <= 1.02 * optimum.energy


def test_heavy_noise_gets_a_bound_and_proven_sites():
    image, blur, _ = scanned(np.random.default_rng(2), PRINT[4:10], np.ones((3, 3)), 0.25)
    result, best = deconvolve(image, blur), minimize(deconvolve_model(image, blur), tolerance=0)
    assert (result.solver, best.status) == ("grid-anneal+qpbo", "optimal")
    assert 0.8 * best.energy < result.bound <= best.energy <= result.energy
    assert result.proven.mean() > 0.3


@pytest.mark.parametrize(("taps", "status"), [(7, "optimal"), (25, "converged")])
def test_a_bar_code_is_proven_under_a_short_blur_and_annealed_under_a_long_one(taps, status):
    rng = np.random.default_rng(3)
    bars = np.repeat(rng.random(60) < 0.5, 8)
    image, blur, _ = scanned(rng, bars, np.ones(taps), 0.03)
    result = deconvolve(image, blur, tones=(0, 1))
    assert (result.status, result.solver == "grid-anneal") == (status, status != "optimal")
    assert result.energy <= deconvolve_model(image, blur, tones=(0, 1)).energy(bars)


@pytest.mark.parametrize("value", [0, -5, 1e30])
def test_a_flat_image_has_one_tone(value):
    assert not deconvolve(np.full((5, 6), value), np.ones((3, 3))).labels.any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (dict(kernel=np.ones((2, 3))), "odd size"),
        (dict(image=np.ones((5, 5, 3))), "grey"),
        (dict(kernel=[[1, -1, 1]]), r"kernel\[0, 1\]"),
        (dict(kernel=[[0]]), "all 0"),
        (dict(kernel=np.ones((99, 99))), "too many"),
        (dict(tones=(1, 1)), "different"),
        (dict(smoothness=-1), "smoothness"),
        (dict(image=[[np.nan]]), "nan"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(ValueError, match=message):
        deconvolve(**{"image": PRINT, "kernel": np.ones((3, 3)), **arguments})


def test_the_published_energy_and_a_lower_one(data):
    image, truth = (read_image(data / "pseudo-bound" / name).pixels for name in ("ECCV_0.1_blur.png", "eccv.png"))
    image, truth = (x.reshape(*x.shape[:2], -1)[..., 0] for x in (image, truth))
    given = dict(tones=(0, 255), smoothness=0, mask=np.pad(np.ones(np.subtract(image.shape, 2)), 1))
    assert deconvolve_model(image, np.ones((3, 3)), **given).energy(truth > 127) / UNIT == pytest.approx(70.9743, 2e-3)
    assert deconvolve(image, np.ones((3, 3)), **given).energy / UNIT < 1.02 * 52.9157


@pytest.mark.parametrize("value", [np.nan, 3000])
def test_an_unknown_or_hot_pixel_harms_only_its_neighbours(value):
    image = uniform_filter(1.0 * PRINT, 3) + np.random.default_rng(0).normal(0, 0.05, PRINT.shape)
    image[35, 4] = value
    assert (
        np.mean(deconvolve(image, np.ones((3, 3)), mask=image == image, solver="trust-region").labels != PRINT) < 0.02
    )


BELL = np.exp(-(np.arange(-2, 3) ** 2) / 2)
KERNELS = {"box": np.ones((3, 3)), "wide": np.ones((5, 5)), "bell": np.outer(BELL, BELL), "motion": np.ones((1, 7))}


def strokes(rng, width, side=50):
    ink = np.zeros((side, side), bool)
    for _ in range(side**2 // (55 * width + 55)):
        angle = rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)])
        way = np.array([np.sin(angle), np.cos(angle)])
        path = rng.integers(side - 5, size=2) + np.outer(np.arange(rng.integers(6, 18)), way / abs(way).max())
        for y, x in np.rint(path).astype(int).clip(0):
            ink[y : y + width, x : x + width] = True
    return ink


def scanned(rng, labels, kernel, noise):
    """The arguments of `estimated_grey_levels`."""
    blur = kernel / kernel.sum()
    blurred, coverage = (convolve(x, blur, mode="constant") for x in (1.0 * labels, np.ones(labels.shape)))
    return blurred / coverage + rng.normal(0, noise, labels.shape), blur, coverage


@pytest.mark.parametrize("noise", [0, 0.15])
@pytest.mark.parametrize(
    ("width", "kernel"),
    [
        (1, "box"),
        (1, "motion"),
        (1, "bell"),
        (1, "wide"),
        (2, "box"),
        (2, "bell"),
        (3, "bell"),
        (3, "wide"),
        (6, "wide"),
    ],
)
def test_the_tones_of_thin_and_thick_strokes(width, kernel, noise):
    rng = np.random.default_rng([71, width])
    scan = scanned(rng, strokes(rng, width) ^ (kernel == "box"), KERNELS[kernel], noise)
    assert estimated_grey_levels(*scan) == pytest.approx((0, 1), abs=0.15 if noise else 0.03)


@pytest.mark.parametrize("dark", [False, True])
def test_a_little_print_in_the_corner_of_a_noisy_page(dark):
    rng, ink = np.random.default_rng(72), np.zeros((90, 95), bool)
    ink[-30:, -30:] = strokes(rng, 2, 30)
    image, blur, coverage = scanned(rng, ink ^ dark, KERNELS["box"], 0.15)
    assert estimated_grey_levels(image, blur, coverage) == pytest.approx((0, 1), abs=0.15)
    assert np.sum(deconvolve(image, blur, solver="trust-region").labels != ink ^ dark) < ink.sum() / 2


@pytest.mark.parametrize("shape", [(600,), (1, 600), (600, 3), (12, 12, 12)])
def test_the_tones_of_bar_codes_and_volumes(shape):
    rng = np.random.default_rng(73)
    labels = (rng.random(shape) < 0.4)[np.ix_(*(np.arange(n) // 2 for n in shape))]
    scan = scanned(rng, labels, np.ones([min(n, 3) for n in shape]), 0.08)
    assert estimated_grey_levels(*scan) == pytest.approx((0, 1), abs=0.1)


def test_any_small_picture_gets_two_tones():
    rng = np.random.default_rng(74)
    for _ in range(40):
        shape = rng.integers(1, 7, rng.integers(1, 4))
        kernel = rng.integers(2, size=rng.choice([1, 3, 5], len(shape)))
        kernel.flat[rng.integers(kernel.size)] = 1
        image = (rng.random(shape) < rng.random()) * 10.0 ** rng.choice([-200, 0, 200]) * rng.choice([1, -1])
        assert deconvolve_model(image, kernel, mask=rng.random(shape) < 0.8).n_labels == 2
