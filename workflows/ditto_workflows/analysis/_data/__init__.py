"""The data modes."""

from .._mode import Mode

DATA_MODES: list[Mode] = []
