"""Lets a package's entry import each name on first use, so that a client does not load a worker."""

import ast
import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module


def lazy_names(module: str) -> tuple[Callable[[str], object], Callable[[], list[str]]]:
    """Give a module's `__getattr__` and `__dir__`, for the names that it imports under `if TYPE_CHECKING`."""
    held = vars(sys.modules[module])

    @cache
    def homes() -> dict[str, str]:
        tree = ast.parse(held["__loader__"].get_source(module))
        imports = [each for node in tree.body if isinstance(node, ast.If) for each in node.body]
        return {
            alias.name: "." * each.level + (each.module or "")
            for each in imports
            if isinstance(each, ast.ImportFrom)
            for alias in each.names
        }

    def find(name: str) -> object:
        if name.startswith("__") or name not in homes():
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return held.setdefault(name, getattr(import_module(homes()[name], held["__package__"]), name))

    return find, lambda: sorted({*held, *homes()})
