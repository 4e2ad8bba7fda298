"""Imports users' code by name, which is how the workflow sandbox finds it again."""

import importlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import TypeVar

from ditto_runtime import DittoError
from ditto_runtime._internal import Components

T = TypeVar("T")


def load_modules(names: Iterable[str]) -> list[ModuleType]:
    """Import each `FILE.py` or module. It must hold a workflow, Graph, mode, tool, gate or model."""
    return [_load(name) for name in names]


def defined_in(modules: Iterable[ModuleType], kind: type[T]) -> list[T]:
    """Give each value of this kind at the modules' top level."""
    return [value for module in modules for value in vars(module).values() if isinstance(value, kind)]


def _load(given: str) -> ModuleType:
    name = _module_name(Path(given)) if given.endswith(".py") or os.sep in given else given
    _add_to_path(Path.cwd())
    try:
        module = importlib.import_module(name)
        found = Components().add(module)
    except DittoError:
        raise
    except (Exception, SystemExit) as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.name == "<module>"]
        where = f" ({frames[0].filename}, line {frames[0].lineno})" if frames else ""
        raise _failed(f"{given} cannot be imported: {type(error).__name__}: {error}{where}") from error
    if found == Components():
        raise _failed(f"{given} defines no workflow, Graph, mode, tool or gate at its top level.")
    return module


def _module_name(path: Path) -> str:
    if not path.is_file() or path.suffix != ".py":
        raise _failed(f"{path} {'is not a .py file' if path.exists() else 'does not exist'}.")
    file = Path(os.path.abspath(path))
    root, parts = file.parent, [] if file.stem == "__init__" else [file.stem]
    while (root / "__init__.py").exists() and root.name:  # In a package, its relative imports must work.
        root, parts = root.parent, [root.name, *parts]
    _add_to_path(root)
    spec = None if any("." in part for part in parts) else importlib.util.find_spec(parts[0])
    top = root / parts[0] if (root / parts[0] / "__init__.py").exists() else root / f"{parts[0]}.py"
    if not (spec and spec.origin and Path(spec.origin).resolve().is_relative_to(top.resolve())):
        raise _failed(
            f"{path} cannot be imported as {parts[0]!r}: the name is taken or has a dot. Rename it."
        )
    return ".".join(parts)


def _add_to_path(folder: Path) -> None:
    # Last, so that a user's redis.py cannot stand in for a library that is imported later.
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def _failed(message: str) -> DittoError:
    return DittoError("LOAD_FAILED", message)
