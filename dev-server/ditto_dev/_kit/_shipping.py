"""Carries components to another process: by name what a module defines, and anything else by value."""

import importlib
import io
import pickle
import sys
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from ditto_runtime import DittoError, FunctionTool, Gate, Graph

# A module's name, its file, and a path of attributes within it.
_Reference = tuple[str, str | None, str]


def pack(value: object) -> bytes:
    buffer = io.BytesIO()
    try:
        _Packer(buffer).dump(value)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise DittoError(
            "INVALID_INPUT",
            f"A worker's process cannot be given this: {error}. Define it at the top level of a module.",
        ) from None
    return buffer.getvalue()


def unpack(packed: bytes) -> Any:
    return _Unpacker(io.BytesIO(packed)).load()


def load(component: object) -> object:
    """Import a component that is given as a file, as `module` or as `module:name`."""
    if isinstance(component, Path) or (isinstance(component, str) and component.endswith(".py")):
        path = Path(component).resolve(strict=True)
        return _resolve((path.stem, str(path), ""))
    if isinstance(component, str):
        module, _, name = component.partition(":")
        return _resolve((module, None, name))
    return component


class _Packer(pickle.Pickler):
    def persistent_id(self, value: object) -> _Reference | None:
        if isinstance(value, ModuleType):
            return _refer(value, "")
        source: Any = value
        if isinstance(value, Graph):
            source = value._build
        elif isinstance(value, FunctionTool):
            source = value.function
        elif isinstance(value, Gate):
            source = value.policy
        elif not isinstance(value, type | FunctionType):
            return None
        home = sys.modules.get(getattr(source, "__module__", ""))
        names = [name for name, each in vars(home).items() if each is value] if home else []
        return _refer(home, names[0]) if home and names else None


class _Unpacker(pickle.Unpickler):
    def persistent_load(self, reference: _Reference) -> object:
        return _resolve(reference)


def _refer(module: ModuleType, attribute: str) -> _Reference:
    name, file = module.__name__, getattr(module, "__file__", None)
    if name == "__main__":
        if file is None:
            raise TypeError(f"{attribute or name} is not in a file")
        name = module.__spec__.name if module.__spec__ else Path(file).stem
    return name, file, attribute


def _resolve(reference: _Reference) -> object:
    name, file, attribute = reference
    if file is not None and name not in sys.modules:
        # The workflow sandbox imports the module again by name, so its root has to be on the path.
        path = Path(file).resolve()
        root = str(path.parents[name.count(".") + (path.stem == "__init__")])
        if root not in sys.path:
            sys.path.insert(0, root)
    module = importlib.import_module(name)
    if file is not None and Path(module.__file__ or file).resolve() != Path(file).resolve():
        raise DittoError("INVALID_INPUT", f"{file} has the name of another module, {name}. Rename the file.")
    return getattr(module, attribute) if attribute else module
