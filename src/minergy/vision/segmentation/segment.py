"""Segmentation of pictures and volumes: from strokes, a box, class probabilities, a rough mask, or no hint at all.

    E(x) = sum over sites of (the site's volume) * (cost of its class, in nats)
         + smoothness * (length or area of the boundaries, discounted where the image has contrast)

Boykov and Jolly, "Interactive graph cuts for optimal boundary and region segmentation", ICCV 2001.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from statistics import mode
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from minergy._run import Run
from minergy.errors import InfeasibleError, InputError
from minergy.model import Model
from minergy.solvers import Result
from minergy.vision.geometry.boundaries import with_geometry
from minergy.vision.segmentation.batch import batch_error, plain_maps, stacked, unstacked
from minergy.vision.segmentation.confidence import with_confidence
from minergy.vision.segmentation.draft import Draft
from minergy.vision.segmentation.hints import draft
from minergy.vision.segmentation.priors import with_priors
from minergy.vision.segmentation.request import Request
from minergy.vision.segmentation.undecided import CutsFirst, suits_cuts_first
from minergy.vision.shapes.classes import Shapes, shaped
from minergy.vision.shapes.frames import with_shapes_of
from minergy.vision.task import check_options, names_no_solver, within_limits


def segment(
    image: ArrayLike | None = None,
    *,
    seeds: ArrayLike | None = None,
    box: ArrayLike | None = None,
    probabilities: ArrayLike | None = None,
    rough: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    fixed: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    spacing: ArrayLike | None = None,
    channel_axis: int | None = None,
    label_axis: int | None = -1,
    batch_axis: int | None = None,
    time_axis: int | None = None,
    smoothness: float | None = None,
    time_smoothness: float | None = None,
    locality: float = 7.0,
    connectivity: int | None = None,
    metric: str = "contrast",
    flux: float = 0,
    continuous: bool = False,
    volume: ArrayLike | None = None,
    histogram: tuple[ArrayLike, Any] | None = None,
    curvature: float = 0,
    repulsion: float = 0,
    convex: bool = False,
    star: bool | ArrayLike = False,
    connected: bool | ArrayLike = False,
    nested: float | Sequence[float | None] | None = None,
    apart: float | None = None,
    confidence: bool = False,
    **options: Any,
) -> Result:
    """Segment a picture or a volume from strokes, a box or no hint, or clean up a classifier's probabilities.

    With two classes the result is the exact optimum of `segment_model` for the same arguments, unless one of those
    from `continuous` to `convex`, or `connected`, is given. Those from `flux` to `convex` are for two classes, of which
    the second is the object. Those from `star` on are hard constraints, as in `with_shapes`.

    Parameters
    ----------
    image : 2-D or 3-D, of any real type, with any number of channels. With `probabilities` it is optional, and
        draws the boundaries to its edges.
    seeds : whole numbers, one per site. 0 is unmarked, each positive value is a class, and negative sites take no part.
        With a `box`, 1 marks background and 2 the object.
    box : (*lower corner, *upper corner) in array order, half-open, around the whole object. It is clipped to the image.
    probabilities : one per site and class, summing to 1; or those of the foreground alone. They may have a lower
        resolution than the image.
    rough : one label per site, which may be wrong near the boundaries; negative where it is unknown.
    bias : with `probabilities` or `rough`, nats in favour of each class; or one number for the second of two.
    fixed : in place of `seeds`, the label that each site must have in the result; -1 where it is free. Where it
        contradicts `probabilities` or `rough`, it corrects the whole part that it lies in.
    mask : sites where it is false take no part, may hold NaN, and get label -1.
    spacing : the size of a pixel or voxel along each axis.
    channel_axis : the image's axis of channels. By default the last, if the image has one axis more than the hint.
    label_axis : the axis of classes in `probabilities`; None for a volume of foreground probabilities.
    batch_axis : an axis of the image (or else of `probabilities`) along which separate images lie. The other arrays
        have it too, and `box` may have a row for each image.
    time_axis : an axis of the image (or else of `probabilities`) along which frames lie. `spacing` and `box` leave it
        out, and strokes on one frame are enough.
    smoothness : a length, in the units of `spacing`. A boundary through even ground costs as much as a layer of
        this thickness that has one nat of evidence against it. The default follows the size of the object or
        the box, or the errors that `probabilities` show.
    time_smoothness : what it costs, in nats, for a site to change its class between frames that look alike. By
        default 1, and less for probabilities that are unsure of their objects or show no noise.
    locality : how much it counts against a class that its strokes are hard to reach. At 0 only colour matters, and
        unmarked objects of the same kind are found anywhere.
    connectivity : as in `Grid`. By default 8 neighbours in 2-D and 6 in 3-D.
    metric : "contrast" makes a boundary cheap between unlike neighbours, "scalar" near the edges of the blurred
        image, and "riemannian" only where it also runs along them.
    flux : rewards boundaries at which the object is the brighter side, or the darker one if negative. At 1, a strong
        edge pays for as much boundary as runs through even ground.
    continuous : measure boundaries by their Euclidean size, free of the grid's directions.
    volume : the object's area or volume in the units of `spacing`, or a range (low, high). It is a strong wish.
    histogram : that of the object's values, as the (counts, edges) of `np.histogram` or `np.histogramdd`.
    curvature : the cost of each corner of the boundary, in nats of one site.
    repulsion : a length like `smoothness`, which a boundary earns along a strong edge.
    convex : charge one nat for every three sites on a line that are object, background, object.
    star : true for all objects, or some classes. Each site's shortest path to the class's strokes lies in the class.
    connected : true for all classes, the background too, or some of them. Every part touches one of its strokes.
    nested : the margins, in the units of `spacing`, by which each class from the third on lies inside the one before;
        one number for all, or one each. None stands for a class that is an object of its own.
    apart : a distance within which no two objects come to each other.
    confidence : also find how sure each label is, which takes eight more solves. The result is then a `Segmentation`.
    **options : `solver`, `tolerance`, `time_limit`, `memory_limit`, `threads` and `callback`, as in `minimize`.

    Returns
    -------
    A `Result`. Its labels are the values of `seeds` or `rough`, or class indices with `probabilities`. With a box or
    no hint they are 1 on the object and 0 elsewhere.

    Examples
    --------
    >>> import numpy as np
    >>> image = np.array([[10, 12, 11, 90, 95], [11, 13, 88, 92, 91]])
    >>> segment(image, seeds=[[1, 0, 0, 0, 0], [0, 0, 0, 0, 7]]).labels.tolist()
    [[1, 1, 1, 7, 7], [1, 1, 7, 7, 7]]
    >>> int(segment(np.pad(np.ones((4, 5)), 8), box=(5, 5, 15, 15)).labels.sum())
    20
    """
    run, solver = check_options(options), options.get("solver", "auto")
    request = Request(
        image=image,
        seeds=seeds,
        box=box,
        probabilities=probabilities,
        rough=rough,
        bias=bias,
        fixed=fixed,
        mask=mask,
        spacing=spacing,
        channel_axis=channel_axis,
        label_axis=label_axis,
        batch_axis=batch_axis,
        time_axis=time_axis,
        smoothness=smoothness,
        time_smoothness=time_smoothness,
        locality=locality,
        connectivity=connectivity,
        metric=metric,
        flux=flux,
        continuous=continuous or getattr(solver, "name", solver) == "continuous",
        volume=volume,
        histogram=histogram,
        curvature=curvature,
        repulsion=repulsion,
        convex=convex,
        memory_limit=options.get("memory_limit"),
    )
    if (shapes := Shapes(star, connected, nested, apart)).asked:
        built, result = _solved_with_shapes(request, shapes, options, run)
    else:
        built = _built(request, keep_members=confidence)
        result = _solved(built, request, options, run)
    return with_confidence(built, result, run) if confidence else built.finished(result)


def _solved(built: Draft, request: Request, options: dict[str, Any], run: Run) -> Result:
    model, start = built.model.trusted(), None
    if model.terms and not request.continuous and model.unary_extent.magnitude:
        # These terms are minimised locally, and the best start is the optimum without them.
        start = within_limits(model.replace(terms=()), options | {"solver": "auto", "callback": None}, run).labels
    if request.convex and options.get("solver", "auto") == "auto":
        options["solver"] = "trust-region"
    elif names_no_solver(options) and suits_cuts_first(model, built.nat):
        options["solver"] = CutsFirst()
    return within_limits(model, options, run, start)


def _solved_with_shapes(request: Request, shapes: Shapes, options: dict[str, Any], run: Run) -> tuple[Draft, Result]:
    built = _with_shapes(request, shapes, run, whole=False)
    if built.window != built.domain.whole:
        with suppress(InfeasibleError):  # it counts sites from the window's corner, so let the whole model raise it
            return built, within_limits(built.model, options, run)
        built = _with_shapes(request, shapes, run, whole=True)
    return built, within_limits(built.model, options, run)


def segment_model(image: ArrayLike | None = None, **arguments: Any) -> Model:
    """The model that `segment` minimises. It takes the same arguments, without the solver's options.

    With `seeds` and no box, or with `rough`, label i stands for the i-th smallest of their classes, counting from 0.
    """
    shapes = Shapes(**{name: arguments.pop(name) for name in Shapes._fields if name in arguments})
    request = Request(image, **arguments)
    if shapes.asked:
        return _with_shapes(request, shapes, Run(memory_limit=request.memory_limit), whole=True).model
    return _built(request, whole=True).whole().model


def finished_draft(request: Request) -> Draft:
    """The model for one image, with all that the request asks for."""
    return _with_extras(draft(request), request)


def _with_extras(plain: Draft, request: Request) -> Draft:
    if not request.extras:
        return plain
    whole = plain.whole()
    image, axis = whole.channels, None if whole.channels is None else 0
    model = with_geometry(
        whole.model, image, metric=request.metric, flux=request.flux, continuous=request.continuous, channel_axis=axis
    )
    return whole._replace(model=with_priors(model, whole, request))


def _with_shapes(request: Request, shapes: Shapes, run: Run, whole: bool) -> Draft:
    """The model with constraints on shape. They are the same on the draft's window as on all sites."""
    if others := [name for name in request.extras if name not in ("metric", "flux")]:
        raise InputError(f"{shapes.asked[0]} does not go with {others[0]}; leave out one of them")
    if request.batch_axis is not None:
        return _batch_with_shapes(request, request.batch_axis, shapes, run)
    plain = draft(request, shapes.widest_wall)
    built = _with_extras(plain, request)
    if whole or ("nested" in shapes.asked and built.values[0] != built.classes[0]):
        built = built.whole()
    elif "nested" in shapes.asked or len(built.values) < len(built.classes):
        built = built.with_classes(built.classes)
    return built._replace(model=_shaped(built, shapes, plain.values[0], run))


def _batch_with_shapes(request: Request, batch_axis: int, shapes: Shapes, run: Run) -> Draft:
    """Each image has its own stars and roots. The classes are those of all, and the background that of most."""
    items, place = unstacked(request, batch_axis)
    plain = _for_each(items, lambda item: draft(item, shapes.widest_wall), place)
    classes = np.unique(np.concatenate([member.classes for member in plain]))
    background = mode(member.values[0] for member in plain)
    members = [_with_extras(*pair).on_all_sites().with_classes(classes) for pair in zip(plain, items, strict=True)]
    models = [_shaped(member, shapes, background, run) for member in members]
    pairs = zip(members, models, strict=True)
    built = stacked([member._replace(model=model.replace(terms=())) for member, model in pairs], place)
    alone = tuple(member._replace(model=model) for member, model in zip(members, models, strict=True))
    return built._replace(model=with_shapes_of(built.model, models, place), members=alone, place=place)


def _shaped(built: Draft, shapes: Shapes, background: int, run: Run) -> Model:
    channels = None if built.channels is None else built.channels[:, *built.window]
    label = int(np.argmax(built.values == background))
    return shaped(built.model, channels, shapes, built.values, label, run, built.domain.time_axis)


def _built(request: Request, whole: bool = False, keep_members: bool = False) -> Draft:
    """With `whole`, each image of a batch prices out the classes that it lacks just as it would alone."""
    if request.batch_axis is None:
        return finished_draft(request)
    items, place = unstacked(request, request.batch_axis)
    if not keep_members and (together := plain_maps(items, place)) is not None:
        return together
    members = _for_each(items, finished_draft, place)
    built = stacked([member.whole() for member in members] if whole else members, place)
    return built._replace(members=tuple(members), place=place) if keep_members else built


def _for_each(items: list[Request], build: Callable[[Request], Draft], place: int) -> list[Draft]:
    members = []
    for i, item in enumerate(items):
        try:
            members.append(build(item))
        except InputError as error:
            raise batch_error(error, i, place) from None
    return members
