"""Depth from a stereo pair, with a certificate: no disparities have an energy below `result.bound`."""

import numpy as np
import scenes
from drawing import Picture

import minergy as mg

left, right, truth = scenes.stereo_pair()

result = mg.stereo(left, right, 16, tolerance=1e-4)  # stop once within 0.01% of the optimum
wrong = np.mean(abs(result.labels - truth) > 1)

picture = Picture(3, aspect=0.72)
picture.image("Left view", left)
picture.image(f"Disparities\n{wrong:.1%} off by more than 1", result.labels, "turbo", vmin=0, vmax=15)
picture.progress(f"Certificate\n{result.bound:,} ≤ optimum ≤ {result.energy:,}", result.history)
picture.save("stereo.jpg")
