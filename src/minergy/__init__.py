"""minergy finds the labelling that minimises an energy, and says how good that answer is."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from minergy.ahead import *  # noqa: F403
    from minergy.errors import *  # noqa: F403
    from minergy.flow import *  # noqa: F403
    from minergy.interop import *  # noqa: F403
    from minergy.io import *  # noqa: F403
    from minergy.model import *  # noqa: F403
    from minergy.solvers import *  # noqa: F403
    from minergy.topology import *  # noqa: F403
    from minergy.vision import *  # noqa: F403

# Each package's `__all__` is offered here. They load on first use, so that `minergy --help` does not wait for Numba.
_PACKAGES = "errors", "topology", "flow", "interop", "model", "io", "solvers", "vision", "ahead"


def __getattr__(name: str) -> Any:
    packages = (import_module(f"minergy.{package}") for package in _PACKAGES)
    if name == "__all__":
        return sorted(public for package in packages for public in package.__all__)
    if name in (*_PACKAGES, "cli"):
        return import_module(f"minergy.{name}")
    for package in () if name.startswith("_") else packages:
        if name in package.__all__:
            return globals().setdefault(name, getattr(package, name))
    raise AttributeError(f"module 'minergy' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__getattr__("__all__")})
