"""The code modes."""

from ._contracts import PROJECT, PROJECT_LOOKUPS
from ._modes import CODE_MODES

__all__ = ["CODE_MODES", "PROJECT", "PROJECT_LOOKUPS"]
