"""The arguments of `segment` that shape the model, and how they say what the axes of its arrays are."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from minergy._arrays import Array, as_numbers, is_boolean, refuse
from minergy._run import Run
from minergy.errors import InputError
from minergy.vision.images import as_pixels, blanked, channels_first, is_finite, move_axis
from minergy.vision.segmentation.chances import as_probabilities, is_coarser
from minergy.vision.segmentation.domain import Domain
from minergy.vision.segmentation.seeds import LOCALITY
from minergy.vision.task import check_setting, require_room

PER_SITE = "seeds", "rough", "fixed", "mask"
"""The arguments that hold one number for each site."""


class Request(NamedTuple):
    """As in `segment`."""

    image: ArrayLike | None = None
    seeds: ArrayLike | None = None
    box: ArrayLike | None = None
    probabilities: ArrayLike | None = None
    rough: ArrayLike | None = None
    bias: ArrayLike | None = None
    fixed: ArrayLike | None = None
    mask: ArrayLike | None = None
    spacing: ArrayLike | None = None
    channel_axis: int | None = None
    label_axis: int | None = -1
    batch_axis: int | None = None
    time_axis: int | None = None
    smoothness: float | None = None
    time_smoothness: float | None = None
    locality: float = LOCALITY
    connectivity: int | None = None
    metric: str = "contrast"
    flux: float = 0
    continuous: bool = False
    volume: ArrayLike | None = None
    histogram: tuple[ArrayLike, Any] | None = None
    curvature: float = 0
    repulsion: float = 0
    convex: bool = False
    memory_limit: float | None = None

    @property
    def extras(self) -> list[str]:
        """The arguments given that ask for more than unary costs and contrast-sensitive boundaries."""
        names = ["metric"] * (self.metric != "contrast")
        names += [name for name in ("volume", "histogram") if getattr(self, name) is not None]
        switches = "flux", "continuous", "curvature", "repulsion", "convex"
        return names + [name for name in switches if np.any(getattr(self, name))]

    def checked(self) -> "Request":
        """With the image as an array, and without the axis of one channel that MONAI and others keep in labels."""
        for name in ("smoothness", "time_smoothness"):
            check_setting(0 if getattr(self, name) is None else getattr(self, name), name)
        for name in ("locality", "curvature", "repulsion"):
            check_setting(getattr(self, name), name)
        if self.time_axis is not None and self.extras:
            raise InputError(f"time_axis does not go with {self.extras[0]}; loop over the frames")
        arrays: dict[str, Any] = {} if self.image is None else {"image": as_pixels(self.image, "image")}
        leader, axis = arrays.get("image"), self.channel_axis
        if axis is None and self.probabilities is not None:
            arrays["probabilities"] = leader = as_numbers(self.probabilities, "probabilities")
            axis = self.label_axis if leader.ndim > 2 else None
        if leader is not None and axis is not None and axis in range(-leader.ndim, leader.ndim):
            for name in PER_SITE:
                if (given := getattr(self, name)) is not None:
                    array = as_numbers(given, name)
                    array = array.view(bool) if is_boolean(given) else array
                    arrays[name] = (
                        array.squeeze(axis) if array.ndim == leader.ndim and array.shape[axis] == 1 else array
                    )
        return self._replace(**arrays)._without_nan_outside()

    def _without_nan_outside(self) -> "Request":
        """With the labels that are NaN outside the mask unmarked, as a resampled or masked file leaves them."""
        if self.mask is None:
            return self
        mask, arrays = as_numbers(self.mask, "mask"), dict[str, Any]()
        for name, unmarked in (("seeds", 0), ("rough", -1), ("fixed", -1)):
            if (given := getattr(self, name)) is not None:
                labels = as_numbers(given, name)
                if labels.dtype.kind == "f" and labels.shape == mask.shape:
                    arrays[name] = np.where(np.isnan(labels) & (mask == 0), unmarked, labels)
        return self._replace(**arrays)

    def domain(
        self, shape: tuple[int, ...], name: str, mask: ArrayLike | None, leader: Array, axis: int | None
    ) -> Domain:
        """The sites under the argument `name`.

        `time_axis` counts the axes of `leader`, which may have one more than `shape`, at `axis` or else last.
        """
        time, spacing = self.time_axis, self.spacing
        if time is not None:
            move_axis(leader, time, 0, "time_axis")
            time, extra = time % leader.ndim, (-1 if axis is None else axis) % leader.ndim
            if leader.ndim > len(shape):
                if time == extra:
                    raise InputError(f"time_axis is {self.time_axis}, but that axis holds channels or classes")
                time -= extra < time
            if spacing is not None and (steps := as_numbers(spacing, "spacing")).shape == (len(shape),):
                spacing = np.delete(steps, time)
        if len(shape) - (time is not None) not in (2, 3):
            advice = "; name any further axis by time_axis, channel_axis or batch_axis" * (len(shape) > 3)
            beside = " beside time_axis" * (time is not None)
            raise InputError(
                f"{name} covers shape {shape}; it must cover a 2-D picture or a 3-D volume{beside}{advice}"
            )
        per_change = 1.0 if self.time_smoothness is None else self.time_smoothness
        return Domain.of(shape, self.connectivity, spacing, mask, time, per_change)

    def with_probabilities(self) -> tuple[Array, Array | None, Domain]:
        """Of a checked request: (*shape, classes) probabilities, perhaps coarser, the channels, and their sites."""
        assert self.probabilities is not None
        pixels = None if self.image is None else np.asarray(self.image)
        mask = None if self.mask is None else as_numbers(self.mask, "mask").astype(bool)
        chances = as_probabilities(self.probabilities, self.label_axis, pixels, mask)
        shape = chances.shape[:-1]
        if pixels is None:
            leader = as_numbers(self.probabilities, "probabilities")
            return chances, None, self.domain(shape, "probabilities", self.mask, leader, self.label_axis)
        axes = list(pixels.shape)
        if pixels.ndim == len(shape) + 1 and (self.channel_axis or 0) in range(-len(axes), len(axes)):
            del axes[-1 if self.channel_axis is None else self.channel_axis]
        shape = tuple(axes) if is_coarser(shape, tuple(axes)) and pixels.shape[1:] != shape else shape
        channels = channels_first(pixels, shape, self.channel_axis, "probabilities")
        domain = self.domain(shape, "probabilities", self.mask, pixels, self.channel_axis)
        return chances, self.cleaned(channels, domain), domain

    def require_room(self, domain: Domain, bytes_per_site: int) -> None:
        """Refuse, before it begins, to build a model on these sites that would not fit."""
        grid = domain.grid
        blocks = min(80 * grid.size, 2**23)  # the costs that are in work at one time
        needed = grid.size * (bytes_per_site + grid.degree) * 5 // 4 + blocks
        require_room(Run(memory_limit=self.memory_limit), needed, f"a model of shape {grid.shape}")

    def cleaned(self, channels: Array, domain: Domain) -> Array:
        """The image's (channels, *shape) view, with a typical value outside the mask. Inside it must be finite."""
        result = blanked(channels, domain.grid)
        if is_finite(result):
            return result
        pixels = np.asarray(self.image)
        bad = ~np.isfinite(channels) & (True if domain.grid.mask is None else domain.grid.mask)
        axis = -1 if self.channel_axis is None else self.channel_axis
        bad = np.moveaxis(bad, 0, axis) if pixels.ndim == bad.ndim else bad[0]
        refuse(bad, pixels, "image", "it must be finite, so fill it first or leave it out of mask")
        return np.zeros_like(channels)  # the mask is empty
