import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import cdist
from scipy.special import softmax

import minergy as mg
from minergy.vision.crf import mean_field


def scene(shape=(40, 50), classes=3, channels=(3,)):
    """An image of noisy stripes, probabilities whose boundaries are blurred and displaced, and the truth."""
    rng = np.random.default_rng(0)
    truth = np.broadcast_to(np.arange(shape[-1]) * classes // shape[-1], shape)
    image = rng.random((classes, *channels))[truth] * 20 + (60 * truth.T + rng.random((*shape, *channels)).T * 9).T
    moved = np.eye(classes)[truth[..., np.maximum(np.arange(shape[-1]) - 2, 0)]]
    return image, softmax(2 * gaussian_filter(moved, 3, axes=-2), axis=-1), truth


IMAGE, CHANCES, TRUTH = scene()


@pytest.fixture(scope="module")
def refined():
    return mg.dense_crf(IMAGE, CHANCES)


@pytest.mark.parametrize(
    ("shape", "channels"), [((90, 90), (3,)), ((90, 90), ()), ((90, 90), (20,)), ((9, 30, 50), ())]
)
def test_boundaries_move_to_the_edges(shape, channels):
    image, chances, truth = scene(shape, 3, channels)
    result = mg.dense_crf(image, chances, reach=10)
    assert (result.dtype, result.shape) == (np.float32, chances.shape)
    assert np.allclose(result.sum(axis=-1), 1, atol=1e-5)
    assert (result.argmax(axis=-1) != truth).mean() < (chances.argmax(axis=-1) != truth).mean() / 10


def test_it_is_mean_field_with_the_explicit_kernel():
    image, chances, _ = scene((20, 24), channels=())
    features = np.column_stack([*(np.indices(image.shape).reshape(2, -1) * [[2], [1]] / 5), image.ravel() / 30])
    kernel = np.exp(-cdist(features, features, "sqeuclidean") / 2)
    kernel /= np.sqrt(np.outer(kernel.sum(axis=0), kernel.sum(axis=0)))
    q = start = chances.reshape(-1, 3)
    for _ in range(5):
        q = softmax(np.log(start) + 2 * kernel @ q, axis=1)
    settings = {"appearance": 2, "reach": 5, "colour_width": 30, "smoothing": 0, "keep_sizes": False}
    found = mg.dense_crf(image, chances, spacing=(2, 1), **settings)
    assert abs(found.reshape(-1, 3) - q).mean() < abs(start - q).mean() / 20


def test_a_narrow_colour_width_tells_all_values_of_sixteen_bits_apart():
    image = np.repeat([[0] * 12 + [65400] * 4 + [65535] * 4], 20, axis=0).astype(np.uint16)
    chances = np.where(image == 65400, 0.9, 0.45)
    refined = mg.dense_crf(image, chances, colour_width=1, reach=20, smoothing=0, keep_sizes=False)
    assert np.array_equal(refined > 0.5, image == 65400)


def test_a_small_object_keeps_its_size_and_specks_vanish():
    ball = np.square(np.indices((30, 30, 30)) - 15).sum(axis=0) < 25
    labels = ball.astype(int)
    labels[2::6, 2::6, 3] = 2
    chances = softmax(2 * np.eye(3)[labels], axis=-1)
    kept, plain = (mg.dense_crf(0 * labels, chances, keep_sizes=keep).argmax(axis=-1) for keep in (True, False))
    assert kept.max() == 1
    assert abs(kept.sum() / ball.sum() - 1) < 0.2 < 1 - plain.sum() / ball.sum()


def test_no_weights_or_no_steps_change_nothing():
    for options in ({"appearance": 0, "smoothing": 0}, {"iterations": 0}, {"time_limit": 0}):
        assert np.allclose(mg.dense_crf(IMAGE, CHANCES, **options), CHANCES, atol=1e-6)


def test_layouts_units_and_the_order_of_classes_do_not_matter(refined):
    first = np.moveaxis(IMAGE, -1, 0), np.moveaxis(CHANCES, -1, 0)
    assert np.array_equal(mg.dense_crf(*first, channel_axis=0, label_axis=0), np.moveaxis(refined, -1, 0))
    assert np.array_equal(mg.dense_crf(np.asfortranarray(IMAGE), np.asfortranarray(CHANCES)), refined)
    assert np.allclose(mg.dense_crf(IMAGE, CHANCES[..., ::-1])[..., ::-1], refined, atol=1e-5)
    assert np.allclose(mg.dense_crf(IMAGE * 2.0**-60, CHANCES, spacing=(0.25, 0.25)), refined, atol=1e-5)
    assert np.allclose(mg.dense_crf(IMAGE * 100 - 1000, CHANCES), refined, atol=1e-2)


def test_a_foreground_map_gives_one():
    image, chances, _ = scene(classes=2)
    both = mg.dense_crf(image, chances)
    assert np.allclose(mg.dense_crf(image, chances[..., 1]), both[..., 1], atol=1e-5)
    assert np.allclose(mg.dense_crf(image, chances[..., 1:]), both[..., 1:], atol=1e-5)
    assert mg.dense_crf(image, chances[::2, ::2]).shape == both.shape
    assert mg.dense_crf(None, chances[..., 1]).shape == both.shape[:2]


def test_a_batch_of_tensors_is_its_images(refined):
    images, chances = (np.moveaxis([x, x[::-1]], -1, 1) for x in (IMAGE, CHANCES))
    found = mg.dense_crf(images, chances, batch_axis=0, channel_axis=1, label_axis=1)
    assert np.array_equal(np.moveaxis(found, 1, -1), [refined, mg.dense_crf(IMAGE[::-1], CHANCES[::-1])])
    assert mg.dense_crf(images[:, 0], chances[:, 0], batch_axis=0).shape == (2, 40, 50)
    torch = pytest.importorskip("torch")
    tensors = torch.tensor(images), torch.tensor(chances, requires_grad=True)
    assert np.array_equal(mg.dense_crf(*tensors, batch_axis=0, channel_axis=1, label_axis=1), found)


def test_what_lies_outside_the_mask_has_no_effect():
    mask = np.broadcast_to(np.arange(50) < 30, (40, 50))
    found = mg.dense_crf(IMAGE, CHANCES, mask=mask)
    spoilt = (np.where(mask[..., None], x, np.nan) for x in (IMAGE, CHANCES))
    assert np.array_equal(mg.dense_crf(*spoilt, mask=mask), found)
    assert np.allclose(found.sum(axis=-1), mask, atol=1e-5)
    assert not mg.dense_crf(IMAGE, CHANCES, mask=mask & False).any()


def test_fixed_sites_keep_their_class_under_any_weights():
    fixed = np.full(TRUTH.shape, -1)
    fixed[5, 5] = 2
    assert mg.dense_crf(IMAGE, CHANCES, fixed=fixed, appearance=1e6)[5, 5, 2] == 1


@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (7, 1), (3, 1, 5)])
def test_flat_images_and_certain_probabilities(shape):
    certain = np.eye(2)[np.zeros(shape, int)]
    assert np.allclose(mg.dense_crf(np.zeros(shape), certain), certain, atol=1e-5)


def test_lumping_unlikely_classes_changes_little(monkeypatch):
    chances = np.concatenate([0.97 * CHANCES, np.random.default_rng(0).dirichlet([9] * 30, TRUTH.shape) * 0.03], -1)
    sizes, iterate = [], mean_field.MeanField.iterate
    monkeypatch.setattr(mean_field.MeanField, "iterate", lambda f, *rest: sizes.append(f.labels) or iterate(f, *rest))
    lumped = mg.dense_crf(IMAGE, chances)
    monkeypatch.setattr(mean_field, "_FAINT", 0)
    assert np.allclose(lumped, mg.dense_crf(IMAGE, chances), rtol=0.03, atol=0)
    assert sizes == [4, 33]


def test_threads_do_not_change_a_bit():
    image, chances, _ = scene((250, 300), 5)
    assert np.array_equal(*(mg.dense_crf(image, chances, iterations=2, threads=count) for count in (1, 3)))


def test_a_stopped_run_returns_its_last_step():
    steps = [mg.dense_crf(IMAGE, CHANCES, iterations=count) for count in range(6)]
    polls = []
    mg.dense_crf(IMAGE, CHANCES, callback=polls.append)
    left = iter(range(len(polls) - 2))
    assert np.array_equal(mg.dense_crf(IMAGE, CHANCES, callback=lambda _: next(left, None) is None), steps[3])


def test_too_little_memory_is_refused_before_the_start(refined):
    with pytest.raises(mg.TooLargeError, match=r"a dense CRF of shape \(40, 50\) with 3 classes"):
        mg.dense_crf(IMAGE, CHANCES, memory_limit=10**5, callback=pytest.fail)
    assert np.array_equal(mg.dense_crf(IMAGE, CHANCES, memory_limit=10**6), refined)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"probabilities": np.log(CHANCES)}, "softmax"),
        ({"probabilities": np.moveaxis(CHANCES, -1, 0)}, "label_axis"),
        ({"image": IMAGE[1:]}, "image has shape"),
        ({"image": IMAGE * np.nan}, r"image\[0, 0, 0\] is nan"),
        ({"appearance": -1}, "appearance"),
        ({"reach": 0}, "reach is 0"),
        ({"colour_width": [1, 2]}, "colour_width has shape"),
        ({"colour_width": 1e-30}, "colour_width is 1e-30, but a channel of the image spans"),
        ({"image": IMAGE * 1e9, "colour_width": 5}, "colour_width is 5, but"),
        ({"probabilities": TRUTH * np.nan}, r"probabilities\[0, 0\] is nan; it must be a number"),
        ({"iterations": 1.5}, "iterations"),
        ({"fixed": TRUTH + 1}, "fixed"),
    ],
)
def test_bad_input_is_refused(changes, message):
    with pytest.raises(mg.InputError, match=message):
        mg.dense_crf(**{"image": IMAGE, "probabilities": CHANCES} | changes)


@pytest.mark.parametrize("name", ["reach", "smoothing_reach"])
@pytest.mark.parametrize(("extreme", "plain"), [(1e-40, 0.1), (1e308, 1e9)])
def test_extreme_reaches_join_no_sites_or_all(name, extreme, plain):
    assert np.array_equal(*(mg.dense_crf(IMAGE, CHANCES, **{name: width}) for width in (extreme, plain)))
