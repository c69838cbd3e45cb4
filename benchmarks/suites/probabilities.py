"""`segment` from probabilities, beside the likeliest class, on maps of many kinds.

Each kind has several maps. The defaults were chosen on the first, third and so on, and the table gives the others.
"""

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt, gaussian_filter, laplace, map_coordinates
from scipy.special import expit, softmax
from sklearn.ensemble import RandomForestClassifier

import minergy as mg
from benchmarks.harness import DATA, Table
from benchmarks.suites.segmentation import blurred, photographs
from minergy.io.images.formats import read_image

HIPPOCAMPI = "001", "003", "004", "088", "160", "229"
HEARTS = "001", "021", "011", "031", "041", "061"
ORGANS = "spleen", "right kidney", "left kidney", "liver", "pancreas", "vena cava"


def _cropped(image, truth, spacing, margin=8):
    points = np.argwhere(truth)
    window = tuple(map(slice, (points.min(axis=0) - margin).clip(0), points.max(axis=0) + margin + 1))
    return image[window].astype(np.float32), truth[window].astype(int), spacing / spacing.min()


def _scans(name, parts=("",)):
    case = np.load(DATA / "strokes" / f"{name}.npz")
    truths, image = dict(zip(case["names"], case["truth"], strict=True)), case["image"]
    found = (next(truth for title, truth in truths.items() if part in title) for part in parts)
    return [_cropped(image, truth - 1, case["spacing"]) for truth in found]


def _membranes():
    for number in 0, 5, 10:
        image, truth = (read_image(DATA / "membranes" / f"{number}{end}.png").pixels for end in ("", "-truth"))
        for window in np.s_[:200, :200], np.s_[300:500, 300:500]:
            yield image[window].astype(np.float32), 1 * (truth[window] == 0), np.ones(2)


def _photographs():
    for image, _, truth in photographs("scribbles-1", 5):
        size = tuple(round(n * 320 / max(truth.shape)) for n in truth.shape[::-1])
        image, truth = (cv2.resize(x, size, interpolation=cv2.INTER_AREA) for x in (image, truth))
        yield image, 1 * (truth > 127), np.ones(2)


def _smooth_noise(rng, shape, size):
    noise = gaussian_filter(rng.normal(size=shape), size)
    return noise / noise.std()


def _vessels(rng, shape, radius, noise):
    axis = np.zeros(shape, bool)
    for _ in range(6):
        heading = rng.normal(size=len(shape)) + np.cumsum(rng.normal(0, 0.06, (400, len(shape))), axis=0)
        path = rng.uniform(0.2, 0.8, len(shape)) * shape + np.cumsum(heading.T / np.linalg.norm(heading, axis=1), 1).T
        axis[*path[((path >= 0) & (path < shape)).all(axis=1)].astype(int).T] = True
    return _imaged(rng, distance_transform_edt(~axis) <= radius, noise)


def _tree(rng, noise):
    """Many thin and faint vessels and a few thick ones, on uneven ground."""
    parts = [_vessels(rng, (200, 200), radius, 0)[1] for radius in (0, 0, 1)]
    strength = np.max([part * level for part, level in zip(parts, (0.8, 1, 1.2), strict=True)], axis=0)
    image = gaussian_filter(strength, 0.7) + rng.normal(0, noise, strength.shape)
    return image + 0.15 * _smooth_noise(rng, image.shape, 4), 1 * (strength > 0), np.ones(2)


def _dots(rng, shape, radius, noise):
    centres = np.zeros(shape, bool)
    centres[*rng.integers(3, np.array(shape) - 3, (25, len(shape))).T] = True
    return _imaged(rng, distance_transform_edt(~centres) <= radius, noise)


def _imaged(rng, truth, noise):
    return gaussian_filter(1.0 * truth, 0.5) + rng.normal(0, noise, truth.shape), 1 * truth, np.ones(truth.ndim)


def _features(image, spacing):
    image, features = (image - np.median(image)) / image.std(), []
    for channel in image[None] if image.ndim == len(spacing) else np.moveaxis(image, -1, 0):
        for blur in (gaussian_filter(channel, size / spacing) for size in (0.3, 1, 3)):
            features += [blur, np.linalg.norm(np.gradient(blur), axis=0), laplace(blur)]
    return np.stack(features, -1).reshape(-1, len(features))


def _forest(rng, image, truth, spacing, teacher=None):
    """As in ilastik: a forest on filter responses, taught by some sites of this image or of another."""
    other, labels, steps = teacher or (image, truth, spacing)
    some = (rng.choice(np.flatnonzero(labels == label), 30) for label in range(labels.max() + 1))
    taught = np.concatenate([rng.integers(labels.size, size=2000 if teacher else 1000), *some])
    forest = RandomForestClassifier(20, random_state=0).fit(_features(other, steps)[taught], labels.flat[taught])
    return forest.predict_proba(_features(image, spacing)).reshape(*truth.shape, -1)


def _depths(truth, spacing):
    """For each class, the signed distance to its boundary."""
    masks = (truth == label for label in range(truth.max() + 1))
    return np.stack([distance_transform_edt(m, spacing) - distance_transform_edt(~m, spacing) for m in masks], -1)


def _one_hot(rng, image, truth, spacing):
    count, sure = truth.max() + 1, rng.choice([1, 0.9, 0.7])
    return np.where(np.eye(count)[truth], sure, (1 - sure) / (count - 1))


def _perfect(rng, image, truth, spacing):
    return softmax(rng.choice([0.25, 0.5, 1.5]) * _depths(truth, spacing), axis=-1)


def _softened(rng, image, truth, spacing):
    return gaussian_filter(np.eye(truth.max() + 1)[truth], (*(rng.choice([0.5, 0.8]) / spacing), 0))


def _network(rng, image, truth, spacing):
    """Smooth and confident, with an outline that is off by about one site."""
    places = [
        x + _smooth_noise(rng, truth.shape, 5 / spacing) / h
        for x, h in zip(np.indices(truth.shape), spacing, strict=True)
    ]
    depths = np.moveaxis(_depths(truth, spacing), -1, 0)
    return softmax(0.6 * np.stack([map_coordinates(x, places, order=1, mode="nearest") for x in depths], -1), axis=-1)


def _noisy(rng, image, truth, spacing):
    size, strength = rng.choice([0, 1, 2]), rng.choice([0.5, 0.8])
    logits = [
        3 * (truth == label) + strength * _smooth_noise(rng, truth.shape, size) for label in range(truth.max() + 1)
    ]
    return softmax(np.stack(logits, -1), axis=-1)


def _grainy(rng, image, truth, spacing):
    """The argmax is wrong at several sites in a hundred, or at one in five."""
    classes = np.eye(truth.max() + 1)
    if rng.random() < 0.25:
        flipped = np.where(rng.random(truth.shape) < 0.1, rng.integers(len(classes), size=truth.shape), truth)
        return softmax(classes[flipped], axis=-1)
    return softmax(2 * classes[truth] + rng.normal(0, rng.choice([0.7, 1, 1.5]), (*truth.shape, len(classes))), axis=-1)


def _overconfident(rng, image, truth, spacing):
    """As sure of its errors as of the rest: a few labels are flipped, or noisy logits are far too steep."""
    classes = np.eye(truth.max() + 1)
    if rng.random() < 0.3:
        return softmax(8 * (2 * classes[truth] + rng.normal(0, 0.7, (*truth.shape, len(classes)))), axis=-1)
    is_redrawn = rng.random(truth.shape) < rng.choice([0.02, 0.06, 0.2])
    flipped = np.where(is_redrawn, rng.integers(len(classes), size=truth.shape), truth)
    return softmax(rng.choice([3, 5, 20]) * classes[flipped], axis=-1)


def _filtered(rng, image, truth, spacing):
    chance = expit(rng.choice([3, 8]) * (gaussian_filter(image, rng.choice([0, 0.5])) - 0.45))
    return np.stack([1 - chance, chance], -1)


def _faint(rng, image, truth, spacing):
    chance = (0.1 + rng.choice([0.47, 0.55]) * truth + rng.normal(0, rng.choice([0, 0.03]), truth.shape)).clip(0, 1)
    return np.stack([1 - chance, chance], -1)


def _small(rng, image, truth, spacing):
    chance = cv2.resize(blurred(truth, rng, rng.choice([4, 8, 12])), truth.shape[::-1])
    return np.stack([1 - chance, chance], -1)


def _reduced(rng, image, truth, spacing):
    factor = rng.choice([6, 12])
    small = cv2.resize(np.float32(truth), None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
    chance = cv2.resize(small, truth.shape[::-1]).clip(0, 1)
    return np.stack([1 - chance, chance], -1)


def cases():
    """The kind of map, the kind of object, whether defaults were chosen on it, and its arrays."""
    rng, flat, solid = np.random.default_rng(0), (128, 128), (32, 32, 32)
    thin = (flat, 0, 0.1), (flat, 0, 0.15), (flat, 1, 0.3), (flat, 1, 0.2), (solid, 1, 0.1), (solid, 1, 0.2)
    small = (flat, 1, 0.1), (flat, 1, 0.05), (flat, 2, 0.15), (flat, 1.5, 0.2), (solid, 1.5, 0.15), (solid, 1, 0.1)
    usual = _forest, _one_hot, _perfect, _softened, _noisy
    objects = {
        "hippocampi": ([_scans(f"hippocampus-{n}")[0] for n in HIPPOCAMPI], (*usual, _network)),
        "hearts": ([_scans(f"heart-{n}")[0] for n in HEARTS], (*usual, _network)),
        "organs": (_scans("ct-abdomen", ORGANS), (*usual, _network)),
        "membranes": (list(_membranes()), (*usual, _network)),
        "photographs": (list(_photographs()), (*usual, _network, _small, _reduced)),
        "vessels": ([_vessels(rng, *x) for x in 2 * thin], (*usual, _filtered, _faint)),
        "dots": ([_dots(rng, *x) for x in 2 * small], (*usual, _filtered, _faint)),
    }
    for name, (examples, makers) in objects.items():
        for maker in makers:
            for number, (image, truth, spacing) in enumerate(examples):
                chances = maker(rng, image, truth, spacing).astype(np.float32)
                yield maker.__name__, name, number % 2 == 0, image, truth, spacing, chances
    faint = [_vessels(rng, (160, 160), radius, noise) for radius in (0, 1) for noise in (0.35, 0.5) for _ in range(3)]
    for name, examples in [(name, objects[name][0]) for name in ("hippocampi", "hearts", "membranes")] + [("", faint)]:
        for number, example in enumerate(examples):
            chances = _forest(rng, *example, examples[number // 3 * 3 + (number + 1) % 3]).astype(np.float32)
            yield "_foreign", name or "vessels", number % 2 == 0, *example, chances
    for name, (examples, _) in objects.items():
        for number, example in enumerate(examples[:6]):
            yield "_grainy", name, number % 2 == 0, *example, _grainy(rng, *example).astype(np.float32)
    for number, noise in enumerate(np.repeat([0.1, 0.15, 0.2, 0.3, 0.4], 2)):
        example = _tree(rng, noise)
        yield "_foreign", "vessels", number % 2 == 0, *example, _forest(rng, *example, _tree(rng, noise))
    for name, (examples, _) in objects.items():
        for number, example in enumerate(examples[:6]):
            yield "_overconfident", name, number % 2 == 0, *example, _overconfident(rng, *example).astype(np.float32)


def dice(labels, truth):
    pairs = ((labels == label, truth == label) for label in range(1, truth.max() + 1))
    return np.mean([2 * np.count_nonzero(a & b) / (np.count_nonzero(a) + np.count_nonzero(b)) for a, b in pairs])


KINDS = {
    "_forest": "A random forest, taught on the same image",
    "_foreign": "A random forest, taught on another",
    "_noisy": "Noisy logits",
    "_grainy": "Very noisy logits, or flipped labels",
    "_overconfident": "The same, but sure of its errors",
    "_filtered": "A filter's response to vessels and dots",
    "_small": "Bent and noisy, from a lower resolution",
    "_reduced": "The truth, from a lower resolution",
    "_network": "Smooth, and off by a site",
    "_softened": "The truth, blurred",
    "_faint": "Faint vessels and dots",
    "_perfect": "Perfect and soft",
    "_one_hot": "Perfect and hard",
}


def tables():
    scores = {kind: [] for kind in KINDS}
    for kind, _, is_tuned, image, truth, spacing, chances in cases():
        if not is_tuned:
            found = (mg.segment(x, probabilities=chances, spacing=spacing, threads=1).labels for x in (None, image))
            scores[kind].append([dice(labels, truth) for labels in (chances.argmax(axis=-1), *found)])
    columns = ["Map", "Maps", "Likeliest class", "Without the image", "With it", "Largest loss"]
    table = Table("Mean Dice from probabilities, on maps that the defaults were not chosen on", columns)
    for kind, rows in scores.items():
        dices = np.array(rows)
        loss = (dices[:, :1] - dices).max()
        table.add(KINDS[kind], len(dices), *(f"{x:.3f}" for x in (*dices.mean(axis=0), loss)))
    yield table
