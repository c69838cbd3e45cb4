"""`minergy stereo`: disparities from a rectified pair."""

from typing import Any

import click

from minergy.cli.shell import FILE, Job, check_outputs, common_options, memory_option, solver_option, tolerance_option


@click.command()
@click.argument("left", type=FILE)
@click.argument("right", type=FILE)
@click.option("-d", "--disparities", type=click.IntRange(1), required=True, metavar="N", help="How many to try.")
@click.option("--first", default=0, show_default=True, help="The lowest disparity.")
@click.option("-o", "--output", type=FILE, help="Write the disparities, in pixels: .png, .tif or .npy.")
@click.option("--refined", type=FILE, help="Write them in fractions of a pixel, with occlusions filled: .tif or .npy.")
@click.option("--occluded", type=FILE, help="Write a mask that is 255 where RIGHT does not show the pixel.")
@click.option("--picture", type=FILE, help="Write them in colours, from blue (far) to yellow (near).")
@click.option("--smoothness", default=12.0, show_default=True, help="The cost of a step of one disparity.")
@click.option("--cap", default=4, show_default=True, help="The step beyond which a jump costs no more.")
@click.option("--exact", is_flag=True, help="Find the global optimum of the energy without a cap.")
@solver_option
@tolerance_option
@memory_option
@common_options
def stereo(
    left: str,
    right: str,
    disparities: int,
    first: int,
    output: str | None,
    refined: str | None,
    occluded: str | None,
    picture: str | None,
    smoothness: float,
    cap: int,
    exact: bool,
    solver: str,
    memory_limit: float | None,
    **common: Any,
) -> None:
    """Match a rectified pair: column x of LEFT shows what column x - d of RIGHT does.

    \b
        minergy stereo left.png right.png -d 64 -o disparities.png --picture depth.png
        minergy stereo left.png right.png -d 64 --refined disparities.tif --occluded hidden.png
    """
    outputs = [output, refined, occluded, picture]
    if not any(outputs):
        raise click.UsageError("give -o FILE for the disparities, or --picture FILE to look at, or both")
    check_outputs(outputs, [left, right])

    import numpy as np

    from minergy import vision
    from minergy.cli import rasters
    from minergy.io.images.formats import check_format, write_image
    from minergy.vision.display import heat_map

    shifts = range(first, first + disparities)
    dtype = np.dtype(np.int32) if first < 0 else np.min_scalar_type(shifts[-1])
    with Job(**common) as job:
        one, other = rasters.read_pictures([left, right])
        for path, kind in ((output, dtype), (refined, np.dtype(np.float32)), (occluded, np.dtype(np.uint8))):
            if path is not None:
                check_format(path, one, kind)
        rasters.check_picture(picture)
        job.options.update(solver=solver, memory_limit=memory_limit, smoothness=smoothness, cap=cap, exact=exact)
        refines = refined is not None or occluded is not None
        found = job.solve(vision.disparity if refines else vision.stereo, one.pixels, other.pixels, shifts)
        result = found.result if refines else found
        job.require_finished(result, *outputs)
        if refined is not None:
            rasters.write_labels(refined, found.values, one)
        if occluded is not None:
            rasters.write_labels(occluded, found.occluded * np.uint8(255), one)
        if output is not None:
            rasters.write_labels(output, result.labels.astype(dtype), one)
        if picture is not None:
            write_image(picture, heat_map(found.values if refines else result.labels, shifts[0], shifts[-1]))
    job.report(result.energy, result.bound, result.status, result.solver)
