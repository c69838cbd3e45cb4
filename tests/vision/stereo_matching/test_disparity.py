import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from scipy import ndimage

import minergy as mg
from minergy.cli import main
from minergy.vision.stereo_matching.disparity import _blur, _edge_weights


def texture(seed, shift):
    """A smooth random surface, sampled `shift` columns further on. The shift may differ from row to row."""
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(60, 160)), 1)
    y, x = np.mgrid[:60, 20:130]
    return 128 + 100 * ndimage.map_coordinates(field, [y, x + shift])


def square_before_a_wall():
    """The square is at disparity 10 and the wall at 2, so the 8 columns to the left of the square are hidden."""
    left, right, truth = texture(0, 0), texture(0, 2), np.full((60, 110), 2)
    left[15:45, 50:80], right[15:45, 40:70], truth[15:45, 50:80] = *[texture(1, 0)[15:45, 50:80]] * 2, 10
    hidden = np.zeros(truth.shape, bool)
    hidden[15:45, 42:50] = hidden[:, :2] = True
    return left.astype(np.uint8), right.astype(np.uint8), truth, hidden


@pytest.mark.parametrize("truth", [3.0, 3.3, 4.5, -2.25, np.linspace(2, 7, 60)[:, None]], ids=np.mean)
def test_fractions_of_a_pixel_are_found_despite_a_difference_of_exposure(truth):
    found = mg.disparity(texture(0, 0), 0.8 * texture(0, truth) + 30, range(-4, 10))
    assert found.values.dtype == np.float32
    assert np.abs(found.values - truth)[:, 10:-10].mean() < 0.1
    assert not found.occluded[:, 10:-10].any()


def test_what_the_right_picture_does_not_show_is_marked_and_filled_from_behind():
    left, right, truth, hidden = square_before_a_wall()
    found = mg.disparity(left, right, 14)
    assert found.occluded[hidden].mean() > 0.8
    assert found.occluded[~hidden].mean() < 0.01
    assert np.mean(abs(found.values - truth)[hidden] <= 1) > 0.9
    assert np.mean(abs(found.values - truth) > 0.5) < 0.02
    assert found.result.bound <= found.result.energy


def test_a_slanted_surface_goes_on_where_it_leaves_the_right_picture():
    x = np.arange(110)
    found = mg.disparity(texture(0, 0), texture(0, (x + 18) / 1.125 - x), 24)
    assert np.mean(abs(found.values - (18 - x / 8))[:, :16] <= 1) > 0.9


def test_a_step_costs_half_between_rows_and_least_at_an_edge_despite_noise():
    grid, planes = mg.Grid((40, 60)), np.random.default_rng(0).normal(0, 0.03, (1, 2, 40, 60)).astype(np.float32)
    planes[..., 20:, :] += 1
    planes[..., 30:] += 1
    down, across = _edge_weights(planes, grid, 100.0)[np.argsort(grid.offsets[:, 1])]
    assert 45 < down[:15].mean() <= 50
    assert 90 < across[:, :25].mean() <= 100
    assert (down[19] == 8).all()
    assert (across[:, 29] == 16).all()


@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (9, 37)])
def test_the_guide_of_the_weights_is_a_binomial_blur_of_the_left_picture(shape):
    planes, taps = np.random.default_rng(0).random((3, 2, *shape), np.float32), np.array([1, 4, 6, 4, 1]) / 16
    _blur(planes, np.empty(shape[1] + 4, np.float32), found := np.empty((3, *shape), np.float32))
    assert np.allclose(found, ndimage.convolve(planes[:, 0], np.outer(taps, taps)[None], mode="nearest"))


@pytest.mark.parametrize("offset", [0, -128])
def test_the_largest_floats_give_the_same_answer(offset):
    left, right = (np.float32(picture) + offset for picture in square_before_a_wall()[:2])
    scale = np.float32(2.0 ** (121 if offset else 120))
    found, expected = mg.disparity(left * scale, right * scale, 14), mg.disparity(left, right, 14)
    assert np.allclose(found.values, expected.values, atol=1e-3)


@pytest.mark.parametrize("offset", [0.6, np.linspace(-0.8, 0.8, 110)], ids=np.ndim)
def test_rows_that_lie_apart_are_aligned(offset):
    field = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(80, 140)), 1)
    y, x = np.mgrid[10:70, 10:120]
    left, right = (
        ndimage.map_coordinates(field, [y + k * offset + (x + k * 3) / 2, x + k * 3], mode="mirror") for k in (0, 1)
    )
    assert np.abs(mg.disparity(left, right, 8).values - 3)[:, 10:-10].mean() < 0.06


def test_a_pattern_in_the_sensors_columns_does_not_favour_even_disparities():
    pattern = 40 * (np.arange(110) % 2)
    assert np.abs(mg.disparity(texture(0, 0) + pattern, texture(0, 5) + pattern, 10).values - 5).mean() < 0.1


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (7, 1), (6, 12, 3)])
def test_flat_and_thin_pictures_give_finite_values_in_range(shape):
    for picture in np.zeros(shape, bool), np.random.default_rng(0).random(shape):
        values = mg.disparity(picture, picture, min(shape[1], 3)).values
        assert values.shape == shape[:2]
        assert (values == 0).all()


def test_types_layouts_and_scales_give_the_same_answer():
    left, right, *_ = square_before_a_wall()
    expected = mg.disparity(left, right, 14)
    scaled = [lambda x, scale=scale: x * scale for scale in (np.float64(2.0**-60), np.float32(2.0**119))]
    for change in np.asfortranarray, lambda x: x.astype(">u2"), *scaled:
        found = mg.disparity(change(left), change(right), 14)
        assert np.array_equal(found.occluded, expected.occluded)
        assert np.allclose(found.values, expected.values, atol=1e-3)
    with pytest.raises(mg.TooLargeError):
        mg.disparity(left, right, 14, memory_limit=1e4)


def test_a_range_that_skips_disparities_is_refused():
    with pytest.raises(mg.InputError, match="need every whole disparity"):
        mg.disparity(*square_before_a_wall()[:2], range(0, 14, 2))


def test_the_command_writes_values_and_occlusions(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    left, right, *_ = square_before_a_wall()
    Image.fromarray(left).save("l.png")
    Image.fromarray(right).save("r.png")
    command, expected = ["stereo", "l.png", "r.png", "-d", "14"], mg.disparity(left, right, 14)
    assert CliRunner().invoke(main, [*command, "--refined", "d.tif", "--occluded", "o.png"]).exit_code == 0
    assert np.array_equal(mg.read_image("d.tif").pixels, expected.values)
    assert np.array_equal(mg.read_image("o.png").pixels, 255 * expected.occluded)
    assert "cannot hold float32" in CliRunner().invoke(main, [*command, "--refined", "d.png"]).stderr
