"""gco-wrapper's exceptions. Here they are minergy's `InputError`s too."""

from collections.abc import Iterator
from contextlib import contextmanager

from minergy.errors import InputError


class PyGcoError(InputError):
    """An argument is bad; `msg` says how."""

    def __init__(self, msg: str = "") -> None:
        super().__init__(msg)
        self.msg = msg


class ShapeMismatchError(PyGcoError):
    """An array has the wrong shape."""


class DataTypeNotSupportedError(PyGcoError):
    """A cost is not a number of the kind needed."""


class IndexOutOfBoundError(PyGcoError):
    """A site or a label does not exist."""


@contextmanager
def raising(kind: type[PyGcoError]) -> Iterator[None]:
    """Turn the error of one of minergy's checks into the one that a program for gco-wrapper expects."""
    try:
        yield
    except InputError as error:
        raise kind(str(error)) from None
