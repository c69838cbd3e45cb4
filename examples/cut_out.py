"""Cut a person out of a photograph with a box, then correct the result with a stroke, starting from the old flow.

The photograph is scikit-image's sample by Lav Varshney (CC0).
"""

import numpy as np
import scenes
from drawing import GREEN, RED, Picture, outline
from skimage import data

import minergy as mg

photo = data.camera()
top, left, bottom, right = box = 55, 0, 512, 340

cutout = mg.Cutout(photo, box=box)
from_box = cutout.result.labels == 1
stroke = scenes.strokes(photo.shape, (1, [(178, 155), (192, 195), (215, 175), (205, 135), (245, 150), (315, 155)])) > 0
corrected = cutout.stroke(stroke, 1).labels == 1

picture = Picture(3)
axes = picture.image("A box, and a later stroke", photo)
axes.plot([left, right, right, left, left], [top, top, bottom - 3, bottom - 3, top], GREEN)
outline(axes, stroke, RED)
for title, inside in ("From the box", from_box), ("After the stroke", corrected):
    picture.image(title, np.where(inside[..., None], photo[..., None], [170, 205, 235]))
picture.save("cut_out.jpg")
