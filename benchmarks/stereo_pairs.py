"""Rectified pairs with their true disparities: Middlebury's, the same made harder, and scenes of slanted planes."""

from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image
from skimage import data

from benchmarks.middlebury import FOLDER

_TEXTURES = "astronaut", "coffee", "chelsea", "rocket", "immunohistochemistry", "brick", "grass", "camera"


class StereoPair(NamedTuple):
    """Both pictures, the number of disparities to try, and the true ones, which are inf where unknown."""

    left: np.ndarray
    right: np.ndarray
    count: int
    truth: np.ndarray


def middlebury():
    pairs = {}
    for name, count, scale in (("tsukuba", 16, 16), ("venus", 20, 8), ("teddy", 60, 4)):
        left, right, truth = (
            np.asarray(Image.open(FOLDER / f"stereo/{name}-{part}.png").convert("RGB"))
            for part in ("imL", "imR", "truedispL")
        )
        pairs[name.title()] = StereoPair(left, right, count, np.where(truth[..., 0], truth[..., 0] / scale, np.inf))
    left, right, truth = data.stereo_motorcycle()
    return pairs | {"Motorcycle": StereoPair(left, right, 64, truth)}


def _bytes(values):
    return np.rint(values).clip(0, 255).astype(np.uint8)


def _both(change):
    return lambda pair: pair._replace(left=change(pair.left), right=change(pair.right))


def _halved(pair):
    height, width = (side // 2 for side in pair.truth.shape)
    smaller = _both(lambda x: cv2.resize(x[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA))
    return smaller(pair)._replace(count=-(-pair.count // 2), truth=pair.truth[: 2 * height : 2, : 2 * width : 2] / 2)


def _enlarged(pair):
    larger = _both(lambda x: cv2.resize(x, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC))
    return larger(pair)._replace(count=2 * pair.count, truth=2 * pair.truth.repeat(2, axis=0).repeat(2, axis=1))


def _noisy(pair, deviation):
    rng = np.random.default_rng(0)
    return _both(lambda x: _bytes(rng.normal(x, deviation)))(pair)


def _exposed(pair):
    """The right picture is darker, has another tone curve, and falls off towards its corners."""
    y, x = np.ogrid[-1 : 1 : len(pair.truth) * 1j, -1 : 1 : pair.truth.shape[1] * 1j]
    return pair._replace(right=_bytes(210 * (pair.right / 255) ** 1.25 * (1 - 0.12 * (x * x + y * y))[..., None]))


def _misaligned(pair):
    """The right picture's rows lie from 0 to 0.8 pixels too low, from its left side to its right."""
    height, width = pair.truth.shape
    shear = np.array([[1, 0, 0], [0.8 / width, 1, 0]])
    right = cv2.warpAffine(pair.right, shear, (width, height), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    return pair._replace(right=right)


HARDER = {
    "Grey": _both(lambda x: cv2.cvtColor(x, cv2.COLOR_RGB2GRAY)),
    "Halved": _halved,
    "Enlarged twice": _enlarged,
    "Blurred": _both(lambda x: cv2.GaussianBlur(x, (0, 0), 1.2)),
    "Noise of 4 levels": lambda pair: _noisy(pair, 4),
    "Noise of 10 levels": lambda pair: _noisy(pair, 10),
    "Another exposure": _exposed,
    "JPEG of quality 50": _both(lambda x: cv2.imdecode(cv2.imencode(".jpg", x, [cv2.IMWRITE_JPEG_QUALITY, 50])[1], 1)),
    "Rows misaligned": _misaligned,
    "Twice the disparities": lambda pair: pair._replace(count=2 * pair.count),
}


def slanted_planes(seed, shape=(240, 320), count=48):
    """Ellipses before a wall and a floor, each a slanted plane that shows a photograph. Nearer ones hide the others."""
    rng, (height, width) = np.random.default_rng(seed), shape
    y, x = np.indices((2 * height, 2 * width), np.float32) / 2 - 0.25  # four samples a pixel
    pictures, nearest = np.zeros((2, *y.shape, 3), np.float32), np.full((2, *y.shape), -np.inf)
    for layer in range(8):
        centre_y, centre_x = rng.uniform(0.1, 0.9, 2) * shape if layer > 1 else (0.7 * height, width / 2)
        radii = rng.uniform(0.06, 0.25, 2) * shape if layer > 1 else (np.inf, np.inf)
        down, across = rng.uniform(-0.12, 0.12, 2) * count / shape * (4 if layer > 1 else 1)
        down = 1.5 * count / height if layer == 1 else down
        middle = count * (rng.uniform(0.3, 0.8) if layer > 1 else 0.2)
        texture = np.float32(np.atleast_3d(getattr(data, rng.choice(_TEXTURES))()) * np.ones(3))
        zoom, corner = rng.uniform(0.6, 1.4) * 320 / width, rng.uniform(0, 300, 2)
        at_centre = middle + down * (y - centre_y)
        for side, column in enumerate((x, centre_x + (x - centre_x + at_centre) / (1 - across))):
            shift = at_centre + across * (column - centre_x)
            shown = (np.hypot((y - centre_y) / radii[0], (column - centre_x) / radii[1]) < 1) & (shift > nearest[side])
            places = (np.float32(corner[axis] + zoom * place) for axis, place in enumerate((column, y)))
            pictures[side][shown] = cv2.remap(texture, *places, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)[shown]
            nearest[side][shown] = shift[shown]
    left, right = (
        _bytes(rng.normal(cv2.resize(p, (width, height), interpolation=cv2.INTER_AREA), 2)) for p in pictures
    )
    return StereoPair(left, right, count, nearest[0, ::2, ::2])
