"""Level sets find a local minimum, and a cut the global one.

Both look for the shortest contour round one coin, in the same metric, which makes the picture's edges short. The
contour must enclose the dot and stay within the frame. scikit-image's geodesic active contour starts from several
circles; the geo-cut needs no start. The photograph is scikit-image's sample of Greek coins from Pompeii.
"""

import numpy as np
from drawing import BLUE, GREEN, RED, YELLOW, Picture, outline, paint
from skimage import data
from skimage.segmentation import morphological_geodesic_active_contour

import minergy as mg

SIXTEEN_NEIGHBOURS = [(0, 1), (1, 0), (1, 1), (1, -1), (1, 2), (2, 1), (1, -2), (2, -1)]
# A circle's offset and radius, and the balloon force that drives it across even ground: outwards, or inwards.
STARTS = [(0, 0, 12, 1), (-12, 10, 28, -1), (10, -10, 28, 1), (0, 0, 54, -1)]

image = data.coins()[135:251, 155:271]
y, x = np.indices(image.shape) - 58
dot, frame = np.hypot(y, x) < 10, np.maximum(abs(y + 0.5), abs(x + 0.5)) > 55

grid = mg.Grid(image.shape, offsets=SIXTEEN_NEIGHBOURS)
cost = mg.Edges(grid, image, blur=1.5).cost()
fixed = np.select([dot, frame], [1, 0], -1)
model = mg.Model(grid, np.zeros((*image.shape, 2)), weights=mg.crofton_weights(grid, cost=cost), fixed=fixed)
result = mg.minimize(model)


def constrain(inside):
    inside[dot], inside[frame] = 1, 0


picture = Picture(len(STARTS) + 1)
contours = []
for down, right, radius, balloon in STARTS:
    start = np.hypot(y - down, x - right) < radius
    inside = morphological_geodesic_active_contour(
        cost, 300, start, threshold=0.7, balloon=balloon, iter_callback=constrain
    )
    contours.append(inside)
    axes = picture.image(f"Active contour\nenergy {model.energy(inside):.1f}", image)
    outline(axes, start, YELLOW, "dashed")
    outline(axes, inside, RED)
axes = picture.image(f"Geo-cut, {result.status}\nenergy {result.energy:.1f}", image)
paint(axes, dot, BLUE)
outline(axes, result.labels, GREEN)
picture.save("geo_cuts.jpg")
