"""Several images in one array: each gets its own model, and the models lie side by side without edges between them."""

import re

import numpy as np

from minergy._arrays import as_numbers, is_boolean
from minergy.errors import InputError
from minergy.model import Model
from minergy.model.restrict import side_by_side
from minergy.topology import Grid
from minergy.topology.windows import SideBySide
from minergy.vision.images import move_axis
from minergy.vision.segmentation.chances import as_bias, as_probabilities, kept_classes
from minergy.vision.segmentation.domain import Domain
from minergy.vision.segmentation.draft import Draft
from minergy.vision.segmentation.probabilities import learn_batch
from minergy.vision.segmentation.request import PER_SITE, Request


def unstacked(request: Request, batch_axis: int) -> tuple[list[Request], int]:
    """One request per image, and the place of the batch among the axes of the labels."""
    if request.time_axis is not None or {"volume", "histogram", "convex", "continuous"} & set(request.extras):
        raise InputError(
            "batch_axis goes with none of time_axis, volume, histogram, convex and continuous; loop over the images"
        )
    names = ("image", "probabilities", *PER_SITE)
    arrays = {name: as_numbers(given, name) for name in names if (given := getattr(request, name)) is not None}
    if not arrays:
        raise InputError("image is missing; only probabilities can be segmented without one")
    extra = {}  # the axis of channels or classes
    for name, setting in (("image", "channel_axis"), ("probabilities", "label_axis")):
        if name in arrays and (axis := getattr(request, setting)) is not None and arrays[name].ndim > 3:
            move_axis(arrays[name], axis, 0, setting)
            extra[name] = axis % arrays[name].ndim
    name, leader = next(iter(arrays.items()))
    count = len(move_axis(leader, batch_axis, 0, "batch_axis"))
    place = batch_axis % leader.ndim
    if extra.get(name) == place or not count:
        raise InputError(f"batch_axis is {batch_axis}, but that axis of {name} is empty or holds channels or classes")
    place -= extra.get(name, place) < place
    for given, array in arrays.items():
        sites = np.moveaxis(array, extra[given], -1) if given in extra else array
        if name in extra and given in PER_SITE and array.ndim == leader.ndim and array.shape[extra[name]] == 1:
            sites = array.squeeze(extra[name])  # networks keep an axis for a single channel
        if sites.shape[place : place + 1] != (count,):
            raise InputError(f"{given} has shape {array.shape}; it must hold {count} images along batch_axis")
        arrays[given] = np.moveaxis(sites.view(bool) if is_boolean(getattr(request, given)) else sites, place, 0)
    if request.box is not None:
        boxes = as_numbers(request.box, "box")
        if boxes.shape[:-1] not in ((), (count,)):
            raise InputError(f"box has shape {boxes.shape}; expected one box, or a row for each of the {count} images")
        arrays["box"] = np.broadcast_to(boxes, (count, *boxes.shape[-1:]))
    single = request._replace(
        batch_axis=None,
        channel_axis=-1 if "image" in extra else request.channel_axis,
        label_axis=-1 if "probabilities" in extra else None,
    )
    return [single._replace(**{name: array[i] for name, array in arrays.items()}) for i in range(count)], place


def batch_error(error: InputError, index: int, place: int) -> InputError:
    """One image's error, with any axis that it advises counted as in the whole batch."""
    text = re.sub(r"(channel_axis=|along axis )(\d)", lambda m: f"{m[1]}{int(m[2]) + (int(m[2]) >= place)}", str(error))
    return type(error)(f"image {index} of the batch: {text}")


def plain_maps(items: list[Request], place: int) -> Draft | None:
    """The stacked drafts of probabilities that come alone, made for all maps at once, since many may be tiny.

    None if the maps need more than that, or if one is refused: their own drafts then say which.
    """
    first = items[0]
    others = (getattr(first, name) for name in ("image", "box", *PER_SITE))
    if first.extras or any(given is not None for given in others):
        return None
    try:
        one, _, domain = first.checked().with_probabilities()
        chances = np.stack([np.asarray(item.probabilities) for item in items]).reshape(-1, *one.shape)
        as_probabilities(chances, -1, None)
        bias = as_bias(first.bias, max(one.shape[-1], 2))
    except InputError:
        return None
    if not all(kept_classes(own, domain, first.smoothness, bias, None).all() for own in chances):
        return None
    grid, classes = SideBySide([domain.grid] * len(items), place).topology, np.arange(len(bias))
    assert isinstance(grid, Grid)
    first.require_room(Domain(grid), 48 + 12 * len(classes))
    learnt = learn_batch(chances, domain, first.smoothness, bias)
    unary = np.stack([costs.unary(own, None) for costs, own in zip(learnt, chances, strict=True)], place)
    weights = Domain(grid).even_weights(np.stack([costs.full for costs in learnt], 1), place)
    model = Model(grid, unary, weights=weights)
    return Draft(model, learnt[0].nat, classes, classes, None, Domain(grid), Domain(grid).whole)


def stacked(members: list[Draft], place: int) -> Draft:
    """One model from several. A class that an image lacks is priced out there."""
    values = np.unique(np.concatenate([member.values for member in members]))
    classes = np.unique(np.concatenate([member.classes for member in members]))
    models = [member.on_all_sites().with_classes(values).model for member in members]
    model, layout = side_by_side(models, place)
    assert isinstance(layout.topology, Grid)
    domain = Domain(layout.topology)
    return Draft(model, members[0].nat, values, classes, None, domain, domain.whole)
