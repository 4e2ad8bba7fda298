"""Lets a package import each public name on first use, so that a client does not load a worker."""

import sys
from collections.abc import Callable, Mapping
from importlib import import_module


def lazy_names(
    package: str, homes: Mapping[str, str]
) -> tuple[Callable[[str], object], Callable[[], list[str]]]:
    """Give the package's `__getattr__` and `__dir__`. `homes` has the relative module of each name."""
    held = vars(sys.modules[package])

    def find(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return held.setdefault(name, getattr(import_module(homes[name], package), name))

    return find, lambda: sorted({*held, *homes})
