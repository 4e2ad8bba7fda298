"""The tools of the data modes."""

from . import _material, _tools
from ._tools import REPEATABLE, RERUN

COMPONENTS: list[object] = [_material, _tools]

__all__ = ["COMPONENTS", "REPEATABLE", "RERUN"]
