"""`minergy edge-classes`: the pixels of an image sorted into grey levels, with the help of its edges."""

from typing import Any

import click

from minergy.cli.shell import FILE, Job, check_outputs, common_options, lengths


@click.command("edge-classes")
@click.argument("image", type=FILE)
@click.option("-o", "--output", type=FILE, help="Write the classes 0 to m - 1, with m and m + 1 where undecided.")
@click.option("--picture", type=FILE, help="Write a picture of the classes over IMAGE.")
@click.option(
    "--levels",
    callback=lengths,
    default="6",
    show_default=True,
    metavar="M|A,B,...",
    help="The number of classes (2, 6, 14, 30, 62, 126 or 254), or the grey value of each.",
)
@click.option(
    "--jump",
    type=click.FloatRange(0),
    help="Put an edge wherever neighbours differ by more than this.  [default: from the smoothed gradient]",
)
@click.option("--smoothness", type=float, default=0.3, show_default=True, help="The cost of a change without an edge.")
@click.option(
    "--reward", type=float, default=0.5, show_default=True, help="From 0 to 1: how much an edge asks for one."
)
@common_options
def edge_classes(
    image: str,
    output: str | None,
    picture: str | None,
    levels: tuple[float, ...],
    jump: float | None,
    smoothness: float,
    reward: float,
    **common: Any,
) -> None:
    """Sort pixels into grey levels, so that the class changes across edges and nowhere else.

    Of colours the mean is taken. Transparent pixels count as the nearest visible one.

    \b
        minergy edge-classes noisy.png --levels 6 -o classes.png --picture view.png
    """
    if output is None and picture is None:
        raise click.UsageError("give -o FILE for the classes, or --picture FILE to look at them, or both")
    check_outputs([output, picture], [image])

    import numpy as np
    from scipy.ndimage import distance_transform_edt

    from minergy import vision
    from minergy.cli import rasters
    from minergy.cli.grey import read_grey
    from minergy.io.images.formats import check_format
    from minergy.vision.task import check_setting

    with Job(**common) as job:
        scan = read_grey(image)
        if output is not None:
            check_format(output, scan, np.dtype(np.uint8))
        rasters.check_picture(picture)
        given = levels[0] if len(levels) == 1 else levels
        grey, edges = scan.pixels, None
        if scan.opacity is not None and scan.opacity.any():  # hidden values must give neither levels nor edges
            grey = grey[tuple(distance_transform_edt(scan.opacity == 0, return_distances=False, return_indices=True))]
        if jump is not None:
            check_setting(jump, "--jump")
            grey = grey.astype(np.float64)
            edges = np.array([abs(grey - np.roll(grey, -1, axis)) > jump for axis in range(grey.ndim)])
        result = job.solve(vision.edge_classes, grey, given, edges=edges, smoothness=smoothness, reward=reward)
        job.require_finished(result, output, picture)
        if output is not None:
            rasters.write_labels(output, result.labels.astype(np.uint8), scan)
        if picture is not None:
            rasters.write_view(picture, rasters.draw(scan, result.labels, None, {}), scan)
    undecided = float(np.mean(result.labels >= (levels[0] if len(levels) == 1 else len(levels))))
    job.report(
        result.energy, result.bound, result.status, result.solver, f"undecided: {undecided:.1%}", undecided=undecided
    )
