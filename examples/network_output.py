"""Clean up a network's output: drop its specks, and draw its boundaries to the image's edges."""

import numpy as np
import scenes
from drawing import PALETTE, Picture

import minergy as mg

image, softmax, truth = scenes.network_output()  # channels first, as a network has them

result = mg.segment(image, probabilities=softmax, channel_axis=0, label_axis=0, smoothness=10)

picture = Picture(3, aspect=0.72)
picture.image("Image", np.moveaxis(image, 0, -1))
for name, labels in ("The likeliest class", softmax.argmax(axis=0)), ("segment", result.labels):
    picture.image(f"{name}\n{np.mean(labels != truth):.1%} wrong", PALETTE[labels])
picture.save("network_output.jpg")
