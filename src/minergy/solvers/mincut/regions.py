"""`regions`: the minimum cut of a binary submodular energy that does not fit in memory, by region discharge.

The labels are those of `cut`. The proof is that their energy, scored from the model's own costs, equals the flow.
`flow/regions/` has the method and its invariant.

Shekhovtsov and Hlaváč, "A distributed mincut/maxflow algorithm combining path augmentation and push-relabel", 2013.
"""

import math
import os
import tempfile
from collections.abc import Callable, Generator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from minergy._arrays import Array, Number
from minergy._memory import Reservation
from minergy._run import Run
from minergy.errors import FileError, InfeasibleError, InputError
from minergy.flow.regions.checkpoint import Checkpoint
from minergy.flow.regions.folder import claimed
from minergy.flow.regions.partition import Partition, partition
from minergy.flow.regions.sweeps import Coordinator, Sweep
from minergy.model import Factor, Model
from minergy.model.binary import frustrated_slot, is_plain
from minergy.model.blocks import chunk_shape
from minergy.model.costs import BLOCK, add_up
from minergy.solvers.base import Job, Step, Steps, extras_obstacle
from minergy.solvers.common import gain_rounding, largest_cost, overflow_obstacle
from minergy.solvers.mincut.cut import safe_bound
from minergy.solvers.mincut.factors import CutSolver, factors_obstacle, has_factors, through_pairs
from minergy.solvers.mincut.region_pieces import ModelPiece, Scale, finer_scale, first_scale, rounding_error
from minergy.topology import Grid

__all__ = ["Regions", "Sweep"]

LARGEST_REGION = 2**24
"""Sites. Larger regions save few sweeps, and make the steps long."""
_SMALLEST_REGION, _SHARED_REGIONS = 2**10, 16


@dataclass(frozen=True)
class Regions(CutSolver):
    """Exact for two labels and submodular edges, with one region in memory at a time and the rest on disk.

    Parameters
    ----------
    folder : where the regions lie. A run that is cut short in any way resumes from it, and one that ends removes its
        files. By default a temporary folder, from which nothing resumes.
    executor : runs the regions in parallel; any `concurrent.futures.Executor` whose workers see `folder` at the same
        path, such as Dask's `client.get_executor()`. `memory_limit` then holds for each task in another process.
    region_size : the most sites in a region. By default as many as `memory_limit` allows, up to 2**24.
    reduction : first decide what each region can on its own. This pays unless the model has little but seeds.
    report : receives a `Sweep` after each region's step.

    Examples
    --------
    >>> from minergy import Grid, Model, minimize
    >>> minimize(Model(Grid(3), [[0, 5], [2, 1], [5, 0]], weights=2), Regions(region_size=1)).labels.tolist()
    [0, 1, 1]
    """

    name: ClassVar[str] = "regions"
    exact: ClassVar[bool] = True

    folder: str | os.PathLike[str] | None = None
    executor: Executor | None = None
    region_size: int | None = None
    reduction: bool = True
    report: Callable[[Sweep], Any] | None = None

    def __post_init__(self) -> None:
        if self.folder is not None and not isinstance(self.folder, (str, os.PathLike)):
            raise InputError(f"folder is a {type(self.folder).__name__}; pass the name of a folder")
        if self.executor is not None and not isinstance(self.executor, Executor):
            raise InputError(
                f"executor is a {type(self.executor).__name__}; pass a concurrent.futures.Executor, "
                "such as client.get_executor() for a Dask client"
            )
        if self.region_size is not None and not (
            isinstance(self.region_size, (int, np.integer)) and self.region_size > 0
        ):
            raise InputError(f"region_size is {self.region_size!r}; it must be a number of sites, 1 or more")
        if self.report is not None and not callable(self.report):
            raise InputError(f"report is {self.report!r}; it must be a function of one Sweep")

    def obstacle(self, model: Model) -> str | None:
        if model.n_labels != 2:
            return f"it has {model.n_labels} label{'s' * (model.n_labels > 1)}, and one cut tells two apart"
        if reason := extras_obstacle(model, Factor) or (None if is_plain(model) else overflow_obstacle(model, 59)):
            return reason
        if (slot := frustrated_slot(model)) is not None:
            return f"{model.topology.edge_name(slot)} is not submodular, as it favours unequal labels"
        return factors_obstacle(model)

    def examine(self, model: Model, run: Run) -> Generator[None, None, str | None]:
        obstacle = yield from super().examine(model, run)
        may_be_stopped = run.callback is not None or run.time_limit is not None
        if obstacle is None and (may_be_stopped or isinstance(largest_cost(model), float)):
            run.reserve(_scoring_bytes(model), "scoring the labels").release()  # no region is in memory meanwhile
        return obstacle

    def steps(self, model: Model, job: Job) -> Steps:
        if has_factors(model):
            yield from self._with_factors(model, job)
            return
        with ExitStack() as stack:
            if self.folder is None:
                path = Path(stack.enter_context(tempfile.TemporaryDirectory("", "minergy-", None, True)))
            else:
                stack.enter_context(claimed(path := Path(self.folder).absolute()))
            checkpoint = Checkpoint(path, durable=self.folder is not None)
            try:
                last = yield from self._solve(model, job, checkpoint)
            except InfeasibleError:
                checkpoint.erase()
                raise
            checkpoint.erase()
        yield last

    def _with_factors(self, model: Model, job: Job) -> Steps:
        """Factors may take several cuts. A resumed run makes the first again, so each later one has its own folder."""
        numbers = count(1)

        def cut(pairwise: Model, job: Job) -> Steps:
            if (number := next(numbers)) == 1 or self.folder is None:
                yield from self.steps(pairwise, job)
                return
            with claimed(path := Path(self.folder).absolute()):
                yield from replace(self, folder=path / f"cut-{number}").steps(pairwise, job)

        return through_pairs(cut, model, job)

    def _solve(self, model: Model, job: Job, checkpoint: Checkpoint) -> Generator[Step | None, None, Step]:
        scale, topology = first_scale(model), model.topology
        offsets = isinstance(topology, Grid) and topology.offsets.tolist()
        problem = [list(topology.shape), list(topology.edge_shape), offsets, [*scale]]
        if checkpoint.entries:
            if checkpoint.facts.get("problem") != problem:
                raise _belongs_to_another(checkpoint)
            size, memory = self._reserve(model, scale, job.run, checkpoint.facts["size"])
            scale = Scale(*checkpoint.facts["scale"])
        else:
            size, memory = self._reserve(model, scale, job.run, self.region_size)
            checkpoint.restart({"problem": problem, "size": size, "scale": scale})
        regions, integers = partition(topology, size), isinstance(largest_cost(model), int)

        def piece(number: int) -> ModelPiece:
            return ModelPiece.of(model, regions.region(number), scale)

        with memory:
            work = Coordinator(checkpoint, regions, piece, self.executor, job.run, self.report)
            yield from work.check(_belongs_to_another(checkpoint))
            checkpoint.tidy()
            while True:
                yield from work.load(scale.lane, self.reduction)
                constant = add_up(entry.constant for entry in checkpoint.entries)
                while (yield from work.sweep()):
                    # A bound that met the energy of `init` would end the run at an optimum other than the lowest.
                    yield Step(bound=constant + checkpoint.flow - 1 if integers else -math.inf)
                if (finer := finer_scale(model, scale, checkpoint.flow, constant)) is None:
                    break
                scale = finer
                checkpoint.restart(checkpoint.facts | {"scale": scale})
            into_out = job.out is not None and tuple(job.out.shape) == topology.shape
            labels = job.out if into_out else np.empty(topology.shape, np.int8)
            energy = add_up((yield from work.read_cut(partial(_write_labels, model, regions, labels))))

        flow, error = scale.form.from_units(checkpoint.flow), rounding_error(model, scale, checkpoint.flow)
        if not abs(energy - constant - flow) <= (
            0 if integers else error + 1e-9 * _size_of_sums(model, constant, flow)
        ):
            raise FileError(
                f"the cut costs {energy}, but the flow proves only {constant + flow}; the costs have changed during "
                f"the run, or {checkpoint.folder.path} is damaged, so start anew in another work folder"
            )
        # As in `cut`, but the labels may be too many to look at what they pay.
        is_optimal = not error or error <= (model.precision * abs(energy) or gain_rounding(model))
        # A sum of floats depends on its order, so the driver scores those again.
        return Step(labels, energy, safe_bound(model, energy, error), optimal=is_optimal, scored=integers)

    def _reserve(self, model: Model, scale: Scale, run: Run, given: int | None) -> tuple[int, Reservation]:
        """The size of the largest regions that fit beside the boundary, unless it is given, and their memory."""
        topology = model.topology
        at_once = getattr(self.executor, "_max_workers", 1) if isinstance(self.executor, ThreadPoolExecutor) else 1
        per_port = 6 + 3 * scale.width if self.executor is None else 16 + 5 * scale.width

        per_site, unpacking = _bytes_per_site(model, scale), _unpacking(model)

        def need(size: int) -> float:
            regions = partition(topology, size)
            return min(at_once, regions.count) * (regions.largest * per_site + unpacking) + regions.ports * per_port

        size = int(given or min(LARGEST_REGION, max(topology.size, 1)))
        if given is None and self.executor is not None:
            size = min(size, max(topology.size // _SHARED_REGIONS, 2**18))
        needs = {size: need(size)}
        while given is None and needs[size] > run.memory_left and size > _SMALLEST_REGION:
            size = size * 3 // 4
            needs[size] = need(size)
        purpose = "this cut, in regions," if given is None else f"a region of {size:,} sites"
        return size, run.reserve(min(needs.values()), purpose)


def _belongs_to_another(checkpoint: Checkpoint) -> FileError:
    return FileError(f"the work folder {checkpoint.folder.path} belongs to another problem; choose another folder")


def _bytes_per_site(model: Model, scale: Scale) -> float:
    """The peak of a task: the engine, and beside it either the costs or the graph that reduction leaves."""
    topology = model.topology
    edges = math.prod(topology.edge_shape) / max(topology.size, 1)
    tables = 4 * 8 if model.pairs.per_edge else 0
    costs: float = 2 * np.dtype(model.unary.dtype).itemsize + edges * (np.dtype(model.weights.dtype).itemsize + tables)
    engine = scale.width * (1 + edges * (2 if scale.plain else 3)) + 4
    if isinstance(topology, Grid):
        return engine + max(2 * costs + 2 * edges + 3 * int(np.dtype(scale.balance).itemsize), 16 + 6 * edges) + 8
    return engine + 3 * costs + 120 + 320 * edges


def _scoring_bytes(model: Model) -> float:
    """The driver scores floats, and the labels of a run that is cut short, in blocks that know nothing of regions."""
    topology = model.topology
    edges = 0 if isinstance(topology, Grid) else math.prod(topology.edge_shape)
    return min(max(25 * topology.size, 34 * edges), 34 * BLOCK)


def _unpacking(model: Model) -> float:
    """Zarr decodes several chunks at once, in threads whose heaps keep the memory: 100 MB with chunks of 128³."""
    ndim = len(model.topology.shape)
    sites = math.prod(chunk_shape(model.unary, ndim) or chunk_shape(model.weights, ndim, 1) or [0])
    return 16 * sites + min(48 * sites, 10**8)


def _size_of_sums(model: Model, constant: Number, flow: Number) -> Number:
    """The size of the sums in which an energy's rounding arises."""
    may_cancel = not is_plain(model) or model.unary_extent.low < 0
    return abs(constant) + flow + (largest_cost(model) * model.topology.size if may_cancel else 0)


def _write_labels(model: Model, regions: Partition, labels: Any, number: int, bits: Array) -> None:
    window, mask = regions.window(number), model.topology.mask
    shape = tuple(span.stop - span.start for span in window)
    block = np.unpackbits(bits, count=math.prod(shape)).view(np.int8).reshape(shape)
    labels[window] = block if mask is None else np.where(mask[window], block, np.int8(-1))
