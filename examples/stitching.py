"""Join two shots along a seam that avoids whatever moved between them."""

import numpy as np
import scenes
from drawing import YELLOW, Picture, outline

import minergy as mg

shots, horses = scenes.two_shots()  # already warped onto one canvas

result = mg.stitch(shots)

halves = np.indices(result.labels.shape)[1] // 180
picture = Picture(2, aspect=0.5)
for title, sources in ("A straight seam", halves), (f"stitch, {result.status}", result.labels):
    axes = picture.image(title, mg.composite(shots, sources))
    outline(axes, sources, YELLOW)
picture.save("stitching.jpg")
