"""Networks, models and images in files.

A format for networks or models is a module of `models` with `read(path, **options)` and `write(path, thing)`, and
one line of `FORMATS`. Those for images are listed in `images/formats.py`.
"""

import re
from importlib import import_module
from typing import Any, NamedTuple

from minergy._public import guard_exports
from minergy._run import Run
from minergy.errors import FileError, InputError
from minergy.io.files import PathLike, naming, open_input, suffix
from minergy.io.images.formats import read_image, write_image
from minergy.io.images.raster import Raster
from minergy.io.images.seeds import SeededImage, read_seeds
from minergy.io.stores import new_zarr, open_store

__all__ = [
    "FORMATS",
    "Raster",
    "SeededImage",
    "format_of",
    "new_zarr",
    "open_store",
    "read",
    "read_image",
    "read_seeds",
    "write",
    "write_image",
]


class Format(NamedTuple):
    """How a format's files are known (by extension, else by a line near their start), and its reader's options.

    A `maximal` format states a problem to maximise, so its model is the same with `maximize` and without.
    """

    module: str
    suffixes: tuple[str, ...]
    signature: bytes | None = None
    options: tuple[str, ...] = ()
    maximal: bool = False


FORMATS = {
    "dimacs": Format("dimacs", (".max", ".dimacs"), rb"(?m)^[^\w\n]*p\s+max\s", ("run",)),
    "npz": Format("npz", (".npz",), rb"(?s)\APK.{,28}minergy\.npy"),
    "opengm": Format("opengm", (".h5", ".hdf5"), rb"\A\x89HDF", ("maximize",)),
    "uai": Format("uai", (".uai",), rb"(?mi)^[^\w\n]*(MARKOV|BAYES)\s", ("evidence",), maximal=True),
    "lg": Format("lg", (".lg",), options=("evidence",), maximal=True),
    "qbsolv": Format("qubo", (".qubo",), rb"(?m)^[^\w\n]*p\s+qubo\s", ("run", "maximize")),
    "biqmac": Format("biqmac", (".biqmac",), options=("run", "maximize")),
    "maxcut": Format("maxcut", (".maxcut", ".mc"), options=("run",), maximal=True),
}
_EDGE_LIST = rb"(?m)^[^\w\n]*\d+ \d+(?: [^\s\d+.-].*)? ?\n\s*\d+ \d+ \S"


def _by_suffix(extension: str) -> str | None:
    return next((name for name, known in FORMATS.items() if extension in known.suffixes), None)


def _by_content(path: PathLike) -> str | None:
    with open_input(path) as stream:
        start = re.sub(rb"[ \t]+", b" ", stream.read(2**16)).replace(b"\r", b"\n")
    for name, known in FORMATS.items():
        if known.signature and re.search(known.signature, start):
            return name
    if re.search(_EDGE_LIST, start):
        raise FileError(
            f"cannot tell the format of {path}, since max-cut and Biq Mac QUBO files look alike; "
            "name it, with --format maxcut or --format biqmac (format= in Python)"
        )
    return None


def format_of(path: PathLike, format: str | None = None, reading: bool = True) -> str:
    """The key of `FORMATS` that `read` or `write` would use. A `format` may also be given as its extension."""
    choices = ", ".join(f"{name} ({', '.join(known.suffixes)})" for name, known in FORMATS.items())
    if format is None:
        if name := _by_suffix(suffix(path)) or (_by_content(path) if reading else None):
            return name
        raise FileError(
            f"cannot tell the format of {path}; if it holds a model or a network, "
            f"name the format or use its extension: {choices}"
        )
    given = str(format).lower()
    if name := given if given in FORMATS else _by_suffix(f".{given.lstrip('.')}"):
        return name
    raise InputError(f"format is {format!r}; it must be one of: {choices}")


def read(
    path: PathLike,
    format: str | None = None,
    *,
    maximize: bool = False,
    evidence: PathLike | bool | None = None,
    threads: int | None = None,
) -> Any:
    """Load a `Network` or a `Model`.

    Parameters
    ----------
    path : the file. A last extension of .gz, .bz2 or .xz means that it is compressed.
    format : a key of `FORMATS`. By default the extension tells it, or else the file's first lines.
    maximize : make the energy minus the file's objective, so that -energy is a value and -bound an upper bound.
        The weight of a max-cut and the log-probability of a UAI model are maximised in any case.
    evidence : for a UAI model, the file of observed values, which become `fixed`. By default it is the one beside
        the model, NAME.uai.evid or else NAME.evid, if there is one. False reads none.
    threads : the most cores to parse on; by default all.
    """
    name = format_of(path, format)
    known = FORMATS[name]
    if maximize and not (known.maximal or "maximize" in known.options):
        raise InputError(f"maximize does not apply to the {name} file {path}; leave it out")
    evidence = True if evidence is None else evidence
    if not (isinstance(evidence, bool) or "evidence" in known.options):
        raise InputError(f"evidence applies to UAI models, not to the {name} file {path}; leave it out")
    options = {"maximize": maximize, "evidence": evidence, "run": Run(threads)}
    with naming(path):
        return import_module(f"minergy.io.models.{known.module}").read(
            path, **{key: options[key] for key in known.options}
        )


def write(path: PathLike, thing: Any, format: str | None = None) -> None:
    """Save a `Network` or a `Model`. The file is written whole or not at all.

    Parameters
    ----------
    path : the file. A last extension of .gz, .bz2 or .xz compresses it.
    thing : what to save.
    format : a key of `FORMATS`. By default the extension tells it.
    """
    from minergy.model import Model

    module = import_module(f"minergy.io.models.{FORMATS[format_of(path, format, reading=False)].module}")
    module.write(path, thing.refreshed() if isinstance(thing, Model) else thing)


guard_exports(__name__)
