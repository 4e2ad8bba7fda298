"""Keeps a slow import out of the commands that never use it."""

from importlib import import_module
from typing import Any


class LazyModule:
    """Imports the module when an attribute is first read. Import it under `TYPE_CHECKING` too, for its types."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(import_module(self._name), attribute)
