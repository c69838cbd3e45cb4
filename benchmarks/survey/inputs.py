"""Inputs of any size on which nothing was tuned. Their features keep their size, so n sites are n sites' work."""

import cv2
import numpy as np
from scipy import ndimage, spatial
from skimage import data

import minergy as mg

SEED = 41_07


def rng(salt=0):
    return np.random.default_rng([SEED, salt])


def square(n):
    return (round(n**0.5),) * 2


def cube(n):
    return (round(n ** (1 / 3)),) * 3


def blobs(shape, salt=0, grain=12):
    """A smooth field of about unit variance."""
    field = rng(salt).standard_normal([side // grain + 2 for side in shape], np.float32)
    for axis, side in enumerate(shape):
        cell, share = np.divmod(np.arange(side, dtype=np.float32) / grain, 1)
        share = share.reshape([-1] + [1] * (len(shape) - axis - 1))
        field = field.take(cell.astype(int), axis) * (1 - share) + field.take(cell.astype(int) + 1, axis) * share
    return field / field.std()


def patches(shape, count):
    """Labels that are constant on patches, and near those of the next patch."""
    return ((np.tanh(0.8 * blobs(shape)) + 1) * (count / 2)).astype(np.int32).clip(0, count - 1)


def costs(truth, count, dtype=np.int32):
    """Unary costs that favour `truth`, under noise as strong as the signal."""
    noise = rng(1).random((*truth.shape, count), np.float32)
    return (100 * noise + np.float32(40) * (truth[..., None] != np.arange(count))).astype(dtype)


def threads_mask(shape):
    """Thin winding lines, like vessels: a twelfth of the sites."""
    return abs(blobs(shape, 2, grain=24)) < 0.1


def winding_mask(shape):
    """One corridor, three sites wide, that runs down and up through the whole square."""
    rows, columns = np.indices(shape)
    return (columns % 4 < 3) | np.where(columns % 8 == 3, rows >= shape[0] - 3, rows < 3)


def shell_mask(shape):
    """The skin of a ball, two voxels thick."""
    radius = np.sqrt(sum((axis - shape[0] / 2) ** 2 for axis in np.ogrid[tuple(map(slice, shape))]))
    return abs(radius - 0.45 * shape[0]) < 1


def on_grid(shape, connectivity=1, mask=None):
    """A topology, and a function from a number of labels to the true ones."""
    return mg.Grid(shape, connectivity, mask=mask), lambda count: patches(shape, count)


def _on_graph(n, edges):
    return mg.Graph(n, edges), lambda count: patches((n,), count)


def triangles(n):
    """Points in the plane, in no order, and their triangulation."""
    side = round(n**0.5)
    points = np.indices((side, side)).reshape(2, -1).T + 0.6 * rng().random((side * side, 2))
    corner = np.arange(side * side).reshape(side, side)[:-1, :-1].reshape(-1, 1)
    faces = (corner + np.array([0, side, 1, 1, side, side + 1])).reshape(-1, 3)
    order = rng().permutation(len(points))
    return points[order], np.argsort(order)[faces]


def shuffled_mesh(n):
    points, faces = triangles(n)
    graph = mg.mesh_graph(np.pad(points, ((0, 0), (0, 1))), faces).graph
    return graph, lambda count: patches(square(n), count)[tuple(points.astype(int).T)]


def with_hubs(n):
    """A lattice, and four nodes that each join a quarter of it."""
    shape = square(n)
    _, tails, heads = mg.Grid(shape).edge_list()
    size = shape[0] * shape[1]
    spokes = np.column_stack([size + rng().integers(4, size=size), np.arange(size)])
    graph = mg.Graph(size + 4, np.concatenate([np.column_stack([tails, heads]), spokes]))
    return graph, lambda count: np.append(patches(shape, count), np.arange(4) % count)


def power_law(n):
    """Three edges a node, to nodes that are the likelier the lower their number."""
    return _on_graph(n, np.column_stack([np.arange(3 * n) // 3, (n * rng().random(3 * n) ** 4).astype(int)]))


def tree(n):
    return _on_graph(n, np.column_stack([np.arange(1, n), (np.arange(1, n) * rng().random(n - 1)).astype(int)]))


SITES = {
    "square": lambda n: on_grid(square(n)),
    "8 neighbours": lambda n: on_grid(square(n), 2),
    "cube": lambda n: on_grid(cube(n)),
    "1-D": lambda n: on_grid((n,)),
    "3 x N": lambda n: on_grid((3, n // 3)),
    "N x 3": lambda n: on_grid((n // 3, 3)),
    "N x N x 3": lambda n: on_grid((*square(n / 3), 3)),
    "4-D": lambda n: on_grid((round(n**0.25),) * 4),
    "thin mask": lambda n: on_grid(square(n), 2, threads_mask(square(n))),
    "winding corridor": lambda n: on_grid(square(n), 1, winding_mask(square(n))),
    "hollow ball": lambda n: on_grid(cube(n), 1, shell_mask(cube(n))),
    "shuffled mesh": shuffled_mesh,
    "four hubs": with_hubs,
    "power law": power_law,
    "tree": tree,
}


def model(sites, n, count=2, pairwise=None, weight=20, dtype=np.int32, repelling=0.0):
    """Weights vary by half around `weight`, and the share `repelling` of them is negative."""
    topology, truth = SITES[sites](n)
    weights = weight * (0.5 + rng(3).random(topology.edge_shape, np.float32))
    if repelling:
        weights[rng(4).random(weights.shape) < repelling] *= -1
    return mg.Model(topology, costs(truth(count), count, dtype), pairwise or mg.Potts(), weights.astype(dtype))


def photo(n, name="immunohistochemistry", aspect=1.5):
    """One of scikit-image's photographs, with fresh grain so that an enlarged one is not smooth."""
    height = round((n / aspect) ** 0.5)
    image = cv2.resize(getattr(data, name)(), (round(n / height), height), interpolation=cv2.INTER_AREA)
    return (image + 3 * rng().standard_normal(image.shape, np.float32)).clip(0, 255).astype(np.uint8)


def strokes(shape, count=2):
    """A short bar for each class, side by side; with two classes, the first is a frame instead."""
    seeds = np.zeros(shape, np.uint8)
    middle = [slice(side // 3, side - side // 3) for side in shape]
    for label in range(count):
        middle[1] = (2 * label + 1) * shape[1] // (2 * count) if count > 2 else shape[1] // 2
        seeds[tuple(middle)] = label + 1
    if count == 2:
        seeds[:, [0, -1]] = 1
    return seeds


def scan(shape):
    """A bright, lumpy ball in noisy tissue, as 16-bit values."""
    axes = np.ogrid[tuple(map(slice, shape))]
    radius = np.sqrt(sum(((axis + 0.5) / side - 0.5) ** 2 for axis, side in zip(axes, shape, strict=True)))
    body = radius + 0.03 * blobs(shape) < 0.33
    return (1000 + 300 * body + 60 * blobs(shape, 5, 4) + rng().normal(0, 100, shape)).astype(np.int16)


def probabilities(shape, count):
    odds = np.exp(costs(patches(shape, count), count, np.float32) / -20)
    return odds / odds.sum(axis=-1, keepdims=True)


def stereo_pair(n, count):
    right = photo(n, "coffee", aspect=max(1.5, (count + 8) ** 2 / n))
    rows, columns = np.indices(right.shape[:2])
    depth = (np.tanh(blobs(rows.shape, grain=len(rows) // 3 + 1)) + 1) * (count / 2 - 0.5)
    left = right[rows, (columns - depth.astype(int)).clip(0)] + rng().normal(0, 2, right.shape)
    return left.clip(0, 255).astype(np.uint8), right


def panorama(n, count):
    """Strips of one photograph that overlap by half, each a little shifted and of another exposure."""
    whole = photo(n, "coffee", aspect=3)
    step, pictures = whole.shape[1] / (count + 1), np.zeros((count, *whole.shape), np.uint8)
    for k, picture in enumerate(pictures):
        strip = np.s_[:, round(k * step) : round((k + 2) * step)]
        picture[strip] = 1 + np.roll(whole, k % 3, axis=0)[strip] * (0.9 + 0.04 * (k % 3))
    return list(pictures)


def blurred_print(n, side):
    kernel = np.ones((side, side)) / side**2
    ink = (blobs(square(n), grain=5) > 0.3).astype(float)
    return ndimage.convolve(ink, kernel) + rng().normal(0, 0.08, ink.shape), kernel


def regions(shape, size):
    """Superpixels of about `size` sites."""
    centres = rng().random((max(np.prod(shape) // size, 2), len(shape))) * shape
    return spatial.cKDTree(centres).query(np.indices(shape).reshape(len(shape), -1).T)[1].reshape(shape)


def walls(shape):
    """The chance of a boundary between cells, blurred, noisy and with faint stretches."""
    cells = regions(shape, 20 ** len(shape))
    between = ndimage.maximum_filter(cells, 2) != ndimage.minimum_filter(cells, 2)
    strength = 1.6 + 0.3 * blobs(shape, 6)
    chances = strength * ndimage.gaussian_filter(between.astype(np.float32), 1) + 0.1 * blobs(shape, 7, 2)
    return chances.clip(0, 1)
