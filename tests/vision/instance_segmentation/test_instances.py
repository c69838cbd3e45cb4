"""`instances` on made-up cells, whose truth is known, and on membranes."""

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from skimage.metrics import adapted_rand_error

import minergy as mg

OFFSETS = [(-1, 0), (0, -1), (-3, 0), (0, -3)]


def tiles(shape, side=10):
    """Cubic cells, and their noisy walls, each with a gap. The truth is 0 in the walls."""
    places = np.indices(shape)
    walls = ((places % side == 0) & (places > 0)).any(axis=0)
    gaps = (places % side == side // 2).sum(axis=0) == len(shape) - 1
    noise = 0.2 * np.random.default_rng(0).random(shape)
    return 0.8 * (walls & ~gaps) + noise, ndimage.label(~walls)[0]


def affinities(shape=(40, 50), offsets=OFFSETS):
    truth = np.ravel_multi_index(np.indices(shape) // 10, shape) + 1
    same = np.stack([np.roll(truth, np.negative(offset), range(len(shape))) == truth for offset in offsets])
    return 0.6 * same + 0.4 * np.random.default_rng(0).random(same.shape), truth


def matches(labels, truth):
    pairs = np.unique(np.column_stack([labels[truth > 0], truth[truth > 0]]), axis=0)
    return len(pairs) == len(np.unique(labels[labels > 0])) == len(np.unique(truth[truth > 0]))


@pytest.mark.parametrize("shape", [(180, 170), (20, 30, 30), (1, 30, 30)])
def test_cells_are_found_through_gaps_in_their_walls(shape):
    walls, truth = tiles(shape)
    result = mg.instances(walls)
    assert matches(result.labels, truth)
    assert result.labels.min() == 1
    assert result.bound <= result.energy
    assert matches(mg.instances((255 * walls).astype(np.uint8)).labels, truth)


@pytest.mark.parametrize("method", ["multicut", "mutex"])
@pytest.mark.parametrize("offsets", [OFFSETS, [(1, 0, 0), (0, 1, 0), (0, 0, 1), (3, 0, 0), (0, 3, 0), (0, 0, 3)]])
def test_affinities_give_the_cells(method, offsets):
    values, truth = affinities((20, 30, 20)[: len(offsets[0])], offsets)
    assert matches(mg.instances(values, offsets=offsets, method=method, bias=np.float64(0.5)).labels, truth)


@pytest.mark.parametrize("method", ["multicut", "mutex"])
def test_seeds_split_join_and_name_objects_within_a_mask(method):
    values, truth = affinities()
    seeds, mask = np.zeros(truth.shape, int), truth != truth[-1, -1]
    seeds[2, 2], seeds[7, 7], seeds[15, 15], seeds[15, 35], seeds[-1, -1] = 7, 1000, 3, 3, 5000
    values[:, ~mask] = np.nan
    options = {"offsets": OFFSETS, "method": method, "seeds": seeds, "mask": mask}
    labels = mg.instances(values, **options).labels
    assert np.array_equal(labels[mask & (seeds > 0)], seeds[mask & (seeds > 0)])
    assert np.array_equal(labels == -1, ~mask)
    assert np.unique(labels).tolist() == [-1, 3, 7, *range(1000, 1017)]
    assert np.unique(mg.instances(values, only_seeded=True, **options).labels).tolist() == [-1, 3, 7, 1000]
    stopped = mg.instances(values, time_limit=0, **options)
    assert np.array_equal(stopped.labels[mask & (seeds > 0)], seeds[mask & (seeds > 0)])


def test_the_bias_decides_a_doubtful_wall_and_superpixels_are_kept_whole():
    walls = np.zeros((20, 41))
    walls[:, 20] = 0.5
    assert [mg.instances(walls, bias=bias).labels.max() for bias in (0.4, 0.6)] == [1, 2]
    stripes = np.broadcast_to(np.arange(41) // 7 * 5 - 9, walls.shape)
    assert np.array_equal(mg.instances(walls, bias=0.6, superpixels=stripes).labels, 1 + (stripes > 1))


def test_a_map_that_is_no_chance_is_stretched_but_noise_makes_no_walls():
    walls, truth = tiles((60, 60))
    for low, high in (0.2, 0.7), (0.45, 0.7), (0.7, 1):
        assert matches(mg.instances(low + (high - low) * walls).labels, truth)
    noise = np.random.default_rng(0).random(walls.shape)
    assert [mg.instances(low + 0.1 * noise).labels.max() for low in (0, 0.45, 0.9)] == [1, 1, 1]


def test_padding_and_dead_pixels_are_not_the_low_value():
    walls, truth = tiles((60, 60))
    dark = 0.55 + 0.4 * walls
    inner = np.s_[10:50, 10:50]  # no wall parts the outer cells from the padding
    labels = mg.instances(np.pad(dark, 3)).labels[3:-3, 3:-3]
    assert matches(labels[inner] * (truth[inner] > 0), truth[inner])
    dark[14, 14] = dark[33, 46] = 0
    assert matches(mg.instances(dark).labels, truth)


def test_a_few_objects_in_a_map_that_is_nearly_all_boundary():
    walls = 1 - 0.1 * np.random.default_rng(0).random((100, 100))
    walls[10:18, 10:18] = walls[70:78, 60:68] = 0.1
    assert mg.instances(walls).labels.max() == 2


def test_a_hole_in_a_wall_is_no_object_but_a_small_cell_is():
    walls = np.zeros((40, 60))
    walls[:, 24:36] = 0.7
    walls[10:12, 29:31] = walls[25:31, 27:33] = 0
    assert [mg.instances(walls, core=core).labels.max() for core in (None, 1)] == [3, 4]


@pytest.mark.parametrize("ndim", [2, 3])
def test_tiny_cells_within_sure_walls_are_kept(ndim):
    walls = np.pad((np.indices((17,) * ndim) % 4 == 0).any(axis=0), 12)
    assert mg.instances(walls).labels.max() == 4**ndim + 1


@pytest.mark.parametrize("limit", [{"time_limit": 0}, {"callback": lambda _: True}])
def test_limits_stop_the_superpixels(limit):
    result = mg.instances(tiles((30, 30))[0], **limit)
    assert (result.status, result.solver) == ("time_limit" if "time_limit" in limit else "stopped", "watershed")
    assert (result.labels == 1).all()
    assert result.energy == result.gap == np.inf


def test_a_cluster_without_a_core_joins_a_neighbour():
    walls = np.zeros((40, 40))
    walls[10:30, 10:30] = 1
    walls[12:28, 12:28] = 0.4
    result, kept = mg.instances(walls), mg.instances(walls, core=1)
    assert (result.labels.max(), result.energy, result.status) == (1, 0, "converged")
    assert (kept.labels.max(), kept.status) == (2, "optimal")


@pytest.mark.parametrize("value", [0, 1])
def test_flat_maps_and_empty_masks(value):
    assert (mg.instances(np.full((6, 7), value)).labels == 1).all()
    assert (mg.instances(np.full((6, 7), value), mask=np.zeros((6, 7)), seeds=np.eye(6, 7)).labels == -1).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"probabilities": np.full((4, 4), np.nan)}, r"probabilities\[0, 0\] is nan.*out of mask"),
        ({"probabilities": np.full((4, 4), -3.0)}, "sigmoid"),
        ({"probabilities": np.zeros((3, 4, 4, 4))}, "offsets"),
        ({"probabilities": np.zeros((4, 4, 2)), "offsets": [(0, 1), (1, 0)]}, "first axis"),
        ({"probabilities": np.zeros((2, 4, 4)), "offsets": [(0, 1), (3, 0)]}, "along axis 0"),
        ({"method": "mutex"}, "needs affinities"),
        ({"bias": 1}, "bias is 1"),
        ({"only_seeded": True}, "needs seeds"),
        ({"seeds": np.ones((4, 5))}, "seeds has shape"),
        ({"memory_limit": 100}, "instances of shape"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(mg.InputError, match=message):
        mg.instances(**{"probabilities": np.zeros((4, 4)), **arguments})


@pytest.mark.parametrize(("name", "error"), [("0", 0.08), ("5", 0.15)])
def test_one_bias_suits_a_bright_and_a_dark_slice_of_membranes(data, name, error):
    image, cells = (np.asarray(Image.open(data / f"membranes/{name}{end}.png").convert("L")) for end in ("", "-truth"))
    labels = mg.instances(1 - ndimage.gaussian_filter(image / 255, 1.5), bias=0.44).labels
    assert adapted_rand_error(ndimage.label(cells > 127)[0], labels)[0] < error
