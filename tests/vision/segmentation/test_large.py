import tracemalloc

import numpy as np
import pytest
import zarr
from scipy.ndimage import gaussian_filter

import minergy as mg
from minergy.errors import InputError
from minergy.vision.segmentation import large
from minergy.vision.segmentation.large import Regions, segment_large, segment_large_model


def ball(shape, channels=()):
    """A noisy image of a ball, noisy probabilities of it, seeds 3 within it and 200 around it, and the ball."""
    rng = np.random.default_rng(0)
    radius = np.sqrt(sum(((x - n / 2) / n) ** 2 for x, n in zip(np.indices(shape, sparse=True), shape, strict=True)))
    inside = radius < 0.3
    image = (inside.reshape(shape + (1,) * len(channels)) * 100 + rng.normal(300, 25, shape + channels)).astype("i2")
    chances = (1 / (1 + np.exp(rng.normal(1.5 - 3 * inside, 1.5)))).astype("f4")
    seeds = np.select([radius < 0.1, (radius > 0.44) & (radius < 0.48)], [3, 200]).astype("u1")
    return image, chances, seeds, inside


def stored(values, side=8):
    return zarr.array(values, chunks=(side,) * values.ndim)


@pytest.mark.parametrize(("shape", "channels"), [((17, 18, 20), ()), ((30, 21), (3,))])
def test_the_result_is_that_of_segment(shape, channels):
    image, chances, seeds, inside = ball(shape, channels)
    blurred = gaussian_filter(inside.astype("f4"), 3)
    small = blurred[1::3, 1::2]
    both, settings = np.stack([1 - chances, chances]), {"spacing": (2, 1, 1)[: len(shape)]}
    for pixels, hint, same in (
        (image, {"probabilities": chances}, {"probabilities": chances, "label_axis": None}),
        (None, {"probabilities": both}, {"probabilities": both, "label_axis": 0}),
        (image, {"seeds": seeds}, {"seeds": seeds}),
        (image, {"probabilities": blurred}, {"probabilities": blurred, "label_axis": None}),
        (image, {"probabilities": small}, {"probabilities": small, "label_axis": None}),
    ):
        out, hint = zarr.zeros(shape, dtype="u1"), {name: stored(values, 16) for name, values in hint.items()}
        result = segment_large(pixels, **hint, **settings, out=out, solver=Regions(region_size=out.size // 4))
        expected = mg.segment(pixels, **same, **settings)
        assert (result.status, result.energy) == ("optimal", expected.energy)
        assert np.array_equal(out[...], expected.labels)


def test_many_seeds_are_thinned(monkeypatch):
    monkeypatch.setattr(large, "MOST_MARKS", 200)
    image, _, seeds, inside = ball((30, 31, 32))
    result = segment_large(stored(image, 16), seeds=stored(seeds, 16), out=np.zeros(image.shape, "u1"))
    assert np.mean(result.labels == np.where(inside, 3, 200)) > 0.995


@pytest.mark.parametrize("hint", ["probabilities", "seeds"])
def test_memory_stays_within_the_limit(hint):
    image, chances, seeds, _ = ball((100, 100, 100))
    model = segment_large_model(stored(image, 50), **{hint: stored(seeds if hint == "seeds" else chances, 50)})
    out = zarr.zeros(image.shape, dtype="u1", chunks=(50,) * 3)
    mg.minimize(model, Regions(), out=out, memory_limit=1.8e7)  # compiling allocates too
    tracemalloc.start()
    try:
        result = mg.minimize(model, Regions(), out=out, memory_limit=1.8e7)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert result.status == "optimal"
    assert peak < 1.8e7


def test_bad_input_is_refused_with_its_place():
    image, chances, seeds, _ = ball((9, 10, 11))
    holed, three = image.astype("f4"), seeds.copy()
    holed[8, 2, 9], three[0, 0, 0] = np.nan, 7
    for arguments, message in (
        ({"image": stored(holed), "seeds": seeds}, r"nan at \(8, 2, 9\)"),
        ({"image": image, "seeds": three}, r"\[3, 7, 200\]"),
        ({"image": image, "seeds": seeds == 3}, "only the value 1"),
        ({"image": image, "seeds": seeds / 2}, "whole number"),
        ({"image": image[1:], "seeds": seeds}, "image has shape"),
        ({"probabilities": chances * 9 - 4}, "logits"),
        ({"probabilities": np.stack([chances] * 3, -1)}, "3 classes"),
        ({"image": image, "seeds": seeds, "out": np.zeros(image.shape, "i1")}, "can hold"),
        ({"image": image}, "exactly one"),
    ):
        with pytest.raises(InputError, match=message):
            segment_large(**{"out": np.zeros(image.shape, "u1"), **arguments})


@pytest.mark.parametrize("axis", [0, 2])
def test_three_classes_of_a_picture_are_not_taken_for_a_volume(axis):
    chances = np.random.default_rng(0).dirichlet(np.ones(3), (9, 10))
    with pytest.raises(InputError, match="3 classes"):
        segment_large_model(probabilities=stored(np.moveaxis(chances, 2, axis)))
    assert segment_large_model(probabilities=chances**2).topology.shape == (9, 10, 3)


def test_an_out_that_is_an_input_or_read_only_is_refused_at_once(tmp_path):
    image, seeds = np.arange(36.0).reshape(6, 6), np.zeros((6, 6), np.uint8)
    seeds[0], seeds[-1] = 1, 2
    for marks, out in ((seeds, seeds[:]), (store := stored(seeds), store)):
        with pytest.raises(InputError, match="would overwrite seeds"):
            segment_large(image, seeds=marks, out=out)
    zarr.create_array(path := str(tmp_path / "a.zarr"), data=seeds)
    for out in (np.broadcast_to(0, (6, 6)), mg.open_store(path), zarr.open_array(path, mode="r")):
        with pytest.raises(InputError, match="can be written"):
            segment_large(image, seeds=seeds, out=out)
