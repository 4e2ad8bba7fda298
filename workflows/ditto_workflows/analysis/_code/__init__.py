"""The code modes."""

from .._mode import Mode

CODE_MODES: list[Mode] = []
