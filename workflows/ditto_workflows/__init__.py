"""The bundled Loops and Graphs, a subpackage for each family."""

from ._file import File

__all__ = ["File"]
