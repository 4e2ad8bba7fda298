"""The bundled Loops and Graphs, a subpackage for each family."""

from ._shapes import File

__all__ = ["File"]
