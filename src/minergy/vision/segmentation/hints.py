"""From an image and a hint (strokes, a box, probabilities, a rough mask or none) to the draft of `segment`'s model."""

import numpy as np
from numpy.typing import ArrayLike

from minergy._arrays import Array, as_indices, as_numbers, check_shape, first, integer_type, is_boolean, refuse
from minergy.errors import InputError
from minergy.model import Model
from minergy.topology import Grid
from minergy.topology.base import Window
from minergy.topology.windows import within
from minergy.vision.images import channels_first, move_axis, normalised
from minergy.vision.segmentation.box import as_box, box_costs, clipped, default_smoothness, with_margin
from minergy.vision.segmentation.chances import as_bias, enlarged, from_rough, kept_classes
from minergy.vision.segmentation.domain import Domain, IntegerCosts
from minergy.vision.segmentation.draft import Draft
from minergy.vision.segmentation.mend import mend
from minergy.vision.segmentation.neighbourhood import first_window, outline, rim, union
from minergy.vision.segmentation.probabilities import learn_probabilities
from minergy.vision.segmentation.request import Request
from minergy.vision.segmentation.seeds import StrokeCosts, learn_strokes
from minergy.vision.segmentation.source import InMemory

MAX_SEED_CLASSES = 255
_MOST_CHANNELS = 4  # an axis this short may hold colours as well as slices
_DARKEST_PAINT = 64
# The strokes' share of the energy beside a box. A box says much about a photograph, and little about an organ.
_STROKES_IN_PICTURE, _STROKES_IN_VOLUME = 0.2, 0.85


def draft(request: Request, margin: float = 0) -> Draft:
    """The model for one image, with nothing but unary costs and contrast-sensitive boundaries.

    Its window has room for classes that are nested with this `margin`.
    """
    request = request.checked()
    pixels = None if request.image is None else np.asarray(request.image)
    soft = [name for name in ("probabilities", "rough") if getattr(request, name) is not None]
    if soft and (request.seeds is not None or request.box is not None):
        raise InputError(f"{soft[0]} can go with neither seeds nor box; put hard constraints in fixed")
    if len(soft) > 1:
        raise InputError("probabilities and rough are two forms of one hint; give one of them")
    if request.probabilities is not None:
        chances, channels, domain = request.with_probabilities()
        return _from_chances(request, domain, channels, chances, np.arange(max(chances.shape[-1], 2)))
    if pixels is None:
        raise InputError("image is missing; only probabilities can be segmented without one")
    if request.rough is not None:
        return _from_rough(request, request.rough, pixels)
    if request.bias is not None:
        raise InputError("bias goes with probabilities or rough")
    if request.seeds is not None and request.fixed is not None:
        raise InputError("fixed goes with a box or probabilities; seeds are fixed already, so mark those sites there")
    if request.seeds is not None and request.box is None:
        return _from_seeds(request, request.seeds, pixels, margin)
    return _from_box(request, pixels)


def _from_rough(request: Request, rough: ArrayLike, pixels: Array) -> Draft:
    marks = as_indices(rough, "rough", -(2**62), 2**62)
    channels = channels_first(pixels, marks.shape, request.channel_axis, "rough")
    domain = request.domain(marks.shape, "rough", request.mask, pixels, request.channel_axis)
    values = np.unique(marks[marks >= 0]).astype(np.int64)
    if not 1 <= len(values) <= MAX_SEED_CLASSES:
        raise InputError(f"rough holds {len(values):,} different labels; it needs from 1 to {MAX_SEED_CLASSES}")
    if len(values) == 1:  # a classifier may find nothing in one picture of many
        values = np.array([0, values[0] or 1])
    request.require_room(domain, 16 + (12 if len(values) > 2 else 8) * len(values))
    chances, surveyed = from_rough(marks, values, domain)
    return _from_chances(request, domain, request.cleaned(channels, domain), chances, values, surveyed)


def _from_chances(
    request: Request,
    domain: Domain,
    channels: Array | None,
    chances: Array,
    classes: Array,
    surveyed: Array | None = None,
) -> Draft:
    """From (*shape, classes) probabilities of the values `classes`, perhaps at a lower resolution.

    The defaults are learnt from them, or from the `surveyed` ones, which have full resolution.
    """
    grid, bias, fixed = domain.grid, as_bias(request.bias, len(classes)), _as_fixed(request.fixed, classes, domain)
    kept = kept_classes(chances, domain, request.smoothness, bias, fixed)
    chances = chances if kept.all() else chances[..., kept]
    request.require_room(domain, 16 + (4 if chances.shape[:-1] == grid.shape else 16) * int(kept.sum()))
    chances, image = enlarged(chances, grid.shape), None if channels is None else InMemory(channels)
    surveyed = chances if surveyed is None else surveyed if kept.all() else surveyed[..., kept]
    source, doubted = InMemory(np.moveaxis(surveyed, -1, 0)), request.rough is not None or bool(request.extras)
    costs = learn_probabilities(source, image, domain, request.smoothness, bias[kept], doubted)
    if domain.time_axis is not None and request.time_smoothness is None:
        costs.full[-1] = min(costs.full[-1], costs.per_frame * costs.nat)
    planes, weights = None, domain.even_weights(costs.full)
    if channels is not None and costs.contrast is not None:
        planes = costs.contrast.planes(channels)
        weights = costs.contrast.weights(planes, grid, costs.full)
    unary = costs.unary(chances, planes)
    if fixed is not None:
        fixed = np.append(np.cumsum(kept) - 1, -1).astype(np.int32)[fixed]
        labels = np.where(True if grid.mask is None else grid.mask, unary.argmin(axis=-1), -1)
        for label in np.unique(fixed[(fixed >= 0) & (fixed != labels)]).tolist():
            mend(unary, costs.nat, domain, channels, labels, fixed, (fixed == label) & (labels != label), label)
    model = Model(grid, unary, weights=weights, fixed=fixed)
    return Draft(model, costs.nat, classes[kept], classes, channels, domain, domain.whole)


def _as_fixed(given: ArrayLike | None, classes: Array, domain: Domain) -> Array | None:
    """Each site's index among `classes`, or -1 where it is free or outside the mask."""
    if given is None:
        return None
    if is_boolean(given):
        raise InputError("fixed is boolean; it must hold each site's label, and -1 where the site is free")
    marks = as_indices(given, "fixed", -1, int(classes[-1]))
    check_shape(marks, "fixed", domain.grid.shape)
    marked = (marks >= 0) & (True if domain.grid.mask is None else domain.grid.mask)
    refuse(marked & ~np.isin(marks, classes), marks, "fixed", "it must be -1 or a label that rough holds")
    fixed = np.full(marks.shape, -1, np.int32)
    fixed[marked] = np.searchsorted(classes, marks[marked])
    return fixed


def _from_seeds(request: Request, given: ArrayLike, pixels: Array, margin: float) -> Draft:
    marks = as_numbers(given, "seeds")
    sites, found = _marked(marks)
    _refuse_paint(marks, found, pixels, request.spacing)
    channels = channels_first(pixels, marks.shape, request.channel_axis, "seeds")
    inside = _inside(marks, request.mask, found.min(initial=0) < 0)
    domain = request.domain(marks.shape, "seeds", inside, pixels, request.channel_axis)
    values, strokes = _classes(sites, found, domain.grid)
    channels = request.cleaned(channels, domain)
    costs = learn_strokes(InMemory(channels), domain, strokes, request.smoothness, request.locality, margin=margin)
    window, part = costs.window, domain.part(costs.window)
    request.require_room(part, 20 + 12 * len(strokes))
    fixed = rim(window, marks.shape, part.grid.shape).astype(np.int16) - 1
    for label, value in enumerate(values[costs.order].tolist()):
        fixed[marks[window] == value] = label
    unary, weights, nat = _stroke_costs(costs, channels, part)
    model = Model(part.grid, unary, weights=weights, fixed=fixed)
    return Draft(model, nat, values[costs.order], values, channels, domain, window)


def _stroke_costs(costs: StrokeCosts, channels: Array, part: Domain) -> IntegerCosts:
    planes = costs.contrast.planes(channels[:, *costs.window])
    return IntegerCosts(
        costs.unary(planes, costs.window), costs.contrast.weights(planes, part.grid, costs.full), costs.nat
    )


def _marked(marks: Array) -> tuple[Array, Array]:
    """The rising flat indices of the seeds that are not 0, and their values, in one pass over memory."""
    if marks.ndim > 1 and marks.flags.f_contiguous:
        points = np.unravel_index(np.flatnonzero(marks.T != 0), marks.shape, order="F")
        sites = np.sort(np.ravel_multi_index(points, marks.shape))
    else:
        sites = np.flatnonzero(marks != 0)
    found = marks.flat[sites]
    if not ((abs(found) <= 2**62) & (found == np.rint(found) if marks.dtype.kind == "f" else True)).all():
        as_indices(marks, "seeds", -(2**62), 2**62)  # names the place
    return sites, found.astype(np.int64)


def _refuse_paint(marks: Array, found: Array, pixels: Array, spacing: ArrayLike | None) -> None:
    """Strokes in colour would pass for the seeds of a thin volume, with a class for each level of a channel."""
    coloured = marks.shape[2:] in ((3,), (4,)) and pixels.ndim <= 3 and found.max(initial=0) >= _DARKEST_PAINT
    if coloured and (spacing is None or as_numbers(spacing, "spacing").shape != (3,)):
        raise InputError(
            f"seeds has shape {marks.shape}, like a colour picture; decode it with read_seeds(image, seeds), give one "
            "number per pixel, as in (seeds == red).all(-1) + 2 * (seeds == blue).all(-1), "
            "or pass spacing=(1, 1, 1) for a thin volume"
        )


def _inside(marks: Array, mask: ArrayLike | None, has_negative: bool) -> Array | None:
    """The sites within the mask whose seed is not negative."""
    inside = Grid(marks.shape or 1, mask=mask).mask
    return inside if not has_negative else marks >= 0 if inside is None else (marks >= 0) & inside


def _classes(sites: Array, found: Array, grid: Grid) -> tuple[Array, list[Array]]:
    """The positive values of the seeds within the mask, in rising order, and the (ndim, n) coordinates of each."""
    if grid.mask is not None:
        sites, found = sites[inside := grid.mask.ravel()[sites]], found[inside]
    values = np.unique(found, return_counts=True)[0]
    if len(values) < 2:
        held = f"only the value {values[0]}" if len(values) else "no marks"
        raise InputError(
            f"seeds holds {held}{'' if grid.mask is None else ' within the mask'}; 0 is unmarked, so mark the "
            "background with one positive value and each object with another"
        )
    if len(values) > MAX_SEED_CLASSES:
        raise InputError(
            f"seeds holds {len(values):,} different values; at most {MAX_SEED_CLASSES} classes are possible"
        )
    return values, [np.array(np.unravel_index(sites[found == value], grid.shape)) for value in values]


def _from_box(request: Request, pixels: Array) -> Draft:
    corners = None if request.box is None else as_box(request.box)
    channels = _told_apart(request, pixels, corners)
    shape = channels.shape[1:]
    fixed, inside = _strokes_as_fixed(request, shape)
    domain = request.domain(shape, "image", inside, pixels, request.channel_axis)
    grid, channels = domain.grid, request.cleaned(channels, domain)
    if corners is not None and domain.time_axis is not None:
        corners = np.insert(corners, domain.time_axis, (0, shape[domain.time_axis]), axis=1)
    box = domain.whole if corners is None else clipped(corners, shape)
    if grid.mask is not None:
        fixed[~grid.mask] = -1
        if not grid.mask[box].any():
            raise InputError(f"mask leaves no site{'' if corners is None else ' in the box'} to segment")
    if np.count_nonzero(astray := fixed == 1) > np.count_nonzero(astray[box]):
        astray[box] = False
        raise InputError(
            f"a stroke marks site {first(astray)} as object, but it lies outside the box; widen the box, or mark "
            "the background with 1 and the object with 2 in seeds (with 0 and 1 in fixed)"
        )
    window = with_margin(domain, box)
    part, inner, near = domain.part(window), within(box, window), channels[:, *window]
    request.require_room(part, 24 + 4 * len(channels))
    pinned = np.zeros(part.grid.shape, np.int8)
    pinned[inner] = fixed[box]
    if request.histogram is not None:  # the target says what the object looks like, so nothing is learnt
        smoothness = default_smoothness(part, inner) if request.smoothness is None else request.smoothness
        costs = IntegerCosts(np.zeros((*pinned.shape, 2), np.int16), *part.weights(normalised(near), smoothness, 2))
    else:
        costs = box_costs(part, near, None if corners is None else inner, pinned, request.smoothness)
        if corners is not None and (pinned == 1).any():
            costs = _with_strokes(costs, request, domain, channels, window, fixed)
    model = Model(part.grid, costs.unary, weights=costs.weights, fixed=pinned if pinned.max() >= 0 else None)
    return Draft(model, costs.nat, np.arange(2), np.arange(2), channels, domain, window)


def _with_strokes(
    costs: IntegerCosts, request: Request, domain: Domain, channels: Array, window: Window, fixed: Array
) -> IntegerCosts:
    """A weighted mean of a box's energy on `window` and that of the strokes in `fixed`."""
    part, around = domain.part(window), window
    strokes = [np.array(np.unravel_index(np.flatnonzero(fixed == label), fixed.shape)) for label in (0, 1)]
    if (fixed[window] == 0).any():
        # What strokes teach depends on their window, so a box must not narrow it.
        around = union(first_window(strokes, 0, domain), window)
    else:  # the outline of the window stands in
        background = outline(part) & (fixed[window] < 0) & (True if part.grid.mask is None else part.grid.mask)
        if not background.any():
            return costs
        strokes[0] = np.array(np.nonzero(background)) + np.array([[span.start] for span in window])
    learnt = learn_strokes(InMemory(channels), domain, strokes, request.smoothness, request.locality, around)
    own = _stroke_costs(learnt._replace(window=window), channels, part)
    nat, share = min(own.nat, costs.nat), _STROKES_IN_VOLUME if part.dimension > 2 else _STROKES_IN_PICTURE
    shares = np.float32((1 - share) * nat / costs.nat), np.float32(share * nat / own.nat)
    unary, weights = (np.rint(a * shares[0] + b * shares[1]) for a, b in zip(costs[:2], own[:2], strict=True))
    return IntegerCosts(unary.astype(integer_type(unary.max())), weights.astype(integer_type(weights.max())), nat)


def _strokes_as_fixed(request: Request, shape: tuple[int, ...]) -> tuple[Array, ArrayLike | None]:
    """0 for background, 1 for object and -1 where free; and the mask."""
    name, given = ("fixed", request.fixed) if request.seeds is None else ("seeds", request.seeds)
    if given is None:
        return np.full(shape, -1, np.int8), request.mask
    marks = as_indices(given, name, -1, 1) if name == "fixed" else as_indices(given, name, -(2**62), 2**62)
    check_shape(marks, name, shape)
    if is_boolean(given) or marks.max() > 2:
        raise InputError(
            f"{name} {'is boolean' if marks.max() <= 2 else f'holds {marks.max()}'}; mark the background with 1 and "
            "the object with 2 in seeds, or with 0 and 1 in fixed, which is -1 where free"
        )
    if name == "fixed":
        return marks.astype(np.int8), request.mask
    return marks.clip(0).astype(np.int8) - 1, _inside(marks, request.mask, marks.min() < 0)


def _told_apart(request: Request, pixels: Array, corners: Array | None) -> Array:
    """The image as (channels, *shape), if anything tells a colour picture from a volume."""
    is_timed = request.time_axis is not None
    told = [np.ndim(x) for x in (request.fixed, request.mask) if x is not None]
    if request.spacing is not None and (steps := as_numbers(request.spacing, "spacing")).ndim:
        told.append(len(steps) + is_timed)
    if request.channel_axis is not None:
        channels = move_axis(pixels, request.channel_axis, 0, "channel_axis")
    elif corners is not None or told:
        count = told[0] if corners is None else corners.shape[1] + is_timed
        channels = np.moveaxis(pixels, -1, 0) if pixels.ndim == count + 1 else pixels[None]
        if len(channels) > _MOST_CHANNELS >= len(pixels):
            raise InputError(f"image has shape {pixels.shape}; pass channel_axis=0 or -1 to say which holds channels")
    elif pixels.ndim > 3 or (pixels.ndim > 2 + is_timed and min(pixels.shape[0], pixels.shape[-1]) <= _MOST_CHANNELS):
        raise InputError(
            f"image has shape {pixels.shape}, and no hint says what its axes are; pass channel_axis for an image "
            "with channels, or spacing=(1, 1, 1) for a volume"
        )
    else:
        channels = pixels[None]
    if corners is not None and corners.shape[1] != channels.ndim - 1 - is_timed:
        raise InputError(
            f"box has {corners.size} numbers, but the image covers shape {channels.shape[1:]}; "
            "give two for each axis of space"
        )
    return channels
