"""What strokes promise, in pictures and volumes, in memory and by block."""

import itertools

import numpy as np
import pytest
from scipy.ndimage import distance_transform_edt, gaussian_filter

import minergy as mg


def dice(one, other):
    return 2 * (one & other).sum() / (one.sum() + other.sum())


def distance(shape, centre):
    return np.sqrt(
        sum(
            (x - c) ** 2
            for x, c in zip(np.indices(shape, sparse=True), np.broadcast_to(centre, len(shape)), strict=True)
        )
    )


def noisy(clean, deviation):
    return clean + np.random.default_rng(0).normal(0, deviation, clean.shape)


def abdomen():
    """A CT of fat, two organs and a vessel, with air around; the smaller organ; and strokes for it on one slice."""
    shape = 96, 96, 40
    body, vessel = (distance(shape[:2], centre)[..., None] < r for centre, r in (((48, 48), 38), ((34, 64), 6)))
    liver, organ = distance(shape, (36, 34, 20)) < 14, distance(shape, (64, 62, 20)) < 9.5
    scan = noisy(gaussian_filter(np.select([liver, organ, vessel, body], [110, 60, 250, -90], -1000.0), 0.7), 18)
    seeds = np.zeros(shape, np.uint8)
    seeds[52, 20:76, 20] = seeds[3, 40:56, 20] = seeds[30:42, 34, 20] = seeds[34, 62:66, 20] = 1
    seeds[61:68, 62, 20] = 2
    return scan.astype(np.int16), organ, seeds


@pytest.fixture(params=["in memory", "by block"])
def labels_of(request):
    def by_block(image, seeds, **settings):
        out, solver = np.zeros(seeds.shape, np.uint8), mg.Regions(region_size=seeds.size // 2)
        return mg.segment_large(image, seeds=seeds, out=out, solver=solver, **settings).labels

    return by_block if request.param == "by block" else lambda *a, **k: mg.segment(a[0], seeds=a[1], **k).labels


@pytest.mark.parametrize("shape", [(120, 120), (48, 48, 48)])
@pytest.mark.parametrize("noise", [5, 40])
def test_a_closed_stroke_seals_an_object_in_and_look_alikes_out(labels_of, shape, noise):
    radius = distance(shape, 16)
    image = noisy(100 * ((radius < 6) | (radius > 13)), noise)
    seeds = np.where(radius < 3, 2, (radius > 9) & (radius < 10.5))
    found = labels_of(image, seeds) == 2
    assert not found[radius > 9].any()
    assert dice(found, radius < 6) > 0.9


@pytest.mark.parametrize(("shape", "size"), [((300, 300), 40), ((56, 56, 56), 12)])
@pytest.mark.parametrize("beyond", ["nothing", "strokes", "paint"])
def test_a_dab_within_a_tight_ring_takes_the_whole_object_whatever_lies_beyond(labels_of, shape, size, beyond):
    radius = distance(shape, size + 10)
    image = noisy(100 * ((radius < size) | (radius > size + 6)), 15)
    seeds = np.where(radius < 2.5, 2, abs(radius - size - 3) < 0.9)
    seeds[-5, ..., 5:-5] = beyond == "strokes"
    seeds[radius > size + 3] |= beyond == "paint"
    assert dice(labels_of(image, seeds) == 2, radius < size) > 0.97


@pytest.mark.parametrize("shape", [(80, 80), (48, 48, 48)])
@pytest.mark.parametrize(("noise", "least"), [(25, 0.97), (40, 0.7)])
def test_a_ring_that_lies_on_a_look_alike_two_sites_away_still_seals(labels_of, shape, noise, least):
    radius = distance(shape, 22)
    image, seeds = (
        noisy(100 * ((radius < 12) | (radius > 13.5)), noise),
        np.where(radius < 3, 2, abs(radius - 14.9) < 0.9),
    )
    found = labels_of(image, seeds) == 2
    assert not found[radius > 14].any()
    assert dice(found, radius < 12) > least


def test_a_closed_stroke_of_an_object_keeps_the_background_out_of_its_hole(labels_of):
    radius = distance((80, 80), 40)
    image, seeds = noisy(100 * ((radius > 15) & (radius < 26)), 10), 2 * (abs(radius - 20) < 0.6) + (radius > 38)
    assert (labels_of(image, seeds)[radius < 20] == 2).all()


@pytest.mark.parametrize("shape", [(60, 200), (30, 30, 100)])
@pytest.mark.parametrize("noise", [5, 30])
@pytest.mark.parametrize("far_stroke", [False, True])
def test_an_unmarked_twin_is_taken_only_without_locality(labels_of, shape, noise, far_stroke):
    middle = [n // 2 for n in shape[:-1]]
    marked, twin = (distance(shape, (*middle, x)) < shape[0] / 4 for x in (shape[0] // 2, shape[-1] - shape[0] // 2))
    image, seeds = noisy(100 * (marked | twin), noise), np.zeros(shape, int)
    seeds[*middle, shape[0] // 3 : 2 * shape[0] // 3] = 2
    seeds[2, *middle[1:], : shape[-1] if far_stroke else shape[0]] = 1
    assert dice(labels_of(image, seeds) == 2, marked) > 0.95
    assert dice(labels_of(image, seeds, locality=0) == 2, marked | twin) > 0.95


@pytest.mark.parametrize("view", [np.s_[...], np.s_[..., 20]])
def test_padding_cropping_and_the_soft_tissue_window_do_not_change_the_object(labels_of, view):
    scan, organ, seeds = (array[view] for array in abdomen())
    found = labels_of(scan, seeds) == 2
    assert dice(found, organ) > 0.93
    in_view = distance((96, 96), 48).reshape(96, 96, *[1] * (scan.ndim - 2)) < 47
    for changed in (np.where(in_view, scan, np.int16(-32768)), scan.clip(-160, 240)):
        assert dice(labels_of(changed, seeds) == 2, found) > 0.98
    padded = labels_of(np.pad(scan, 12, constant_values=-32768), np.pad(seeds, 12)) == 2
    assert dice(padded, np.pad(found, 12)) > 0.98
    assert dice(labels_of(scan[25:90, 15:90], seeds[25:90, 15:90]) == 2, found[25:90, 15:90]) > 0.98


@pytest.mark.parametrize("view", [np.s_[...], np.s_[..., 20]])
def test_renumbering_two_classes_changes_nothing(labels_of, view):
    scan, _, seeds = (array[view] for array in abdomen())
    assert np.array_equal(labels_of(scan, np.choose(seeds, [0, 9, 4])) == 4, labels_of(scan, seeds) == 2)


def test_seeds_may_keep_an_axis_of_one_channel_in_front():
    scan, _, seeds = abdomen()
    expected, out = mg.segment(scan, seeds=seeds).labels, np.zeros_like(seeds)
    assert np.array_equal(mg.segment_large(scan[None], seeds=seeds[None], out=out).labels, expected)


def test_renumbering_three_classes_changes_nothing():
    scan, _, seeds = (array[..., 20] for array in abdomen())
    seeds[30:42, 34] = 3
    labels = mg.segment(scan, seeds=seeds).labels
    for values in itertools.permutations([1, 2, 3]):
        table = np.array([0, *values])
        assert np.array_equal(mg.segment(scan, seeds=table[seeds]).labels, table[labels])


@pytest.mark.parametrize("values", [(1, 2), (2, 1)])
def test_the_result_is_the_optimum_on_all_sites_though_only_a_window_is_solved(values):
    scan, _, seeds = (np.pad(array[..., 20], 100) for array in abdomen())
    seeds, mask = np.choose(seeds, [0, *values]), distance(scan.shape, 0) > 30
    model, result = mg.segment_model(scan, seeds=seeds, mask=mask), mg.segment(scan, seeds=seeds, mask=mask)
    assert np.mean(model.fixed >= 0) > 0.5
    assert model.energy(result.labels == 2) == result.energy == mg.minimize(model).bound
    assert np.array_equal(result.proven, mask)
    assert np.array_equal(result.labels == -1, ~mask)
    by_block = mg.segment_large_model(scan, seeds=seeds)
    assert mg.minimize(by_block).energy == mg.segment(scan, seeds=seeds).energy


def test_what_lies_beyond_the_strokes_neighbourhood_is_not_looked_at():
    scan, _, seeds = (np.pad(array, 50) for array in abdomen())
    other = scan.copy()
    other[-25:] = np.random.default_rng(0).integers(-32768, 32767, other[-25:].shape)
    needs = dict(seeds=seeds, memory_limit=20 * scan.size)  # a model of all sites would take more
    assert mg.segment(other, **needs).energy == mg.segment(scan, **needs).energy


def test_a_noisy_ball_on_thick_slices_is_found_as_a_ball(labels_of):
    ball = distance((48, 48, 48), 24)[::3] < 13
    seeds = np.zeros(ball.shape, int)
    seeds[8, 24, 18:30], seeds[8, 3, 3:45] = 2, 1
    assert dice(labels_of(noisy(300 * ball, 100), seeds, spacing=(3, 1, 1)) == 2, ball) > 0.97


@pytest.mark.parametrize(("noise", "least"), [(0, 0.99), (15, 0.97), (25, 0.9), (35, 0.7)])
@pytest.mark.parametrize("shape", [(200, 200), (60, 60, 60)])
def test_an_object_is_followed_far_beyond_two_dabs(shape, noise, least):
    middle = shape[0] // 2
    ball, seeds = distance(shape, middle) < middle * 0.7, np.zeros(shape, int)
    edge = int(middle * 0.3)
    seeds[distance(shape, (edge + 4, *[middle] * (len(shape) - 1))) < 2.5] = 2
    seeds[distance(shape, (edge - 4, *[middle] * (len(shape) - 1))) < 2.5] = 1
    assert dice(mg.segment(noisy(100 * ball, noise), seeds=seeds).labels == 2, ball) > least


@pytest.mark.parametrize(
    ("name", "least"), [("ct-chest", 0.75), ("heart-011", 0.8), ("hippocampus-229", 0.72), ("tumour-brain1", 0.6)]
)
def test_real_scans(data, name, least):
    case = np.load(data / f"strokes/{name}.npz")
    for seeds, truth in zip(case["seeds"], case["truth"], strict=True):
        labels = mg.segment(case["image"], seeds=seeds, spacing=case["spacing"], solver="expansion").labels
        assert np.mean([dice(labels == k, truth == k) for k in range(2, truth.max() + 1)]) > least


def test_a_kidney_that_is_marked_on_one_slice_is_found_to_its_poles(data):
    case = np.load(data / "strokes/ct-abdomen.npz")
    kidney = case["truth"][case["names"].tolist().index("left kidney near")] == 2
    z = int(np.median(np.nonzero(kidney)[2]))
    depth, gap = distance_transform_edt(kidney[..., z]), distance_transform_edt(~kidney[..., z])
    seeds = np.zeros(kidney.shape, np.uint8)
    seeds[..., z] = np.where(depth > 0.6 * depth.max(), 2, (gap > 3.5) & (gap < 5))
    assert dice(mg.segment(case["image"], seeds=seeds, spacing=case["spacing"]).labels == 2, kidney) > 0.9
